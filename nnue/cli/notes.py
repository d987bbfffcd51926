"""Remarks that are no errors, kept out of a command's output."""

import sys
from collections.abc import Iterable
from pathlib import Path


def show_notes(notes: Iterable[str], about: Path | None = None) -> None:
    for note in notes:
        print(f"Note: {about}: {note}" if about else f"Note: {note}", file=sys.stderr)
