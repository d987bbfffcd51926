"""`nnue data relabel`"""

import itertools
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from data_loader.files import expand
from data_loader.formats.source import DataFile
from data_loader.record import Records
from nnue.cli.flags import parse
from nnue.cli.long_jobs import check_target, save_positions
from nnue.cli.notes import show_notes
from nnue.engine.relabel import relabel_by_search
from nnue.engine.uci import EngineSettings, SearchSettings
from nnue.engine.units import UnitSettings
from nnue.errors import NnueError
from nnue.formats.files import read_net
from nnue.model.choice import ArchitectureSettings


@dataclass(frozen=True)
class Flags:
    """Rescore data with a net, or else with a UCI engine's search. Ctrl-C stops early and keeps what is done."""

    source: Positional[str]
    """A data file of any format, a folder or a glob pattern."""
    target: Positional[Path]
    """The file to write. Its extension picks the format."""
    overwrite: bool = False
    """Replace the target if it exists."""
    net: Path | None = None
    """A net file or checkpoint whose evaluation becomes the score."""
    accelerator: Literal["auto", "cuda", "cpu"] = "auto"
    """Where to evaluate that net."""
    architecture: ArchitectureSettings = field(default_factory=ArchitectureSettings)
    engine: EngineSettings = field(default_factory=EngineSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    units: UnitSettings = field(default_factory=UnitSettings)

    def __post_init__(self) -> None:
        unused = EngineSettings(), SearchSettings(workers=self.search.workers), UnitSettings()
        if self.net and (self.engine, self.search, self.units) != unused:
            raise NnueError("--net scores without an engine; to search with a net, use --option EvalFile=PATH instead")
        if not self.net and (self.architecture.given() or self.accelerator != "auto"):
            raise NnueError("--accelerator and the architecture's flags need --net")


def main(arguments: Sequence[str]) -> int:
    flags = parse(Flags, "data relabel", arguments)
    files = [DataFile(path) for path in expand([flags.source])]
    check_target(flags.target, [flags.net, *(file.path for file in files)], flags.overwrite)
    blocks = itertools.chain.from_iterable(file.blocks() for file in files)
    if flags.net:
        return save_positions(flags.target, lambda _: _by_net(blocks, flags))
    return save_positions(
        flags.target, lambda stop: relabel_by_search(blocks, flags.engine, flags.search, flags.units, stop)
    )


def _by_net(blocks: Iterable[Records], flags: Flags) -> Generator[Records, None, None]:
    # These import torch, which a search has no need to wait for.
    from nnue.engine.relabel_net import relabel_by_net
    from nnue.training.compute import choose_device

    assert flags.net
    net = read_net(flags.net, flags.architecture)
    show_notes(flags.net, net.notes)
    return relabel_by_net(blocks, net, choose_device(flags.accelerator), flags.search.concurrency)
