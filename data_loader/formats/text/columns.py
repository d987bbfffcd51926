"""Working out, from the top of a table, where its FENs, scores and results are and which side they are for."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from data_loader.errors import quoted
from data_loader.formats.base import Unusable
from data_loader.formats.text import header, labels
from data_loader.formats.text.header import View
from data_loader.position.sides import Side, Sides

PLACEMENT = re.compile(r"(?:/[pnbrqk1-8]{1,8}(?=/)){4}", re.IGNORECASE)
"""Enough of a FEN to tell data, even damaged, from a title with a date in it."""

_PLAINLY_A_RESULT = re.compile(r"\[.*\]|[01]\.[05]0*|1-0|0-1|1/2(-1/2)?|½(-½)?")
_LONE_SEPARATOR = re.compile(r"\s[|;,]\s")

Row = Sequence[str]


def split(line: str, separator: str | None) -> list[str]:
    """The cells of a row, less empty ones at its end."""
    if separator is None:  # spaces only: the FEN must have all six fields, unless a label cannot pass for a counter
        words = line.replace('"', " ").split()
        fields = 4 if len(words) > 4 and _PLAINLY_A_RESULT.fullmatch(words[4]) else 6
        return [" ".join(words[:fields]), *words[fields:]] if "/" in line else words
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else None
    except csv.Error:
        row = None
    row = row or line.split(separator)
    while row and not row[-1].strip():
        row.pop()
    return row


def how_to_say(label: str) -> str:
    return (
        f"pass --{label}s-for white or --{label}s-for mover, "
        f"or add a header that calls the column white_{label} or stm_{label} (for the side to move)"
    )


@dataclass(frozen=True)
class Columns:
    separator: str | None
    header: tuple[str, ...]  # in lower case; empty if there is none
    width: int
    fen: int
    score: int | None
    result: int | None
    mate: int | None
    score_view: View
    result_view: View
    result_view_is_stated: bool
    loss_and_win: tuple[int, int]  # the numbers that stand for them

    @classmethod
    def infer(cls, lines: list[str], first: int, sides: Sides) -> Self:
        """From a table's opening lines, of which `first` is the first with a position in it."""
        sample = [line for line in lines[first:] if PLACEMENT.search(line)]

        def fitness(separator: str | None) -> float:
            """Spaces count for less, as they also stand beside other separators."""
            fits = (line for line in sample[:50] if separator or not _LONE_SEPARATOR.search(line))
            return sum((0, 0, 1, 10)[min(len(split(line, separator)), 3)] for line in fits) * (1 if separator else 0.3)

        separator = max(("|", "\t", ";", ",", None), key=fitness)
        rows = [row for line in sample if len(row := split(line, separator)) >= 2]
        if not rows:
            raise Unusable(first, f"a row needs a FEN, and a score or a result; found {quoted(lines[first])}")
        titles = ((_names(lines[number], separator, rows[0]), number) for number in reversed(range(first)))
        headers = [(names, number) for names, number in titles if _is_header(names, rows, separator)]
        names, line = max(headers, key=lambda found: _count_roles(found[0]), default=([], first))
        return cls.from_rows(separator, names, rows, line, sides)

    @classmethod
    def from_rows(cls, separator: str | None, names: Row, rows: Sequence[Row], line: int, sides: Sides) -> Self:
        """From the names of the columns, which may be none, and some rows. Messages are about `line`."""
        width = len(names) or Counter(map(len, rows)).most_common(1)[0][0]
        roles = header.find_roles(names, line)
        if len(roles) < 3:
            fitting = [[*row, *[""] * (width - len(row))] for row in rows if len(row) == width or names]
            roles = _complete(roles, names, [row[:width] for row in fitting[:500]], line)
        score, result = roles.get("score"), roles.get("result")
        score_view = _view(names, score, "score", sides.scores_for, line)
        result_view = _view(names, result, "result", sides.results_for, line)

        spellings = set() if result is None else {row[result] for row in rows if len(row) > result}
        numbers = {labels.points(text) for text in spellings}
        scale = (0, 1) if 0.5 in numbers else (-1, 1) if -1 in numbers else (0, 2) if 2 in numbers else (0, 1)
        if scale != (0, 1) and not result_view:
            cause = f"results run from {scale[0]} to {scale[1]}, which leaves open whose they are"
            raise Unusable(line, f"{cause}; {how_to_say('result')}")
        lower = tuple(name.strip().lower() for name in names)
        mates = (place for place, name in enumerate(names) if header.is_mate(name) or _tells_mates(name, place, rows))
        mate = next(mates, None)
        views = score_view or "white", result_view or "white", bool(result_view)
        return cls(separator, lower, width, roles["FEN"], score, result, None if score is None else mate, *views, scale)

    @cached_property
    def least_width(self) -> int:
        """How many cells a row needs to hold its FEN and labels."""
        return 1 + max(place for place in (self.fen, self.score, self.result) if place is not None)

    @property
    def lists_variations(self) -> bool:
        """Whether this is Lichess's table of evaluations, where a position has a row for each variation, best first."""
        return self.result is None and "knodes" in self.header

    def read_result(self, text: str) -> int:
        """-1, 0 or 1, for the side that the column speaks of."""
        loss, win = self.loss_and_win
        if (number := labels.points(text)) in (loss, (loss + win) / 2, win):
            return -1 if number == loss else int(number == win)
        if self.result_view == "white" and (result := labels.game_result(text)) is not None:
            return result
        if self.result_view_is_stated and (result := labels.side_result(text)) is not None:
            return result
        known = f"{win}, {(loss + win) / 2:g}, {loss}" + (", 1-0, 1/2-1/2, 0-1" if self.result_view == "white" else "")
        raise ValueError(f"the result {quoted(text.strip())} is none of {known}")

    def is_decoration(self, line: str) -> bool:
        """Whether the line is blank, a comment, a rule or the header again, as where files were joined."""
        if labels.is_filler(line):
            return True
        return tuple(name.strip().lower() for name in split(line, self.separator)) == self.header


