"""Keeping a net in nets/ after every so many epochs."""

from functools import partial
from pathlib import Path

import pytorch_lightning as pl

from data_loader.io.in_use import update
from nnue.config.stages import stage_at
from nnue.training.average import Weights
from nnue.training.callbacks.base import RunCallback
from nnue.training.callbacks.checkpoints import Checkpoints
from nnue.training.callbacks.stop import Stop
from nnue.training.folder import RunFolder
from nnue.training.module import NnueModule
from nnue.training.saving import Saver


class Snapshots(RunCallback):
    """It must come straight after `checkpoints`."""

    def __init__(
        self, module: NnueModule, folder: RunFolder, suffix: str, saver: Saver, stop: Stop, checkpoints: Checkpoints
    ) -> None:
        super().__init__(module)
        self._folder, self._suffix, self._saver, self._stop = folder.snapshots, suffix, saver, stop
        self._checkpoints = checkpoints

    def on_turn_end(self, trainer: pl.Trainer) -> None:
        self.keep(replace=True)

    def keep(self, *, replace: bool) -> None:
        """Write the net of the step just done, if one is due. A run that was killed may have left it out."""
        module, step = self.module, self.module.done.steps
        stage = stage_at(module.stages, step - 1)
        if not step or not stage.snapshots_at(step):
            return
        module.wait()
        path = self._folder / f"epoch-{stage.epoch(step)}{self._suffix}"
        if module.ranks.leads and (replace or not path.exists()):
            with self._stop.deferring_errors():
                self._folder.mkdir(exist_ok=True)
                if self._saver.busy and self._checkpoints.saved_step == step:  # a new copy would wait for that write
                    self._saver.follow(lambda saved: self._write(path, saved["weights"]))
                else:
                    self._saver.start(partial(self._write, path), module.weights(), module.ranks.device)

    def _write(self, path: Path, weights: Weights) -> None:
        update(path, partial(self.module.write_net, weights, check=False), self.module.display.notice)
