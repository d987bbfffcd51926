"""The one exception that stands for a user's mistake rather than a bug, and helpers for messages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


class NnueError(Exception):
    """A bad file, setting or environment. The message names it and the cause; commands print it and exit with 2."""


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put the file's name before the message of any `NnueError`."""
    try:
        yield
    except NnueError as error:
        raise NnueError(f"{path}: {error}") from None


@contextmanager
def renaming_flag(usual: str, here: str) -> Iterator[None]:
    """Where the message of an `NnueError` asks for the `usual` flag, make it ask for the one that applies `here`."""
    try:
        yield
    except NnueError as error:
        raise NnueError(str(error).replace(usual, here)) from None


def printable(text: str) -> str:
    """Return the text with an escape for each control character, and for each byte of a name that is not UTF-8."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
