"""Finding the files that a user names, and writing files so that a failure loses nothing."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO

from data_loader.errors import DataError
from data_loader.io import in_use
from data_loader.io.drafts import clear_drafts, is_draft, new_draft

_COMPANION_STEMS = {"readme", "license", "licence", "copying", "md5sums", "sha1sums", "sha256sums"}
_COMPANION_SUFFIXES = {".md", ".json", ".toml", ".yaml", ".yml", ".log", ".md5", ".sha1", ".sha256", ".sh", ".py"}


def user_path(name: str | os.PathLike[str]) -> Path:
    """The path that a user means by `name`: a leading `~` or `~user` stands for a home folder."""
    try:
        return Path(name).expanduser()
    except (RuntimeError, ValueError):
        if os.path.lexists(first := Path(name).parts[0]):  # only a name that starts with a tilde
            return Path(name)
        raise DataError(f"{name}: there is no home folder for {first}") from None


def absolute(name: str | os.PathLike[str]) -> str:
    """A data name or pattern in a form for which `expand` finds the same files from any working directory."""
    path, parts = user_path(name).absolute(), Path(name).parts
    if Path(name).is_absolute():
        return str(path)
    typed = len(parts) - (user_path(name) != Path(name))  # the parts that follow the working directory or the home
    base = Path(*path.parts[: len(path.parts) - typed])
    return _pattern(path, base) if glob.escape(str(base)) != str(base) else str(path)


def _pattern(path: Path, base: Path | None = None) -> str:
    """`path` as a glob pattern, in which `base` and all the leading parts that exist stand for themselves."""
    literal = next((part for part in (path, *path.parents) if part == base or os.path.exists(part)), Path())
    return str(glob.escape(str(literal)) / path.relative_to(literal))


def expand(names: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files behind file names, folders and glob patterns, in an order that does not depend on the file system."""
    paths: list[Path] = []
    for name in names:
        path = user_path(name)
        matches = [path] if os.path.exists(path) else sorted(map(Path, glob.glob(_pattern(path), recursive=True)))
        if not matches:
            raise DataError(f"{name}: no such file or folder")
        found = [file for match in matches for file in (_inside(match) if match.is_dir() else [match])]
        if not found:
            raise DataError(f"{name}: the folder holds no data files")
        paths += dict.fromkeys(found)  # `**` matches a folder and also the files in it
    return paths


def _inside(folder: Path) -> Iterator[Path]:
    """A folder's files at any depth, less hidden ones and the notes and checksums that travel with data sets."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _inside(path)
        elif not is_companion(path) or _holds_evaluations(path):
            yield path


def _holds_evaluations(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return are_evaluations(file.read(200))


def are_evaluations(head: bytes) -> bool:
    """Whether a file that starts so is Lichess's evaluations, which have been published as .json."""
    line = head.partition(b"\n")[0]
    return b'"fen"' in line and b'"evals"' in line


def is_companion(path: PurePath) -> bool:
    """Whether the name is that of a note, script or checksum, such as travel with data sets."""
    return path.stem.lower() in _COMPANION_STEMS or path.suffix.lower() in _COMPANION_SUFFIXES


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new binary file that takes the place of `path` once the block ends well, and vanishes if it does not.

    An `OSError` in writing it, such as a full disk, names `path`. What killed writers left in the folder is cleared.
    If another program keeps `path` from being replaced, the error is `InUse`, and the new file is kept beside it.
    """
    target = Path(os.path.realpath(path))  # so that a link keeps pointing at the file
    if target.exists() and not target.is_file():
        raise OSError(errno.EISDIR if target.is_dir() else errno.EINVAL, "Not a regular file", str(path))
    clear_drafts(target)
    try:
        with new_draft(target) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()  # Windows cannot rename an open file
            in_use.replace(Path(file.name), target)
    except OSError as error:
        if error.errno and (error.filename is None or is_draft(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def write_whole(content: bytes, path: Path) -> None:
    with replacing(path) as file:
        file.write(content)
