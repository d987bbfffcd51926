"""A run: the module, the DataModule and the callbacks put together under a Trainer, in a folder."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import Logger

from data_loader.io.in_use import newest, update
from data_loader.io.paths import write_whole
from nnue.config.recipe import recipe_text
from nnue.errors import NnueError
from nnue.progress import Display
from nnue.shell import quote
from nnue.training import state
from nnue.training.average import Weights
from nnue.training.callbacks.averaging import Averaging
from nnue.training.callbacks.base import Interrupted
from nnue.training.callbacks.checkpoints import Checkpoints
from nnue.training.callbacks.metrics import Metrics
from nnue.training.callbacks.pace import Pace
from nnue.training.callbacks.progress import Progress
from nnue.training.callbacks.snapshots import Snapshots
from nnue.training.callbacks.stop import Stop
from nnue.training.callbacks.users import UsersCallbacks
from nnue.training.callbacks.validation import Validation
from nnue.training.logs import Logs, Row
from nnue.training.module import Diverged
from nnue.training.ranks import USERS_ERRORS, on_all_ranks
from nnue.training.run_parts import RunData, RunModule
from nnue.training.saving import Saver
from nnue.training.setup import RunSetup
from nnue.training.trainer import build_trainer, quiet_lightning


class Run:
    """`callbacks` and `loggers` are the user's. `deadline` is on the clock of `time.monotonic`."""

    def __init__(
        self,
        setup: RunSetup,
        display: Display,
        callbacks: Sequence[pl.Callback],
        loggers: list[Logger],
        signalled: threading.Event,
        deadline: float,
    ) -> None:
        self._setup, self._display, self._loggers = setup, display, loggers
        self.module = module = RunModule(setup, display)
        self._data = data = RunData(setup, display)
        saved, setup.state = setup.state or {}, None  # so that its tensors are freed once they are on the device
        if saved:
            state.restore(module, saved)
            data.load_state_dict({"step": saved["step"], "places": [rank["place"] for rank in saved["ranks"]]})
        users = UsersCallbacks(callbacks, saved.get("callbacks", {}), display.notice)
        self._first_step, self._is_branch = module.done.steps, bool(saved) and not setup.folder.has_checkpoint()

        folder, saved_step = setup.folder, module.done.steps if setup.is_saved else None
        self._saver, self._stop = Saver(), Stop(module, data, signalled, deadline)
        validation, progress = Validation(module, data), Progress(module)
        self._writers: list[Callable[[Row], None]] = [progress.show_row]
        matches, opponent = None, setup.stages[0].settings.opponent
        if opponent.opponent and setup.players:
            from nnue.training.callbacks.matches import Matches  # other runs need not load the search

            matches = Matches(module, setup.players[opponent.opponent, opponent.opponent_arch], self._stop)
        self.metrics = Metrics(module, validation, matches, self._stop, self._writers)
        self._checkpoints = Checkpoints(module, data, folder, self._saver, self._stop, saved_step, users)
        self._snapshots = Snapshots(module, folder, setup.suffix, self._saver, self._stop, self._checkpoints)
        self._callbacks = [
            validation,
            Averaging(module),
            *([matches] if matches else []),
            self.metrics,
            progress,
            users,
            *(callbacks or [Pace(module, data)]),  # a user's callbacks see every step
            self._checkpoints,
            self._snapshots,
            self._stop,
        ]

    def complete(self) -> Path | None:
        """Train to the end or until stopped, save, and export. Returns the net's path on the first rank."""
        module, folder, end = self.module, self._setup.folder, self._setup.stages[-1].end
        name, is_new = module.network.architecture.name, not folder.is_run()
        doing = f"Resuming {name} at step {module.done.steps:,}" if module.done.steps else f"Training {name}"
        self._display.say(f"{doing} in {folder.path}")
        with closing(self._saver), closing(self._display), closing(self._data):
            try:
                with ExitStack() as files:
                    if module.ranks.leads:
                        self._open_files(files)
                    self._snapshots.keep(replace=False)
                    if module.done.steps < end:
                        self._fit()
                    self._save()
            except BaseException:
                if module.ranks.leads and is_new and module.done.steps == self._first_step:
                    folder.forget()
                raise
            path = folder.net(self._setup.suffix) if module.ranks.leads else None
            weights = module.weights()
            if path:  # the saver's copy goes into the pinned memory that the last save has left
                self._saver.finish(partial(self._export, path), weights, module.ranks.device)
        module.network.load_weights(weights)
        module.optimizer.load_state_dict({})  # frees the step now, and not at a garbage collection
        if module.done.steps < end:
            how = f"nnue train --resume --out {quote(folder.path)}"
            if self._setup.code.names or any(features.function for features in module.network.architecture.features):
                how = f"the same call of nnue.train, with resume=True and out={str(folder.path)!r}"
            self._display.say(f"Stopped at step {module.done.steps:,}. To carry on: {how}")
        return path and newest(path)

    def _export(self, path: Path, weights: Weights) -> None:
        update(path, partial(self.module.write_net, weights), self._display.notice)

    def _open_files(self, files: ExitStack) -> None:
        folder = self._setup.folder
        if self._is_branch:  # or a resume after an early kill would find settings, and start from nothing
            self._checkpoints.save(last=True)
        with self._stop.deferring_errors():
            recipe = recipe_text([stage.settings for stage in self._setup.stages])
            update(folder.settings, partial(write_whole, recipe.encode()), self._display.notice)
            with_elo = self._setup.stages[0].settings.opponent.opponent is not None
            logs = Logs(folder, self.module.done.steps, self._display.notice, with_elo=with_elo)
            self._writers.append(files.enter_context(closing(logs)).write)
        for logger in self._loggers:
            self._writers.append(lambda row, logger=logger: logger.log_metrics(row.measurements(), row.step))  # type: ignore[misc]

    def _fit(self) -> None:
        module, first_step = self.module, self._first_step
        try:
            with quiet_lightning(), suppress(Interrupted):
                build_trainer(self._setup, first_step, self._callbacks, self._loggers).fit(module, self._data)
            module.wait()
        except Diverged as error:
            raise on_all_ranks(NnueError(f"{error}; {self._what_is_saved()}; try a lower --lr")) from None
        except Exception:  # such as bad data, or a fault in a user's callback
            is_between_steps = module.ranks.size == 1 and module.done.steps == self._data.batches_served
            if is_between_steps and module.done.steps > first_step:
                with suppress(Diverged):
                    self._save()
            raise

    def _save(self) -> None:
        self.metrics.write_last_row()
        self._checkpoints.save(last=True)
        self._snapshots.keep(replace=False)
        self._stop.raise_deferred_error()

    def _what_is_saved(self) -> str:
        with suppress(*USERS_ERRORS):
            self._saver.wait()
            if self._checkpoints.saved_step:
                return f"{newest(self._setup.folder.checkpoint)} holds step {self._checkpoints.saved_step:,}"
        return "the run is not saved"


def as_callbacks(given: object) -> list[pl.Callback]:
    return _listed(given, pl.Callback, "callbacks")


def as_loggers(given: object) -> list[Logger]:
    return _listed(given, Logger, "logger")


def _listed(given: object, kind: type, name: str) -> list[Any]:
    items = list(given) if isinstance(given, Iterable) else [given] if given else []
    for item in items:
        if not isinstance(item, kind):
            found = f"{type(item).__module__}.{type(item).__name__}"
            raise NnueError(f"{name} takes pytorch_lightning's {kind.__name__} objects, not a {found}")
    return items
