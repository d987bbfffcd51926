"""Which picture a command's inputs call for."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from data_loader.errors import DataError
from data_loader.formats.reader import DataFile
from data_loader.position.sides import Sides
from nnue.architecture.file_layout import EXTENSIONS
from nnue.errors import NnueError
from nnue.plots.distributions import plot_distributions
from nnue.plots.losses import metrics_file, plot_losses

NET_SUFFIXES = {*EXTENSIONS, ".ckpt", ".pt", ".safetensors"} - {".bin"}


def is_net(path: Path) -> bool:
    """Return whether `path` names a net or a checkpoint, rather than a run or data."""
    if path.suffix.lower() != ".bin" or not path.is_file():
        return path.suffix.lower() in NET_SUFFIXES
    try:  # nets and data share this extension
        DataFile(path).close()
    except DataError:
        return True
    return False


def plot_runs_or_data(paths: Sequence[Path], sides: Sides) -> Figure:
    """Return the loss curves if the paths are runs, and the distributions if they are data."""
    metrics = {path: metrics_file(path) for path in paths}
    if not any(metrics.values()):
        return plot_distributions(paths, sides)
    if stray := [path for path, file in metrics.items() if not file]:
        raise NnueError(f"{stray[0]}: is not a run's folder or its metrics.csv, as the other inputs are")
    return plot_losses([file for file in metrics.values() if file])
