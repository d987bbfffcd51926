"""From what the user said to the full settings of each stage: defaults, then the stored run, the recipe and flags."""

import itertools
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import data_loader
from data_loader.io.paths import absolute, user_path
from data_loader.position.sides import Sides
from nnue.architecture.presets import ALIASES, PRESETS
from nnue.checks import flag
from nnue.config.players import check_named
from nnue.config.recipe import ONE_TIME, overlay
from nnue.config.settings import Options, Settings, has_positions
from nnue.errors import NnueError

SAMPLE_OPTIONS: Options = {"steps": 40, "batch_size": 4096}
"""With no data named: short enough for two CPU cores."""

_PASSES = 2  # counted before the filters, so the positions that they keep come round many times
_FEWEST_STEPS, _MOST_POSITIONS = 60, 80_000_000_000
_TAUGHT_POSITIONS = 1_000_000_000

Notice = Callable[[str], None]


def merged_options(stored: list[Options], recipe: list[Options], flags: Options) -> list[Options]:
    """The options of each stage. A recipe that is given with a resume may add stages to the run."""
    count = len(recipe or stored) or 1
    lower = (stored + stored[-1:] * count)[:count] or [{}] * count
    return [overlay(overlay(old, new), flags) for old, new in zip(lower, recipe or [{}] * count, strict=True)]


def resolve(stages: list[Options], notice: Notice, done: int = 0) -> list[Settings]:
    """Fill in what depends on the data. Raises at once if a file is missing, empty or not data.

    The stages that end within the first `done` steps are over, and need their data no longer.
    """
    from data_loader.stream.order import estimate_positions  # it needs torch

    if not all(map(has_positions, stages)):
        if any(options.get("validation_datasets") and not has_positions(options) for options in stages):
            raise NnueError("there is validation data but no training data; name that before --validation-datasets")
        takes_steps = any(options.get("steps") != 0 for options in stages)
        notice(f"no data is named, so {'this trains' if takes_steps else 'a resume would train'} on the bundled sample")
        sample = {"data": (str(data_loader.SAMPLE),)}
        stages = [each if has_positions(each) else overlay(SAMPLE_OPTIONS, each) | sample for each in stages]
    for options in stages:
        check_settings(Settings.of(options), notice)
    lenient = any(options.get("skip_corrupt") for options in stages)
    told = {name: options[name] for options in stages for name in ("scores_for", "results_for") if options.get(name)}
    positions_in = cache(partial(estimate_positions, skip_corrupt=lenient, sides=Sides(**told)))
    ends = itertools.accumulate(map(steps_of, stages))
    to_come = [options for options, end in zip(stages, ends, strict=True) if end > done or not done]
    for names in filter(None, (options.get(name) for options in to_come for name in ("data", "validation_datasets"))):
        positions_in(names)
    # One share for all stages, or a game held out from one might be trained on in the next.
    smallest = min((positions_in(options["data"]) for options in to_come if options.get("data")), default=0)
    share = min(max(round(2e7 / max(smallest, 1), 3), 0.002), 0.05)
    return [_complete(options, positions_in, share, notice) for options in stages]


def steps_of(options: Options) -> int:
    """The length of a stage, or 0 if the options leave it to the data."""
    own = Settings.of(options).stage
    return own.steps or (own.max_epochs or 0) * own.epoch_steps


def _complete(
    options: Options, positions_in: Callable[[tuple[str, ...]], int], share: float, notice: Notice
) -> Settings:
    own, options = Settings.of(options).stage, dict(options)
    if own.max_epochs is not None:
        options |= {"steps": own.max_epochs * own.epoch_steps, "max_epochs": None}
    elif own.steps is None and not own.data:
        options["steps"] = max(_TAUGHT_POSITIONS // own.batch_size, _FEWEST_STEPS)
        notice(f"a teacher's games have no end, so this takes {options['steps']:,} steps; --steps sets another length")
    elif own.steps is None:
        positions = positions_in(own.data)
        options["steps"] = max(min(_PASSES * positions, _MOST_POSITIONS) // own.batch_size, _FEWEST_STEPS)
        notice(f"{options['steps']:,} steps suit data of about {positions:,} positions; --steps sets another length")
    holds_out = own.data and not own.validation_datasets and own.validation_size != 0
    if holds_out and options.get("validation_share") is None:
        options["validation_share"] = share
    if own.validation_size is None:
        there = positions_in(names) if (names := own.validation_datasets or own.data) else _TAUGHT_POSITIONS
        there *= options["validation_share"] if holds_out else 1
        # The filters keep a small part of what is there, and asking for more only repeats it.
        options["validation_size"] = max(min(int(there / 8), options["steps"] * own.batch_size // 100, 1 << 20), 1)
    # So that the stored settings hold in any working directory.
    for name in ("data", "validation_datasets"):
        options[name] = tuple(map(absolute, options.get(name, ())))
    for name in filter(options.get, ("init", "opponent", "teacher")):
        options[name] = user_path(options[name]).absolute()
    for name in filter(options.get, ("arch", "opponent_arch", "teacher_arch")):
        if options[name] not in (*PRESETS, *ALIASES) and os.path.isfile(options[name]):
            options[name] = str(user_path(options[name]).absolute())
    if options.get("ls_remap_data"):
        options["ls_remap_data"] = absolute(_here_or_above(options["ls_remap_data"], options["data"]))
    return Settings.of(options)


def _here_or_above(name: str, data: tuple[str, ...]) -> str:
    """As in nnue-pytorch, a path that is not in the working directory may start in a folder above the training data."""
    above = (str(folder / name) for each in data for folder in Path(each).parents)
    return next(filter(os.path.exists, [name, *above]), name)


def check_settings(settings: Settings, notice: Notice) -> None:
    """Refuse settings that disagree, and tell of those that the schedules do not read."""
    settings.lambda_.check()
    check_named(settings.opponent)
    check_named(settings.teacher)
    if settings.teacher.teacher and len(settings.loader.score_factor) > 1:
        raise NnueError("with --teacher, --score-factor takes one number, which multiplies the teacher's scores")
    if settings.stage.steps is not None and settings.stage.max_epochs is not None:
        raise NnueError("--steps and --max-epochs both set the length; give one")
    options, defaults = settings.options(), Settings().options()
    for name in settings.lr.unused() + settings.lambda_.unused():
        if options[name] != defaults[name]:
            notice(f"{flag(name)} has no effect on this schedule")


def changes(old: list[Settings], new: list[Settings]) -> list[str]:
    """The flags by which a resumed run differs from the stored one."""
    pairs = [(before.options(), after.options()) for before, after in zip(old, new, strict=False)]
    names = {name: None for before, after in pairs for name in after if before[name] != after[name]}
    return [flag(name) for name in names if name not in ONE_TIME] + ["its stages"] * (len(old) != len(new))
