"""Files of chess positions to shuffled batches. It knows chess and file formats, and nothing of nets."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from data_loader.errors import DataError
    from data_loader.fen import from_fens, to_fen
    from data_loader.filters import Filters
    from data_loader.formats.source import read_records
    from data_loader.formats.target import write_records
    from data_loader.record import RECORD
    from data_loader.settings import DataSettings
    from data_loader.stream import PositionStream

__all__ = [
    "RECORD",
    "SAMPLE",
    "DataError",
    "DataSettings",
    "Filters",
    "PositionStream",
    "from_fens",
    "read_records",
    "to_fen",
    "write_records",
]

SAMPLE = Path(__file__).with_name("sample.binpack")
"""A small data set that comes with the package."""

_HOMES = {
    "RECORD": "record",
    "DataError": "errors",
    "DataSettings": "settings",
    "Filters": "filters",
    "PositionStream": "stream",
    "from_fens": "fen",
    "read_records": "formats.source",
    "to_fen": "fen",
    "write_records": "formats.target",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that a command that needs no torch or Numba does not wait for them."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