def _tells_mates(name: str, place: int, rows: Sequence[Row]) -> bool:
    """Whether the column says of each score that it is `cp` or `mate`, as UCI does."""
    cells = (row[place].strip().lower() for row in rows if len(row) > place)
    return header.is_kind(name) and set(cells) <= {"mate", *labels.CENTIPAWNS}


def _count_roles(names: Row) -> int:
    return sum(any(header.has_role(name, role) for name in names) for role in ("FEN", "score", "result"))


def _names(line: str, separator: str | None, row: Row) -> list[str]:
    """The cells of a line above the rows. A header that was added by hand may have another separator than they do."""
    names = split(line, separator)
    if len(names) != len(row) or not separator:
        for other in ("|", "\t", ";", ",", None):
            found = split(line.lstrip("#/ "), other)
            if len(found) == len(row) and all(len(header.words(name)) <= 3 for name in found):
                fens = [name for name, cell in zip(found, row, strict=True) if PLACEMENT.search(cell)]
                if fens and header.has_role(fens[0], "FEN") and all(map(header.is_known, found)):
                    return found
    return names


def _is_header(names: Row, rows: Sequence[Row], separator: str | None) -> bool:
    """Whether a line above the rows names their columns, rather than being a title."""
    if len(names) < 2:
        return False
    if len(names) == len(rows[0]) and any(map(_names_label_and_side, names)):  # as a title, its side would be lost
        return True
    if _count_roles(names) == 3:
        return sum(any(header.has_role(name, role) for role in ("FEN", "score", "result")) for name in names) >= 3
    if any(labels.points(name) is not None or not name.strip().isprintable() for name in names):  # a damaged row
        return False
    fen = next((place for place, cell in enumerate(rows[0]) if PLACEMENT.search(cell)), 0)
    if not fen < len(names) >= Counter(map(len, rows)).most_common(1)[0][0]:
        return False
    if header.has_role(names[fen], "FEN"):
        return len(header.words(names[fen])) <= 3 and (bool(separator) or len(names) == len(rows[0]))
    return bool(
        separator
        and len(names) == len(rows[0])
        and (_count_roles(names) or any(map(header.is_other, filter(header.words, names))))
    )


