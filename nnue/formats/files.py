"""Reading and writing any net file. Readers tell the kind by content, and writers by the architecture and extension."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_loader.io.paths import replacing
from nnue.architecture.description import Architecture
from nnue.architecture.file_layout import EXTENSIONS
from nnue.architecture.presets import PRESETS
from nnue.architecture.settings import ArchitectureSettings
from nnue.errors import NnueError, naming
from nnue.formats import bullet, bullet_floats, described, floats, stockfish
from nnue.formats.bucket_order import order_notes
from nnue.formats.header import write_header
from nnue.formats.recognise import Choice, read_stockfish
from nnue.quantised.net import FloatNet, Net

if TYPE_CHECKING:
    from nnue.model.network import Network

_LFS_POINTER = b"version https://git-lfs"

PathLike = str | os.PathLike[str]


def read_net(path: PathLike, architecture: Choice | PathLike = None) -> Net:
    """Return the quantised net in an engine's file, a safetensors file, or a checkpoint of ours or another trainer's.

    `architecture`, which may be what `--arch` takes, is needed only where the file cannot tell; `Net.notes` lists what
    was assumed in its absence.
    Raises `NnueError`, naming the file and what was found in it.
    """
    if isinstance(architecture, str | os.PathLike):
        architecture = ArchitectureSettings(os.fspath(architecture))
    net = read_stored(path, architecture)
    with naming(path):
        return net.as_integers()


def read_stored(path: PathLike, choice: Choice = None) -> Net | FloatNet:
    """Return the net as the file holds it, in integers or in floats."""
    path = file_to_read(path)
    with naming(path):
        if path.stat().st_size == 0:
            raise NnueError("it is empty")
        if isinstance(choice, ArchitectureSettings) and choice.arch not in (None, *PRESETS):
            choice = choice.build()  # a description of the whole net
        data = np.asarray(np.memmap(path, np.uint8, "r"))
        try:
            net = _read_by_mark(path, data, choice)
        except NnueError as error:
            return _read_despite_mark(path, data, choice, error)
        return net or _read_unmarked(path, data, _architecture_of_run(path, choice) or choice)


def file_to_read(path: PathLike) -> Path:
    """Return the path itself, or for the folder of a checkpoint of bullet's, the file in it that holds the net."""
    path = Path(path)
    if found := bullet_floats.floats_in(path) if path.is_dir() else path:
        return found
    raise NnueError(f"{path}: it is a folder; name a net or a checkpoint in it")


def _read_by_mark(path: Path, data: np.ndarray, choice: Choice) -> Net | FloatNet | None:
    """Return the net, or None if the file's first bytes are those of no known kind."""
    start = data[:10].tobytes()
    if int.from_bytes(start[:4], "little") in stockfish.VERSIONS:
        return read_stockfish(data, choice)
    if start[:4] == b"PK\3\4":
        return floats.read_checkpoint(path, choice)
    if start[4:] == b'\0\0\0\0{"':
        return floats.read_safetensors(path, choice)
    if data[: len(_LFS_POINTER)].tobytes() == _LFS_POINTER:
        raise NnueError("this is a Git LFS pointer, not the net; fetch that with `git lfs pull`")
    if start[:4] == b"BINP":
        raise NnueError("it holds training data (a binpack), not a net")
    return bullet_floats.read_weights(path, data, choice) if bullet_floats.has_records(data) else None


def _read_despite_mark(path: Path, data: np.ndarray, choice: Choice, failure: NnueError) -> Net | FloatNet:
    """A described file may start with any bytes. If this is none either, the likelier of the two errors is raised."""
    architecture = None
    with suppress(NnueError):
        architecture = choice if isinstance(choice, Architecture) else _architecture_of_run(path, choice)
    if architecture:
        try:
            return described.read(data, architecture)
        except NnueError:
            if described.has_header_of(data, architecture):
                raise
    raise failure


def _read_unmarked(path: Path, data: np.ndarray, choice: Choice) -> Net | FloatNet:
    try:
        if isinstance(choice, Architecture):
            net = described.read(data, choice)
        else:
            net = bullet.read_by_size(data, choice or ArchitectureSettings())
    except NnueError:
        if not bullet_floats.is_raw(path, data, choice):
            raise
        return bullet_floats.read_raw(path, data, choice)
    notes = order_notes(net)
    return replace(net, notes=net.notes + notes) if notes else net


def _architecture_of_run(path: Path, choice: Choice) -> Architecture | None:
    """Return the architecture of the run that wrote the file, if there is one and the user has said nothing."""
    checkpoint = (path.parent.parent if path.parent.name == "nets" else path.parent) / "last.ckpt"
    is_runs = re.fullmatch(r"net|epoch-\d+", path.stem) and path.suffix in EXTENSIONS and checkpoint.is_file()
    if choice not in (None, ArchitectureSettings()) or not is_runs:
        return None
    with naming(checkpoint):
        architecture = floats.architecture_of_checkpoint(checkpoint)
    return architecture if path.suffix == architecture.suffix else None


def write_net(net: Net | FloatNet | Network, path: PathLike) -> None:
    """Write the file that the net's engines read, or floats if `path` ends in .safetensors.

    A `Network` is quantised as `nnue export` does it. Raises `NnueError` if a weight does not fit its integer type.
    """
    with naming(path):
        if not isinstance(net, Net | FloatNet):
            net = FloatNet.from_weights(net.architecture, net.weights())
        check_extension(net.architecture, path)
        pieces = [floats.write_safetensors(net.as_floats())] if holds_floats(path) else _pieces(net)
    _write(pieces, path)


def write_hash_named(net: Net | FloatNet, folder: PathLike) -> Path:
    """Write the net as Stockfish names its own: nn-, then the first 12 digits of the file's SHA-256."""
    pieces, digest = list(_pieces(net)), hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    path = Path(folder, f"nn-{digest.hexdigest()[:12]}{net.architecture.suffix}")
    _write(pieces, path)
    return path


def is_stockfish_file(path: PathLike) -> bool:
    """Return whether the file starts as Stockfish's nets do."""
    with open(path, "rb") as file:
        return int.from_bytes(file.read(4), "little") in stockfish.VERSIONS


def holds_floats(path: PathLike) -> bool:
    """Return whether a net written under this name is written as floats."""
    return Path(path).suffix.lower() == ".safetensors"


def check_extension(architecture: Architecture, path: PathLike) -> None:
    """Refuse the extension of something that the file would not be. Engines ignore it, so any other will do."""
    suffix = Path(path).suffix.lower()
    if suffix in (".ckpt", ".pt", ".toml", ".binpack") or (suffix == ".bin" and architecture.stockfish):
        raise NnueError(f"{architecture.name} is written as {architecture.suffix} or .safetensors, not as {suffix}")


def holds_description(architecture: Architecture) -> bool:
    """Return whether the architecture's file has a place for the net's description."""
    items = described.layout_of(architecture).header_items(architecture)
    return bool(architecture.stockfish) or any(item.kind == "description" for item in items)


def check_description(architecture: Architecture, description: str) -> None:
    """Refuse a description that is too long for its place in the architecture's file."""
    write_header(described.layout_of(architecture).header_items(architecture), description)


def _pieces(net: Net | FloatNet) -> Iterable[bytes | memoryview]:
    if net.architecture.stockfish:
        return (part.content for part in stockfish.write(net.as_integers()))
    return list(described.write(net))  # so that any refusal comes before the file is opened


def _write(pieces: Iterable[bytes | memoryview], path: PathLike) -> None:
    with replacing(path) as file:
        file.writelines(pieces)
