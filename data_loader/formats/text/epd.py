"""EPD: a position and then operations. `ce` is the mover's score, and `c9`, or another comment, White's result."""

import re
from collections import ChainMap
from typing import Self

from data_loader.errors import quoted
from data_loader.formats.text import labels
from data_loader.formats.text.columns import PLACEMENT, Columns
from data_loader.formats.text.rows import RowFormat, opening_lines
from data_loader.position.sides import UNSTATED, Sides

_LINE = re.compile(
    r"\s*+(\S++\s++[wb]\s++\S++\s++[^\s;]++)(\s++[0-9]++\s++[0-9]++)?[\s;]++([a-z]\w++\s.*)", re.IGNORECASE
)
_OPERATION = re.compile(r'\s*+([a-z]\w++)\s++(?:"([^"]*+)"|([^;"]*+))[^;]*+(?:;|$)', re.IGNORECASE)
_RESULT = re.compile(r"1-0|0-1|1/2-1/2|[01]\.0+|0\.50*")


class Epd(RowFormat):
    name = "epd"
    _opcodes: list[str]  # of the labels, in the order of their columns

    @classmethod
    def recognise(cls, head: bytes, sides: Sides = UNSTATED) -> Self | None:
        if not (opening := opening_lines(head)):
            return None
        lines, first = opening
        if not _LINE.match(lines[first]) or re.search(
            r"[|,\t]\s*[+-]?[0-9]+\s*[|,\t]", lines[first]
        ):  # or a table's cell
            return None
        rows = [_parse(line) for line in lines[first : first + 500] if PLACEMENT.search(line) and _LINE.match(line)]
        operations = ChainMap(*(found for _, found in rows))
        comments = (
            code for code, text in operations.items() if re.fullmatch("c[0-8]", code) and _RESULT.fullmatch(text)
        )
        result = "c9" if _is_result(operations.get("c9", "")) else next(comments, None)
        names = {code: name for code, name in (("ce", "score"), (result, "result")) if code and code in operations}
        if not names:
            return None
        cells = [[fen, *(found.get(code, "") for code in names)] for fen, found in rows]
        sides = Sides(sides.scores_for or "mover", sides.results_for)
        epd = cls(Columns.from_rows(None, ["fen", *names.values()], cells, first, sides), head, first)
        epd._opcodes = list(names)
        return epd.surveyed(head, first)

    def cells(self, line: str) -> list[str]:
        fen, operations = _parse(line)
        for code in self._opcodes:
            if code not in operations:
                raise ValueError(f"the line has no {code}, as others do: {quoted(line.strip())}")
        return [fen, *(operations[code] for code in self._opcodes)]


def _is_result(text: str) -> bool:
    return labels.points(text) in (-1, 0, 0.5, 1, 2) or labels.game_result(text) is not None


def _parse(line: str) -> tuple[str, dict[str, str]]:
    """The FEN, and the operands by opcode."""
    if not (match := _LINE.match(line)):
        raise ValueError(f"expected a position and operations, found {quoted(line.strip())}")
    operations, at = {}, 0
    while found := _OPERATION.match(match[3], at):
        operations[found[1].lower()], at = (found[2] or found[3] or "").strip(), found.end()
    return match[1] + (match[2] or f" {operations.get('hmvc', 0)} {operations.get('fmvn', 1)}"), operations
