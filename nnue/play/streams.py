"""A teacher's batches, in the form of the loader's: of its own games, or of data files."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from data_loader.stream.stream import PositionStream
from nnue.play.lessons import Lessons, Starts
from nnue.play.teacher import Teacher


class RelabelledStream(PositionStream):
    """The files' positions in their usual order, with the teacher's scores. The filters see the files' own."""

    def __init__(self, teacher: Teacher, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._teacher = teacher

    def __next__(self) -> Tensor:
        return self._teacher.relabelled(super().__next__())


class PlayedStream:
    """Endless batches from the teacher's searches. Their order is a function of the teacher, the seed and the slots."""

    def __init__(self, teacher: Teacher, batch_size: int, seed: int, device: torch.device) -> None:
        self._teacher, self._batch_size, self._seed, self._device = teacher, batch_size, seed, device
        self.while_waiting: Callable[[], None] = lambda: None
        """Called again and again while a pool is made. If it raises, the stream keeps its place."""
        self.notices: list[str] = []
        lessons = Lessons(teacher, seed)
        self._lessons: Lessons | None = lessons
        self._slots, self._order = lessons.slots, f"{teacher.checksum()} {seed} {lessons.shape}"
        self._number, self._starts, self._offset = 0, lessons.first_starts(), 0
        self._made: tuple[Tensor, Starts] | None = None  # that pool, and the starts of the next

    def describe_filtering(self) -> str:
        return f"the teacher plays {self._slots:,} games at once; the filters and lambda do not apply to its positions"

    def changes_since(self, state: dict[str, Any]) -> list[str]:
        """There are no files that could have changed."""
        return []

    def __next__(self) -> Tensor:
        number, starts, offset = self._number, self._starts, self._offset
        pool, following = self._made or self._make(number, starts)
        parts = [pool[offset : offset + self._batch_size]]
        offset, missing = offset + len(parts[0]), self._batch_size - len(parts[0])
        while missing:
            number, starts = number + 1, following
            pool, following = self._make(number, starts)
            parts.append(pool[:missing])
            offset, missing = len(parts[-1]), missing - len(parts[-1])
        self._number, self._starts, self._offset, self._made = number, starts, offset, (pool, following)
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _make(self, number: int, starts: Starts) -> tuple[Tensor, Starts]:
        self._lessons = self._lessons or Lessons(self._teacher, self._seed)
        pool, following = self._lessons.pool(number, starts, self.while_waiting)
        return pool.to(self._device), following

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch served."""
        starts = {name: tensor.cpu() for name, tensor in self._starts._asdict().items()}
        return {"order": self._order, "pool": self._number, "starts": starts, "offset": self._offset}

    def matches(self, state: dict[str, Any]) -> bool:
        return state.get("order") == self._order

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Carry on from a `state` that matches, at any batch size."""
        self._number, self._starts, self._offset = state["pool"], Starts(**state["starts"]), state["offset"]
        self._made = None

    def close(self) -> None:
        """Free the games and the pool. The stream keeps its place, and starts again if asked for a batch."""
        if self._lessons:
            self._lessons.close()
        self._lessons = self._made = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
