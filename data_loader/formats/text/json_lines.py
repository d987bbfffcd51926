"""A JSON object on each line: Lichess's evaluations, or keys that are named as a table's columns are."""

import json
import re
from contextlib import suppress
from itertools import pairwise
from typing import Any, Self

from data_loader.errors import quoted
from data_loader.formats.base import Unusable
from data_loader.formats.text import header, labels
from data_loader.formats.text.columns import PLACEMENT, Columns
from data_loader.formats.text.rows import RowFormat, opening_lines
from data_loader.io.text import as_text
from data_loader.position.sides import UNSTATED, Sides

_JSON = re.compile(r'\s*+\[?\s*+\{\s*+"')
_ESCAPED_SLASH = b"\\/"  # as pandas writes a FEN's


class JsonLines(RowFormat):
    name = "jsonl"
    _keys: list[str]

    @classmethod
    def recognise(cls, head: bytes, sides: Sides = UNSTATED) -> Self | None:
        is_json = bool(_JSON.match(as_text(head)))
        problem = Unusable(0, "this is JSON, which is read only with a whole object on each line, as in .jsonl")
        if is_json and len(head.lstrip().partition(b"\n")[0]) > 1 << 14:
            raise problem
        if not (opening := opening_lines(head.replace(_ESCAPED_SLASH, b"/"))):
            return None
        lines, first = opening
        if not (is_json or _JSON.match(lines[first])):
            return None
        objects = []
        for line in filter(PLACEMENT.search, (line.replace("\\/", "/") for line in lines[first : first + 500])):
            with suppress(ValueError):
                objects.append(_parse(line))
        if not objects:
            raise problem
        keys = list(dict.fromkeys(key for found in objects for key in found))
        rows = [[found.get(key, "") for key in keys] for found in objects]
        table = cls(Columns.from_rows(None, keys, rows, first, sides), head, 0 if is_json else first)
        table._keys, fens = keys, [row[table.columns.fen] for row in rows]
        if table.columns.lists_variations and any(one == other for one, other in pairwise(fens)):
            raise Unusable(first, "this has a line for each variation of a position; save it as CSV or Parquet")
        return table.surveyed(head, first)

    def cells(self, line: str) -> list[str]:
        found = _parse(line)
        if (
            "mate" in found and self.columns.mate is None and self.columns.score is not None
        ):  # a key that the head lacked
            found.setdefault(self._keys[self.columns.score], "#" + found["mate"])
        return [found.get(key, "") for key in self._keys]

    def is_decoration(self, line: str) -> bool:
        return labels.is_filler(line) or line.strip() in ("[", "]")


def _parse(line: str) -> dict[str, str]:
    """The text of each plain value, by key. Lichess's evaluations give way to the score of their best line."""
    try:
        found = json.loads(line.strip().lstrip("[").rstrip(",]"), parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise ValueError(f"expected a whole JSON object, found {quoted(line.strip())}")
    if isinstance(found.get("evals"), list):
        found["cp"] = _best_score(found["evals"])
    for key, value in found.items():
        if isinstance(value, dict) and header.has_role(key, "score"):
            found[key] = _nested_score(value)
    return {key: str(value) for key, value in found.items() if isinstance(value, str | bool)}


def _nested_score(score: dict[str, Any]) -> str:
    """From {"cp": 25}, {"mate": 3} or {"type": "cp", "value": 25}. Anything else is left for the reader to refuse."""
    if isinstance(kind := score.get("type"), str):
        score = {kind: score.get("value")}
    if score.get("mate") is not None:
        return f"#{score['mate']}"
    return str(score.get("cp", score))


def _best_score(evaluations: list[Any]) -> str:
    try:
        best = max(evaluations, key=lambda evaluation: float(evaluation.get("depth", 0)))["pvs"][0]
        return str(best["cp"]) if best.get("cp") is not None else f"#{best['mate']}"
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("evals should hold pvs, each with cp or mate") from None
