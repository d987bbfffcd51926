"""Keeping the state of a user's callbacks with the run."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from nnue.config.resolve import Notice
from nnue.errors import NnueError
from nnue.formats.checkpoint import check_storable


class UsersCallbacks(pl.Callback):
    """`saved` holds the states from the checkpoint, by each callback's `state_key`."""

    def __init__(self, callbacks: Sequence[pl.Callback], saved: dict[str, Any], notice: Notice) -> None:
        self._callbacks, self._saved, self._notice, self._restored = callbacks, saved, notice, False

    def on_fit_start(self, *_: Any) -> None:
        """As in Lightning's own resume, this follows each callback's `setup`."""
        for callback in self._callbacks:
            if state := self._saved.get(callback.state_key):
                callback.load_state_dict(state)
        self._restored = True

    def states(self) -> dict[str, Any]:
        states = dict(self._saved)
        for callback in self._callbacks if self._restored else ():
            try:
                if state := _plain(callback.state_dict()):
                    check_storable("it", state)
                    states[callback.state_key] = state
            except (NnueError, TypeError) as error:
                self._notice(f"the state of {type(callback).__name__} is not saved: {error}")
        return states


def _plain(value: Any) -> Any:
    """Returns the value with NumPy's scalars, paths, tuples and parameters in the plain types that stand for them."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, torch.Tensor):
        return value.detach()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
