"""How an engine that embeds its net prints an evaluation, for `nnue verify`. All of it is data; none is run as code."""

import re
from dataclasses import dataclass
from typing import Literal

from nnue.checks import check_choice, check_whole, shown
from nnue.errors import NnueError

LARGEST = 2**31 - 1


@dataclass(frozen=True)
class EvalScaling:
    """One step by which an engine scales the net's value before it prints it. Both divisions round toward zero.

    value · (base + material / material_divisor + clock · the fifty-move clock in plies) / divisor
    """

    base: int = 0
    divisor: int = 1
    material: tuple[int, ...] = (0, 0, 0, 0, 0)
    """What each pawn, knight, bishop, rook and queen of either side counts."""
    material_divisor: int = 1
    clock: int = 0

    def __post_init__(self) -> None:
        if len(self.material) != 5:
            raise NnueError(f"material takes the values of P, N, B, R and Q, not {shown(self.material)}")
        for value in self.material:
            check_whole("each value of material", value, -LARGEST, LARGEST)
        for name in ("base", "clock"):
            check_whole(name, getattr(self, name), -LARGEST, LARGEST)
        for name in ("divisor", "material_divisor"):
            check_whole(name, getattr(self, name), 1, LARGEST)
        if not (self.base or self.clock or any(self.material)):
            raise NnueError("a step of scaling needs a base, or it would make every value 0")


@dataclass(frozen=True)
class EvalCommand:
    """The command that makes an engine print its evaluation, and how the printed number follows from the net's."""

    command: str = "eval"
    pattern: str = r"^\s*([-+]?\d+)\s*$"
    """A regular expression whose one group is the number. The first line of the answer that it matches counts."""
    point_of_view: Literal["white", "mover"] = "mover"
    multiplier: int = 1
    """The printed number times this is the value: 100 for an engine that prints 35 as 0.35."""
    scaling: tuple[EvalScaling, ...] = ()
    limit: int | None = None
    """After any scaling, the engine clamps the value to ± this."""
    in_check: bool = False
    """The engine evaluates positions in check too. Otherwise they are left out."""

    def __post_init__(self) -> None:
        if not self.command.strip() or not self.command.isprintable():
            raise NnueError(f"the eval command must be one line of text, not {shown(self.command)}")
        try:
            groups = re.compile(self.pattern).groups
        except (re.error, OverflowError, RecursionError) as error:
            raise NnueError(f"the pattern {shown(self.pattern)} is no regular expression: {error}") from None
        if groups != 1:
            raise NnueError(f"the pattern needs one group in parentheses, around the number, and has {groups}")
        check_choice("point_of_view", self.point_of_view, ("mover", "white"))
        check_whole("multiplier", self.multiplier, 1, LARGEST)
        if self.limit is not None:
            check_whole("limit", self.limit, 1, LARGEST)
