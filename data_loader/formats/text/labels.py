"""Numbers and results as people spell them in text files. A `ValueError` says what is wrong with a cell."""

import re
from decimal import Decimal
from functools import lru_cache

from data_loader.errors import quoted

CENTIPAWNS = ("cp", "centipawn", "centipawns")

_DASHES = str.maketrans("\u2212\u2013\u2014", "---")
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,9})(?:[.,]00?)?")  # 1.000 may be a thousand, so it stays out
_EXPONENT = re.compile(r"[+-]?[0-9](\.[0-9]{1,20})?[eE]\+?0?[0-9]")
_MATE = re.compile(r"\s*+[+-]?(#|m|mate(\sin)?)\s?[+\u2212-]?[0-9]++\s*+", re.IGNORECASE)
_YES = {"true", "t", "yes", "y", "mate"}
_NO = {"", "false", "f", "no", "n", "none", "null", "nan", "na", "n/a", "#n/a", "<na>", "\\n", "-", *CENTIPAWNS}
_ROW_AFTER_HASH = re.compile(r"\s*+#([+-]?[0-9]++|N/A|[A-Z/0]++[!?]) *+[|,;\t].*?(/[pnbrqkPNBRQK1-8]{1,8}+){4}")
_DRAWS = ("1/2-1/2", "½-½", "0.5-0.5", "1/2", "½", "draw", "drawn", "d", "=")
_GAME_RESULTS = {"1-0": 1, "white": 1, "0-1": -1, "black": -1} | dict.fromkeys(_DRAWS, 0)
_SIDE_RESULTS = {"win": 1, "w": 1, "loss": -1, "l": -1} | dict.fromkeys(_DRAWS, 0)


def is_comment(line: str) -> bool:
    """A row is none if its first cell is a mate or a number like #3, or a spreadsheet's error like #N/A."""
    return line.lstrip().startswith(("#", "//")) and not _ROW_AFTER_HASH.match(line)


def is_filler(line: str) -> bool:
    """Whether the line is blank, a comment, a rule or a Markdown fence."""
    return is_comment(line) or bool(re.fullmatch(r'[\s|,;:="+-]*+|\s*+```.*', line))


def whole_number(text: str, what: str, low: int, high: int) -> int:
    try:
        value = int(text)
    except ValueError:
        if (
            _EXPONENT.fullmatch(text.strip())
            and (exact := Decimal(text)) % 1 == 0
            and int(exact.as_tuple().exponent) <= 0
        ):
            return whole_number(str(int(exact)), what, low, high)  # 1.23E+03 may have lost a digit, so it stays out
        if not (match := _WHOLE_NUMBER.fullmatch(text.strip().translate(_DASHES))):
            raise ValueError(f"the {what} {quoted(text.strip())} is not a plain whole number") from None
        value = int(match[1])
    if not low <= value <= high:
        raise ValueError(f"the {what} {quoted(text.strip())} is outside {low} to {high}")
    return value


def score(text: str) -> int:
    return whole_number(text, "score", -32768, 32767)


def is_mate(text: str) -> bool:
    """Whether a score is like #3, #-3, -M3 or mate 3."""
    return bool(_MATE.fullmatch(text))


def says_mate(text: str, column: str) -> bool:
    """Whether a cell in a column of mates marks one, by a word or by a distance."""
    if (word := text.strip().lower()) in _YES or word in _NO or is_mate(text):
        return word not in _NO
    if (distance := points(text)) is None:
        raise ValueError(f"{quoted(text.strip())} in the column {column} says neither mate nor no mate")
    return distance != 0


def _plainly(text: str) -> str:
    return "".join(text.translate(_DASHES).split()).strip("[]\"'").lower().replace(",", ".").replace(":", "-")


def game_result(text: str) -> int | None:
    """White's result, if `text` is like 1-0 and so says who won."""
    return _GAME_RESULTS.get(_plainly(text))


def side_result(text: str) -> int | None:
    """The result, if `text` is like "win" and so leaves open whose it is."""
    return _SIDE_RESULTS.get(_plainly(text))


def points(text: str) -> float | None:
    """The number in a result cell, if that is what it holds."""
    text = _plainly(text)
    return float(text) if re.fullmatch(r"[+-]?([0-9]++\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", text) else None


@lru_cache(100)
def movers_result(text: str) -> tuple[int, bool]:
    """A result where -1, 0 and 1 are the side to move's; and whether this one is like 1-0, and so White's."""
    if (number := points(text)) in (-1, 0, 1):
        return int(number or 0), False
    for spelling in (side_result, game_result):
        if (result := spelling(text)) is not None:
            return result, spelling is game_result
    raise ValueError(f"the result {quoted(text.strip())} is none of 1, 0, -1")
