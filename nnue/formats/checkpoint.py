"""Reading this trainer's checkpoints, whether a run or Lightning wrote them.

They hold plain values and tensors under the key "nnue". Format 1 has:

    format, architecture, weights      what to export
    description                        the text for the net file
    settings, custom                   the run's recipe as text; which parts, such as "head" or "loss", came from Python
    step, positions, seconds           how far the run has come
    learner, average                   the optimizer's state (None before the first step); the mean of the weights
    ranks                              each rank's place in the data and random state
    callbacks                          the state of the user's callbacks, if there are any
"""

from pathlib import Path
from typing import Any

import numpy as np

from nnue.checks import shown
from nnue.errors import NnueError
from nnue.formats.archive import STORAGE_TYPES, Archive

FORMAT = 1
_NEEDED_TO_RESUME = "architecture weights settings custom step positions seconds learner average ranks"

State = dict[str, Any]
"""What a checkpoint holds under "nnue"."""


class Damaged(NnueError):
    """The file is not as it was written."""


def check_storable(what: str, value: object) -> None:
    """Refuse a value that `read_state` could not read back. The message calls it `what`."""
    import torch

    if isinstance(value, dict | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_storable(what, item)
    elif isinstance(value, torch.Tensor) and type(value) in (torch.Tensor, torch.nn.Parameter):
        if value.dtype not in [getattr(torch, np.dtype(code).name) for code in STORAGE_TYPES.values()]:
            raise NnueError(f"{what} holds a {value.dtype}, which a checkpoint cannot")
    elif type(value) not in (bool, int, float, str, type(None)):
        raise NnueError(f"{what} holds a {type(value).__name__}, which a checkpoint cannot")


def check_format(about: object, known: int) -> None:
    """Refuse a file unless what it says `about` itself names the `known` format."""
    version = about.get("format") if isinstance(about, dict) else None
    if version != known or isinstance(version, bool):
        raise NnueError(f"it is of format {shown(version)}, and this version of nnue-lightning reads format {known}")


def stored_state(archive: Archive) -> State | None:
    """Returns the state with its tensors still unread, or None if another program wrote the archive."""
    state = archive.content.get("nnue") if isinstance(archive.content, dict) else None
    if state is not None:
        check_format(state, FORMAT)
    return state


def read_state(path: Path, *, to_resume: bool = True) -> State:
    """Returns the whole state, with arrays for tensors. Raises `Damaged` if any of it fails its checksum."""
    with path.open("rb") as file:
        try:
            archive = Archive(file)
        except NnueError:
            raise Damaged(
                f"{path}: damaged, or not a checkpoint of this trainer; --init takes the weights of other files"
            ) from None
        try:
            state = stored_state(archive) or {}
        except NnueError as error:
            raise NnueError(f"{path}: {error}") from None
        if missing := [key for key in _NEEDED_TO_RESUME.split() if to_resume and key not in state]:
            raise NnueError(f"{path}: cannot be resumed, as it has no {missing[0]}; --init takes the weights alone")
        try:
            return archive.load(state)
        except NnueError as error:
            raise Damaged(f"{path}: {error}") from None
