"""Every setting of a run. One field gives the flag, its help, the recipe key and the keyword of `train`."""

import dataclasses
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from data_loader.filters.settings import Filters
from data_loader.stream.settings import DataSettings
from nnue.architecture.settings import ArchitectureSettings
from nnue.checks import flag, require, shown, unknown
from nnue.config.compute import ComputeSettings
from nnue.config.filter_family import FilterFamily
from nnue.config.loss import LossSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.config.players import OpponentSettings, TeacherSettings
from nnue.config.schedules import LambdaSettings, LrSettings
from nnue.errors import NnueError
from nnue.typecheck import checked

Options = dict[str, Any]
"""Some settings, by field name."""


@dataclass(frozen=True)
class RunSettings:
    """The run as a whole: these cannot differ between stages."""

    recipe: str | None = None
    """A TOML file of settings and stages, or a shipped one: first-net, bullet, fine-tune, student, self-play,
    stockfish, stockfish-master."""
    out: Path | None = None
    """The run's folder. Unset: a new one under runs/."""
    init: Path | None = None
    """Start from the weights of this net or checkpoint, and with its architecture unless a larger one is given."""
    resume: bool = False
    """Carry on the run in --out (unset: the latest under runs/), with its settings unless flags change them."""
    resume_from_checkpoint: Path | None = None
    """Carry on from this checkpoint, in a new folder. With the last.ckpt of --out, it is --resume."""
    seed: int = 42
    """Seeds the starting weights, the order of the data and the jitter."""
    max_time: str | None = None
    """Save and stop after this long: DD:HH:MM:SS, or a number with s, m, h or d."""
    save_minutes: float = 10.0
    """Write last.ckpt this often."""
    description: str | None = None
    """The text stored in the net file, where its format has room for one."""
    accelerator: Literal["auto", "cuda", "mps", "cpu"] = "auto"
    """The kind of device to train on."""
    gpus: str | None = None
    """The numbers of the cards to use, as in 0,1,2,3, or "all". Unset: card 0, or one for each launched process."""
    process_group_backend: Literal["nccl", "gloo"] | None = None
    """How ranks exchange gradients. Unset: nccl between separate cards where torch has it, else gloo."""
    threads: int = -1
    """torch's CPU threads; -1 leaves its choice."""
    init_seed: int | None = None
    """Seeds the starting weights, in place of --seed."""

    def __post_init__(self) -> None:
        require(self, "seed init_seed", 0, 2**32 - 1)
        require(self, "save_minutes", 0, open_low=True)
        require(self, "threads", -1, 4096)
        if self.gpus is not None and not re.fullmatch(r"all|\d{1,9}(, *\d{1,9})*,?", self.gpus):
            raise NnueError(f'--gpus must be card numbers, as in 0,1, or "all", not {shown(self.gpus)}')
        if not self.max_seconds > 0:
            forms = "as DD:HH:MM:SS or like 90m or 12h"
            raise NnueError(f"--max-time must be above 0, {forms}, not {shown(self.max_time)}")

    @property
    def weights_seed(self) -> int:
        return self.seed if self.init_seed is None else self.init_seed

    @property
    def max_seconds(self) -> float:
        """--max-time in seconds; 0 if it cannot be read."""
        units = {"d": 86400, "h": 3600, "m": 60, "s": 1, "": 1}
        if self.max_time is None:
            return float("inf")
        if match := re.fullmatch(r"(\d+(?:\.\d*)?) *([dhms]?)", self.max_time):
            return float(match[1]) * units[match[2]]
        if re.fullmatch(r"\d{1,99}(:\d{1,99}){2,3}", self.max_time):
            parts = reversed(self.max_time.split(":"))
            return sum(int(part) * units[unit] for part, unit in zip(parts, "smhd", strict=False))
        return 0


