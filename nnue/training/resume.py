"""What `--resume` carries on from. Nothing that a run has made is ever replaced by less."""

import os
from pathlib import Path
from typing import NamedTuple

from data_loader.io.in_use import newest
from data_loader.io.paths import expand, user_path
from nnue.config.recipe import parse_recipe, read_recipe
from nnue.config.resolve import Notice
from nnue.config.settings import Options, RunSettings, Settings, has_positions
from nnue.errors import NnueError
from nnue.formats.checkpoint import Damaged, State, read_state
from nnue.shell import quote
from nnue.training.folder import RunFolder, latest_folder
from nnue.training.saving import on_host


class Earlier(NamedTuple):
    """What there is of a run already."""

    folder: RunFolder | None
    """None if a new one is to be chosen."""
    stages: list[Options]
    checkpoint: Path | None = None
    state: State | None = None
    goes_back: bool = False
    """The folder holds work from after that checkpoint, which must be set aside."""


def find_earlier(run: RunSettings, notice: Notice, *, can_start: bool) -> Earlier:
    """Reads, but writes nothing. `can_start` says that the settings are enough to start a run with."""
    folder = RunFolder(user_path(run.out)) if run.out else latest_folder() if run.resume else None
    earlier = Earlier(folder, [])
    if run.resume and folder and folder.is_run():
        earlier = _best_checkpoint(folder, notice)
    if not earlier.state and run.resume_from_checkpoint:
        path = user_path(run.resume_from_checkpoint)
        earlier = earlier._replace(checkpoint=path, state=_read(path))
    elif run.resume_from_checkpoint and not names_own_checkpoint(run):
        notice(f"this carries on from {earlier.checkpoint}, and not from {run.resume_from_checkpoint}")
    if run.resume and folder and folder.settings.exists():  # newer than the checkpoint, if flags changed it
        stages = read_recipe(newest(folder.settings))
        if all(map(has_positions, stages)):
            return earlier._replace(stages=stages)
        notice(f"{folder.settings} names no data, so it is not as the run left it, and is not used")
    if earlier.checkpoint and earlier.state:
        return earlier._replace(stages=parse_recipe(earlier.state["settings"], earlier.checkpoint))
    if run.resume and folder:
        if not can_start:
            raise NnueError(f"{folder.path}: there is no run to resume here")
        notice(f"{folder.path} holds no run yet, so this starts one")
    return earlier


def names_own_checkpoint(run: RunSettings) -> bool:
    """Whether the checkpoint to carry on from is the last one of the run's own folder, as for a requeued job."""
    if not (run.out and run.resume_from_checkpoint):
        return False
    own = RunFolder(user_path(run.out)).checkpoint
    return os.path.realpath(user_path(run.resume_from_checkpoint)) == os.path.realpath(own)


def check_data_is_no_run(names: tuple[str, ...]) -> None:
    """`--resume` takes no value, so a run's folder after it would be read as data, and for another run."""
    for name in names:
        if os.path.isfile(RunFolder(user_path(name)).checkpoint):
            raise NnueError(f"{name}: this is a run, not data; to carry it on, pass --resume --out {quote(name)}")


def check_new_data_exists(stored: list[Settings], asked: list[Settings]) -> None:
    """A stage that is over opens no files, and a mistyped name would replace the stored one unnoticed."""
    for old, new in zip(stored, asked, strict=False):
        expand({*new.stage.data, *new.stage.validation_datasets} - {*old.stage.data, *old.stage.validation_datasets})


def _best_checkpoint(folder: RunFolder, notice: Notice) -> Earlier:
    last, previous = newest(folder.checkpoint), folder.previous_checkpoint
    if last.exists():
        try:
            state = _read(last)
            return Earlier(folder, [], last, state, goes_back=folder.has_net_after(state["step"]))
        except Damaged as damage:
            if not previous.exists():
                raise
            trouble = str(damage)
    elif made := folder.nets() or ([] if previous.exists() else sorted(folder.snapshots.glob("epoch-*"))):
        way_on = f"--resume-from-checkpoint {previous}" if previous.exists() else f"--init {made[0]}"
        raise NnueError(
            f"{last} is missing, and a resume without it would replace {made[0].name} and the logs by less. "
            f"Put it back, or give another --out with {way_on}"
        )
    elif previous.exists():
        trouble = f"{last} is missing"
    else:  # the run was killed before its first save
        return Earlier(folder, [], goes_back=folder.logged_steps() > 0)
    try:
        state = _read(previous)
    except Damaged:
        raise NnueError(f"{trouble}, and {previous.name} is damaged too") from None
    notice(f"{trouble}. This carries on from {previous.name}, at step {state['step']:,}")
    return Earlier(folder, [], previous, state, goes_back=last.exists() or folder.logged_steps() > state["step"])


def _read(path: Path) -> State:
    return on_host(read_state(path))
