"""Where each part of an engine's file lies, as plain values for `nnue inspect`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nnue.architecture.description import Architecture
from nnue.formats import described, stockfish
from nnue.formats.parts import Part
from nnue.quantised.net import Net, zero_net


def contents(net: Net) -> dict[str, Any]:
    """Return the facts about the file that the net is written as. Offsets count the bytes before any zstd."""
    return _contents(net, has_weights=True)


def planned_contents(architecture: Architecture) -> dict[str, Any]:
    """Return the same for any net of the architecture. A size or an offset that depends on the weights is None."""
    return _contents(zero_net(architecture), has_weights=False)


def _contents(net: Net, *, has_weights: bool) -> dict[str, Any]:
    architecture = net.architecture
    # A described header has one size whatever its text, and a checkpoint's text may be too long for it.
    parts = stockfish.write(net) if architecture.stockfish else described.parts(replace(net, description=""))
    rows, size = _places(parts, has_weights=has_weights)
    return {
        "extension": architecture.suffix,
        "zstd": described.layout_of(architecture).zstd,
        "bytes": size,
        "parts": rows,
    }


def _places(parts: Iterable[Part], *, has_weights: bool) -> tuple[list[dict[str, Any]], int | None]:
    rows: list[dict[str, Any]] = []
    offset: int | None = 0
    for part in (part for part in parts if len(part.content)):
        varies = part.size_varies or (offset is None and part.name == "padding")
        size = None if varies and not has_weights else len(part.content)
        about = {"name": part.name, "type": part.type, "shape": list(part.shape), "axes": list(part.axes)}
        rows.append({"offset": offset, "bytes": size} | about)
        offset = None if offset is None or size is None else offset + size
    return rows, offset