@dataclass(frozen=True)
class StageSettings:
    """Data, length, validation and logs."""

    data: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="DATA ...")] = ()
    """Data files, folders or glob patterns. Unset: the bundled sample, or the games of --teacher."""
    steps: int | None = None
    """Optimizer steps. Unset: from the size of the data."""
    max_epochs: int | None = None
    """The length in epochs, in place of --steps."""
    epoch_size: int = 100_000_000
    """Positions in an epoch. An epoch is a count, not a pass over the data."""
    batch_size: int = 16384
    """Positions in a step, over all ranks."""
    validation_datasets: tuple[str, ...] = ()
    """Data to validate on. Unset: games held out from the training data."""
    validation_size: int | None = None
    """Positions to validate on, rounded up to whole batches; 0 for none. Unset: up to a million, as the data allows."""
    validate_every: int | None = None
    """Steps between validations. Unset: ten times, and at least every --check-val-every-n-epoch epochs."""
    check_val_every_n_epoch: int = 1
    """See --validate-every."""
    log_every: int | None = None
    """Steps between rows of metrics.csv. Unset: a hundred rows, and at least one every 1,000 steps."""
    network_save_period: int = 20
    """Keep a net in nets/ after every so many epochs; 0 for none."""
    swa_start_epoch: int = -1
    """Export the mean of the weights at the ends of this epoch (counted from 0) and all later ones; -1 for none."""
    fake_quant_warmup_steps: int = 0
    """The run's first steps train without rounding weights and activations."""
    fake_quant_final_share: float = 1.0
    """Round weights and activations only in this share of the run's steps, at its end."""

    def __post_init__(self) -> None:
        require(self, "steps max_epochs network_save_period fake_quant_warmup_steps", 0, 10**12)
        require(self, "epoch_size validate_every check_val_every_n_epoch log_every", 1)
        require(self, "batch_size", 1, 2**24)
        require(self, "validation_size", 0, 2**32)
        require(self, "swa_start_epoch", -1)
        require(self, "fake_quant_final_share", 0, 1)

    @property
    def epoch_steps(self) -> int:
        return -(-self.epoch_size // self.batch_size)


@dataclass(frozen=True)
class Settings:
    """Train a net. Leaves last.ckpt, the net, metrics.csv and settings.toml in the run's folder."""

    stage: StageSettings = field(default_factory=StageSettings)
    run: RunSettings = field(default_factory=RunSettings)
    architecture: ArchitectureSettings = field(default_factory=ArchitectureSettings)
    lr: LrSettings = field(default_factory=LrSettings)
    lambda_: LambdaSettings = field(default_factory=LambdaSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    compute: ComputeSettings = field(default_factory=ComputeSettings)
    teacher: TeacherSettings = field(default_factory=TeacherSettings)
    opponent: OpponentSettings = field(default_factory=OpponentSettings)
    filter_family: FilterFamily = field(default_factory=FilterFamily)
    filters: Filters = field(default_factory=Filters)
    loader: DataSettings = field(default_factory=DataSettings)

    @classmethod
    def of(cls, options: Options) -> "Settings":
        """Return the defaults, changed by `options`."""
        return cls(**{
            group: kind(**{name: value for name, value in options.items() if GROUP_OF[name] == group})
            for group, kind in _GROUPS.items()
        })  # fmt: skip

    def options(self) -> Options:
        """Return every setting, by field name."""
        return {name: getattr(getattr(self, group), name) for name, group in GROUP_OF.items()}


_GROUPS = typing.get_type_hints(Settings)
GROUP_OF = {item.name: group for group, kind in _GROUPS.items() for item in dataclasses.fields(kind)}
_TYPES = {name: hint for kind in _GROUPS.values() for name, hint in typing.get_type_hints(kind).items()}


def has_positions(options: Options) -> bool:
    """Whether a stage has data of its own, or a teacher to make some."""
    return bool(options.get("data") or options.get("teacher"))


def field_name(key: str) -> str:
    """Return the field behind a flag's name or a recipe's key, with hyphens or underscores."""
    name = key.replace("-", "_")
    return "lambda_" if name == "lambda" else name


def typed(values: Mapping[str, object]) -> Options:
    """Return options from a recipe's table or Python keywords. Refuses unknown keys and values of the wrong type.

    A family of filters comes back spelled out, so that it overrides every single filter from an earlier source.
    """
    options = {}
    for key, value in values.items():
        name = field_name(key)
        if name not in GROUP_OF:
            raise unknown("setting", key, (flag(known)[2:] for known in GROUP_OF))
        if name.startswith("tensor_") and isinstance(value, Mapping):
            value = [f"{tensor}={number}" for tensor, number in value.items()]
        options[name] = checked(flag(name)[2:], value, _TYPES[name])
        if any("\0" in text for text in texts_in(options[name])):
            raise NnueError(f"{flag(name)[2:]} must be text without a null character, not {shown(value)}")
    if family := options.get("filters"):
        options |= {name: value for name, value in vars(Filters.family(family)).items() if name not in options}
    return options


def texts_in(value: object) -> list[str]:
    """Return the strings and paths that a setting's value holds."""
    return [str(item) for item in (value if isinstance(value, tuple) else [value]) if isinstance(item, str | Path)]