def _names_label_and_side(name: str) -> bool:
    is_label = header.has_role(name, "score") or header.has_role(name, "result")
    return is_label and len(header.words(name)) <= 3 and header.view_of(name) not in (None, "white")


def _view(names: Row, place: int | None, label: str, told: Side | None, line: int) -> View | None:
    """The side that the header says a label is for, or else the user."""
    view = header.view_of(names[place]) if names and place is not None else None
    if view == "unclear":
        if not told:
            raise Unusable(line, f"the header leaves open whose the {label}s are; {how_to_say(label)}")
        return told
    return view or told


def _complete(roles: dict[str, int], names: Row, rows: Sequence[Row], line: int) -> dict[str, int]:
    """Add the roles that the header does not name, where the cells leave no doubt."""
    columns = {place: column for place, column in enumerate(zip(*rows, strict=True)) if "".join(column).strip()}
    fen = max(columns, key=lambda place: sum(bool(PLACEMENT.search(text)) for text in columns[place]), default=0)
    roles = {role: place for role, place in roles.items() if place != fen} | {"FEN": fen}
    unnamed = [
        place for place in columns if place not in roles.values() and not (names and header.is_other(names[place]))
    ]
    missing = [role for role in ("score", "result") if role not in roles]
    if len(missing) == 2 and (len(columns) > 3 or not unnamed):
        count = f"there are {len(columns)} columns and no header that names fen, and score or result"
        raise Unusable(line, "the header names no score column and no result column" if names else count)
    if len(unnamed) == 2 == len(missing):
        return roles | _tell_apart(columns, *unnamed)
    if len(columns) > 3:  # among many columns, only a name like "value" is looked into
        unnamed = [place for place in unnamed if header.may_be_label(names[place])]
    if len(unnamed) != 1 or not missing:
        return roles

    cells = [text.strip() for text in columns[unnamed[0]]]
    if "result" in missing and any(map(_is_plain_result, cells)) and _count_results(cells) > 0.8 * len(cells):
        return roles | {"result": unnamed[0]}
    if "score" in missing and any(re.fullmatch(r"[+-]([2-9]|[1-9][0-9]+)", text) for text in cells):
        return roles | {"score": unnamed[0]}
    if missing == ["score"] and header.may_be_label(names[unnamed[0]]):
        return roles | {"score": unnamed[0]}
    numbers = [number for text in cells if (number := labels.points(text)) is not None]
    if len(missing) == 2 or (numbers and ("score" in missing or set(numbers) <= {-1, 0, 0.5, 1, 2})):
        what = " or ".join(missing)
        if names:
            cause = f"the header names no {what} column; if {quoted(names[unnamed[0]].strip())} is one, call it {what}"
            raise Unusable(line, cause + (", and if not, remove it" if len(missing) == 1 else ""))
        raise Unusable(line, "the one label could be a score or a result; add a header, like fen,score or fen,result")
    return roles


def _is_plain_result(text: str) -> bool:
    return bool(_PLAINLY_A_RESULT.fullmatch(text.replace(",", "."))) or labels.game_result(text) is not None


def _count_results(cells: Sequence[str]) -> int:
    return sum(labels.points(text) in (0, 0.5, 1) or labels.game_result(text) is not None for text in cells)


def _tell_apart(columns: dict[int, tuple[str, ...]], score: int, result: int) -> dict[str, int]:
    """The score comes before the result, unless it cannot be one."""
    first, second = columns[score][:50], columns[result][:50]
    swapped = _count_results(first) == len(first) and _count_results(second) <= len(first) / 2 and len(first) > 1
    swapped &= any(labels.points(text) not in (-1, 0, 0.5, 1, 2, None) for text in second)
    if swapped or all(text.strip().startswith("[") for text in first):
        score, result = result, score
    return {"score": score, "result": result}
