"""What the formats with a position on each line share: named cells, either of which may be missing, and their sides."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from data_loader.formats.base import HEAD_BYTES, LINE_TOO_LONG, MAX_LINE_BYTES, Fault, TextFormat, Unusable
from data_loader.formats.text import labels
from data_loader.formats.text.columns import PLACEMENT, Columns, how_to_say
from data_loader.formats.text.header import View
from data_loader.io.text import as_text
from data_loader.position.labels import remove_result, remove_score
from data_loader.position.notation import parse_fens
from data_loader.position.record import Records


def opening_lines(head: bytes) -> tuple[list[str], int] | None:
    """The whole lines of a file's head and the number of the first with a position in it, if there is one."""
    if len(head) == HEAD_BYTES:
        head = head[: head.rfind(b"\n") + 1] or head
    lines = as_text(head).split("\n")
    rows = (number for number, line in enumerate(lines) if not labels.is_comment(line))
    first = next((number for number in rows if PLACEMENT.search(lines[number])), None)
    if first is None:
        return None
    if len(lines[first]) > MAX_LINE_BYTES:
        raise Unusable(first, LINE_TOO_LONG)
    return lines, first


class RowFormat(TextFormat):
    has_moves = False
    separation = re.compile(rb"\n")
    why_empty = "no row has a score other than mate"

    def __init__(self, columns: Columns, head: bytes, titles: int) -> None:
        """`titles` is the number of lines before the first to decode."""
        self.columns, self.start = columns, len(head) - len(head.split(b"\n", titles)[-1])
        self._results: dict[str, int] = {}  # by spelling, of which a file has few
        self._usual_results: dict[str, int] = {}

    @abstractmethod
    def cells(self, line: str) -> Sequence[str]:
        """A line's cells, in the places that `columns` gives. A `ValueError` says what is wrong with it."""

    def surveyed(self, head: bytes, first: int) -> Self:
        """Learn what the first rows show, and refuse labels that are plainly the other side's."""
        records, _ = self.decode(head[self.start : head.rfind(b"\n") + 1] or head[self.start :])
        self._usual_results = {text.strip(): result for text, result in self._results.items()}
        self.starts_empty = not len(records)
        for label in ("score", "result"):
            if _is_inverted_for_black(records, label):
                cause = f"with Black to move, the {label}s favour the side that is behind in material"
                raise Unusable(first, f"{cause}; to say whose they are, {how_to_say(label)}")
        return self.judged_by(records)

    def decode(self, data: bytes) -> tuple[Records, list[Fault]]:
        lines = as_text(data).split("\n")
        return self.read_lines(enumerate(lines), len(lines) - 1)[1:]

    def read_lines(self, lines: Iterable[tuple[int, str]], unended: int) -> tuple[np.ndarray, Records, list[Fault]]:
        """The numbers of the lines that give records, those records, and the faults. Line `unended` has no line end."""
        rows, faults = [], []

        def lose(number: int, line: str, cause: str) -> None:
            if len(line) > MAX_LINE_BYTES or not self.is_decoration(line):
                faults.append(Fault(number, len(line) + 1, cause))

        for number, line in lines:
            try:
                if line and (row := self._read_row(line, number == unended)):
                    rows.append((number, line, *row))
            except ValueError as error:
                lose(number, line, str(error))

        records, problems = parse_fens([row[2] for row in rows])
        numbers, scores, results = (np.array([row[place] for row in rows], int) for place in (0, 3, 4))
        self.set_labels(records, scores, results)
        for index, cause in problems.items():
            lose(*rows[index][:2], cause)
        if problems:
            numbers, records = np.delete(numbers, list(problems)), np.delete(records, list(problems))
        return numbers, records, faults

    def is_decoration(self, line: str) -> bool:
        return labels.is_filler(line)

    def set_labels(self, records: Records, scores: np.ndarray, results: np.ndarray) -> None:
        """Give the records their labels, which are as the columns hold them."""
        white = 1 - 2 * records["turn"].astype(np.int32)
        to_mover: dict[View, np.ndarray | int] = {"white": white, "black": -white, "mover": 1}
        records["score"] = np.minimum(scores * to_mover[self.columns.score_view], 32767)
        records["result"] = results * to_mover[self.columns.result_view]
        if self.columns.score is None:
            remove_score(records)
        if self.columns.result is None:
            remove_result(records)

    def read_result(self, text: str) -> int:
        if (result := self._results.get(text)) is None:
            result = self.columns.read_result(text)
            if len(self._results) < 100:
                self._results[text] = result
        return result

    def _read_row(self, line: str, is_unended: bool) -> tuple[str, int, int] | None:
        """The FEN, score and result, or None if the score is mate."""
        if len(line) > MAX_LINE_BYTES:
            raise ValueError(LINE_TOO_LONG)
        columns, row, result = self.columns, self.cells(line), 0
        if columns.result is not None:
            result = self.read_result(text := row[columns.result])
            if is_unended and (text := text.strip()) not in self._usual_results:
                for usual, meaning in self._usual_results.items():
                    if usual.startswith(text) and meaning != result:
                        raise ValueError(f"the last line has no end, and its result {text!r} may be {usual!r} cut off")
        if columns.score is None:
            return row[columns.fen], 0, result
        return (
            None
            if self._is_mate(row, row[columns.score])
            else (row[columns.fen], labels.score(row[columns.score]), result)
        )

    def _is_mate(self, row: Sequence[str], score: str) -> bool:
        """Beside a result, a large score is kept whatever a column of mates says, as it is in games."""
        place = self.columns.mate
        if place is None:
            return labels.is_mate(score)
        mate, name = row[place].strip(), self.columns.header[place]
        if self.columns.result is not None and abs(labels.points(score) or 0) >= 1000:
            return False
        is_mated = mate == "0" and not score.strip() and name == "mate"
        return labels.is_mate(score) or is_mated or labels.says_mate(mate, name)


def _is_inverted_for_black(records: Records, label: str) -> bool:
    """Whether the label follows the material with White to move but opposes it with Black, so is the other side's."""
    low, middle, high = records["types"].T
    mover = np.where(records["turn"], records["black"], ~records["black"])
    pieces = ((low & ~middle & ~high, 1), (middle & ~high, 3), (high & ~low & ~middle, 5), (high & low, 9))
    count = np.bitwise_count
    lead = sum(worth * (count(kind & mover).astype(int) - count(kind & ~mover)) for kind, worth in pieces)
    telling = (np.abs(lead) >= 2) & (np.abs(records[label]) >= (100 if label == "score" else 1))
    agrees = np.sign(lead) == np.sign(records[label])
    white, black = (agrees[telling & (records["turn"] == turn)] for turn in (0, 1))
    return bool(min(len(white), len(black)) >= 20 and white.mean() > 0.75 and black.mean() < 0.25)
