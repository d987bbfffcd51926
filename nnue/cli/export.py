"""`nnue export`"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from data_loader.files import expand
from nnue.cli.flags import parse
from nnue.cli.long_jobs import check_target
from nnue.cli.notes import show_notes
from nnue.engine.loading import how_to_load
from nnue.errors import NnueError
from nnue.formats import files
from nnue.formats.limits import check_limits
from nnue.formats.net import Net
from nnue.formats.samples import sample_positions
from nnue.model.choice import ArchitectureSettings

MAX_PERMUTE_POSITIONS = 2_000_000


@dataclass(frozen=True)
class Settings:
    """Write a checkpoint or a net as a net file."""

    source: Annotated[Positional[Path], arg(metavar="SOURCE")]
    """A net file or a checkpoint."""
    target: Annotated[Positional[Path], arg(metavar="TARGET")]
    """The file for the engine; a .safetensors file for float weights; or a folder, as with --out-sha."""
    description: str | None = None
    """Text to store in the file. By default the source's."""
    out_sha: bool = False
    """Name the file nn-<hash>.nnue, as Stockfish does, in the target's folder."""
    permute: Path | None = None
    """Training data by which to reorder the transformer's neurons, so that the engine can skip more zeros."""
    permute_positions: int | None = None
    """How many positions --permute learns from: by default 100000 on a GPU and 10000 on the CPU."""
    accelerator: Literal["auto", "cuda", "cpu"] = "auto"
    """Where --permute searches."""
    allow_overflow: bool = False
    """Write the net even if it would overflow the engine's integers."""
    architecture: ArchitectureSettings = field(default_factory=ArchitectureSettings)

    def __post_init__(self) -> None:
        if self.permute_positions is not None and not 1 <= self.permute_positions <= MAX_PERMUTE_POSITIONS:
            raise NnueError(f"--permute-positions must be 1 to {MAX_PERMUTE_POSITIONS}, not {self.permute_positions}")
        if not self.permute and (self.permute_positions or self.accelerator != "auto"):
            raise NnueError("--permute-positions and --accelerator need --permute")
        if files.holds_floats(self.target) and (self.out_sha or self.permute):
            raise NnueError("--out-sha and --permute are for an engine's file, not for .safetensors")


def main(arguments: Sequence[str]) -> int:
    settings = parse(Settings, "export", arguments)
    source, target = settings.source, settings.target
    folder = target if target.is_dir() else target.parent
    hash_named = settings.out_sha or target.is_dir()
    if not folder.is_dir():
        raise NnueError(f"{target}: there is no folder {folder}")
    data = expand([settings.permute] if settings.permute else [])
    if not hash_named:
        check_target(target, [source, *data], overwrite=True)

    net = files.read_stored(source, settings.architecture)
    show_notes(source, net.notes)
    with files.naming(target):
        files.check_extension(net.architecture, target)
        if settings.description is not None:
            if not (net.architecture.stockfish or files.holds_floats(target)):
                raise NnueError("bullet's layout has no place for a description")
            net = replace(net, description=settings.description)
    if not files.holds_floats(target):
        with files.naming(source):
            net = net.as_integers()
            show_notes(source, _check(net, settings.allow_overflow))
        if settings.permute:
            net = _permute(net, settings.permute, settings)
    if hash_named:
        target = files.write_hash_named(net.as_integers(), folder)
    else:
        files.write_net(net, target)
    print(f"Wrote {target}: {net.architecture.name}, {target.stat().st_size:,} bytes")
    if not files.holds_floats(target):
        print(how_to_load(net.architecture, target))
    return 0


def _check(net: Net, allow_overflow: bool) -> list[str]:
    try:
        return check_limits(net)
    except NnueError as error:
        if allow_overflow:
            return [str(error)]
        raise NnueError(f"{error}. --allow-overflow writes it all the same") from None


def _permute(net: Net, data: Path, settings: Settings) -> Net:
    import torch  # slow to load, and only this needs it

    from nnue.formats.permute import permute, zero_block_share

    on_gpu = settings.accelerator != "cpu" and torch.cuda.is_available()
    if settings.accelerator == "cuda" and not on_gpu:
        raise NnueError("--accelerator cuda: PyTorch finds no CUDA GPU")
    count = settings.permute_positions or (100_000 if on_gpu else 10_000)
    records = sample_positions([data], count + count // 10 + 1)
    if len(records) < 2:
        raise NnueError(f"{data}: --permute needs more than one position")
    cut = min(count, len(records) * 10 // 11)
    permuted = permute(net, records[:cut], "cuda" if on_gpu else "cpu")
    before, after = (zero_block_share(one, records[cut:]) for one in (net, permuted))
    print(f"Permuted by {cut:,} positions. Zero blocks on {len(records) - cut:,} others: {before:.1%} to {after:.1%}")
    return permuted
