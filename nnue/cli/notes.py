"""Remarks about a file, kept out of a command's output."""

import sys
from collections.abc import Iterable
from pathlib import Path


def show_notes(path: Path, notes: Iterable[str]) -> None:
    for note in notes:
        print(f"{path}: {note}", file=sys.stderr)
