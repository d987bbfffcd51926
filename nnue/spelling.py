"""The error for a name that does not exist."""

import difflib
from collections.abc import Iterable

from nnue.errors import NnueError


def unknown(what: str, name: str, known: Iterable[str]) -> NnueError:
    """Offers the nearest known name, or all of them if none is near."""
    names = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f"did you mean {names[near[0]]}?" if near else f"choose from {', '.join(names.values())}"
    return NnueError(f"there is no {what} {name!r}; {hint}")
