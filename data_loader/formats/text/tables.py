"""Tables of a FEN, and a score, a result or both. They are White's unless the header or the user says otherwise."""

import re
from contextlib import suppress
from typing import Self

import numpy as np

from data_loader.errors import quoted
from data_loader.formats.base import Fault, search_ahead
from data_loader.formats.text.columns import Columns, split
from data_loader.formats.text.rows import RowFormat, opening_lines
from data_loader.formats.text.scanner import Text, spelling
from data_loader.io.content import Content
from data_loader.io.text import as_text
from data_loader.position.record import Records
from data_loader.position.sides import UNSTATED, Sides

_LABELS_ALONE = re.compile(r"[0-9]\s*[|,;\t]\s*(0\.5|[01]\.0|1-0|0-1|1/2-1/2)\s*$")
_NO_RESULT = 2
_NO_MATE = [int.from_bytes(word, "little") for word in (b"", b"0", b"false", b"False", b"cp")]


class Csv(RowFormat):
    name = "csv"

    @classmethod
    def recognise(cls, head: bytes, sides: Sides = UNSTATED) -> Self | None:
        if not (opening := opening_lines(head)):
            return None
        lines, first = opening
        columns = Columns.infer(lines, first, sides)
        if not cls.accepts(columns):
            return None
        # Titles end at the header, or at a row that has lost its FEN: that one is to be reported, not passed over.
        names = (tuple(name.strip().lower() for name in split(line, columns.separator)) for line in lines[:first])
        ends = (
            number
            for number, row in enumerate(names)
            if (row and row == columns.header) or _LABELS_ALONE.search(lines[number][-100:])
        )
        return cls(columns, head, next(ends, first)).surveyed(head, first)

    @staticmethod
    def accepts(columns: Columns) -> bool:
        return True

    def cells(self, line: str) -> list[str]:
        columns = self.columns
        row = split(line, columns.separator)
        if not columns.least_width <= len(row) <= columns.width:
            is_mate = columns.mate is not None and max(columns.mate, columns.fen) < len(row) < columns.width
            if not is_mate:  # whose empty score may end the row
                raise ValueError(f"expected {columns.width} columns, found {len(row)} in {quoted(line.strip())}")
        return row + [""] * (columns.width - len(row))

    def is_decoration(self, line: str) -> bool:
        return self.columns.is_decoration(line)

    def find_start(self, content: Content, offset: int) -> int | None:
        def next_position(data: bytes) -> int | None:
            text = Text(data)
            firsts = np.flatnonzero(~self._repeats(text))[2:]  # line 0 may be part of one, and so differ from line 1
            return int(text.starts[firsts[0]]) if len(firsts) else None

        if self.columns.lists_variations:
            return search_ahead(content, offset, self.reach, next_position)
        return super().find_start(content, offset)

    def _repeats(self, text: Text) -> np.ndarray:
        """Which lines have the same FEN as the line before."""
        starts, ends, _ = text.cells(self.columns.separator, self.columns.width)
        fens = text.fens(starts[self.columns.fen], ends[self.columns.fen])[0]
        same = (fens[1:] == fens[:-1]) & fens["types"][1:].any(1)
        return np.concatenate([[False], same])[: len(fens)]

    def decode(self, data: bytes) -> tuple[Records, list[Fault]]:
        """The scanner reads the usual lines, and `read_lines` the others."""
        if self.columns.lists_variations and not data.endswith(b"\n"):
            data += b"\n"
        text = Text(data)
        records, is_read = self._scan(text)
        is_wanted = ~self._repeats(text) if self.columns.lists_variations else np.ones(len(records), bool)
        others = np.flatnonzero(is_wanted & ~is_read)
        spans = list(zip(others.tolist(), text.starts[others].tolist(), text.breaks[others].tolist(), strict=True))
        if text.rest < len(data):
            spans.append((len(records), text.rest, len(data)))
        elif not spans and is_wanted.all():
            return records, []
        numbers, found, faults = self.read_lines(
            ((n, as_text(data[start:end])) for n, start, end in spans), len(records)
        )
        is_read &= is_wanted
        return np.insert(records[is_read], np.flatnonzero(is_read).searchsorted(numbers), found), faults

    def _scan(self, text: Text) -> tuple[Records, np.ndarray]:
        """A record for each whole line, and which of them are read."""
        columns = self.columns
        starts, ends, is_read = text.cells(columns.separator, columns.width)
        records, is_sound = text.fens(starts[columns.fen], ends[columns.fen])
        is_read &= is_sound
        scores = results = np.zeros(len(records), int)
        if columns.score is not None:
            scores, is_number = text.numbers(starts[columns.score], ends[columns.score], -32768, 32767)
            is_read &= is_number
        if columns.mate is not None:
            words = text.words(starts[columns.mate], ends[columns.mate])
            is_read &= np.isin(words, _NO_MATE)
        if columns.result is not None:
            is_read &= ends[columns.result] - starts[columns.result] <= 8
            words, places = np.unique(text.words(starts[columns.result], ends[columns.result]) * is_read, False, True)
            results = np.array([self._result_of(word) for word in words.tolist()], int)[places]
            is_read &= results != _NO_RESULT
        self.set_labels(records, scores, results)
        return records, is_read

    def _result_of(self, word: int) -> int:
        with suppress(ValueError):
            return self.read_result(spelling(word))
        return _NO_RESULT
