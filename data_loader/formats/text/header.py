"""What the name of a table's column says about it."""

import re
from collections.abc import Sequence
from typing import Literal

from data_loader.errors import quoted
from data_loader.formats.base import Unusable

View = Literal["white", "black", "mover"]

_ROLES = {
    "FEN": {"fen", "fens", "epd", "position"},
    "score": {"score", "scores", "eval", "evaluation", "cp", "centipawns"},
    "result": {"result", "results", "wdl", "outcome", "winner"},
}
_RARE_NAMES = {"board": "FEN", "evals": "score", "evaluations": "score", "centipawn": "score", "ce": "score"}
_KINDS = {"type", "kind", "unit"}
_MEASURES = {"ply", "plies", "depth", "seldepth", "nodes", "knodes", "time", "id", "index", "count", "number", *_KINDS}
_OTHER_LABELS = {"value", "target", "label", "points"}  # either a score or a result; the cells must tell
_OTHER_WORDS = _MEASURES.union(
    {"move", "moves", "bestmove", "line", "pv", "mate", "checkmate", "check", "capture", "quiet", "elo", "rating"},
    {"clock", "halfmove", "fullmove", "rule", "turn", "side", "stm", "color", "colour", "phase", "material", "pieces"},
    {"weight", "bucket", "hash", "key", "idx", "num", "unnamed", "date", "comment", "note", "source", "length"},
)


def words(name: str) -> list[str]:
    name = re.sub(r"(?i)^(stm|white|black)(?=[a-z])|(?<=[a-z])(stm|white|black)$", r" \g<0> ", name.strip())
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def has_role(name: str, role: str) -> bool:
    """Whether the name is one for the FEN, the score or the result. `eval_depth` is not, but `eval_depth_20` is."""
    found = words(name)
    return bool(_ROLES[role].intersection(found)) and (found[-1] not in _MEASURES or name.strip('" \r')[-1].isdigit())


def is_mate(name: str) -> bool:
    return "".join(words(name)) in ("mate", "ismate", "matein", "matescore", "scoremate", "evalmate")


def is_kind(name: str) -> bool:
    return bool(_KINDS.intersection(words(name)[-1:]))


def is_known(name: str) -> bool:
    return any(has_role(name, role) for role in _ROLES) or is_other(name) or may_be_label(name)


def is_other(name: str) -> bool:
    """Whether the name is known to be that of neither a score nor a result."""
    found = words(name)
    return not found or (bool(_OTHER_WORDS.intersection(found)) and not _OTHER_LABELS.intersection(found))


def may_be_label(name: str) -> bool:
    return bool(_OTHER_LABELS.intersection(words(name)))


def is_needed(name: str) -> bool:
    """Whether a table would be read differently without this column."""
    is_label = any(has_role(name, role) for role in _ROLES) or name.lower() in _RARE_NAMES
    return is_label or is_mate(name) or is_kind(name) or may_be_label(name) or name.lower() == "knodes"


def find_roles(names: Sequence[str], line: int) -> dict[str, int]:
    """The place of each role that the names give. Names that are unclear raise `Unusable`."""
    places = {role: [place for place, name in enumerate(names) if has_role(name, role)] for role in _ROLES}
    roles = {}
    for role, found in places.items():
        found = [place for place in found if names[place].strip().lower() == role.lower()] or found
        found = [place for place in found if not is_mate(names[place])]
        found = found or [place for place, name in enumerate(names) if _RARE_NAMES.get(name.strip().lower()) == role]
        if len(found) > 1:
            rivals = " and ".join(quoted(names[place].strip()) for place in found[:3])
            raise Unusable(line, f"the columns {rivals} could each be the {role}; call just one of them {role}")
        if found:
            roles[role] = found[0]
    if "score" in roles and roles["score"] == roles.get("result"):
        name = quoted(names[roles["score"]].strip())
        raise Unusable(line, f"the column {name} could be the score or the result; leave one of the two in its name")
    return roles


def view_of(name: str) -> View | Literal["unclear"] | None:
    """The side that a label's name says it is for."""
    found = words(name)
    if re.search(r"\b(n|non|not) ?s?tm\b", " ".join(found)):  # the side that is not to move
        return "unclear"
    if re.search("mover|to ?move|to ?play", " ".join(found)) or {"stm", "us"}.intersection(found):
        return "mover"
    for side in ("white", "black"):
        if side in "".join(found):
            return side
    if "relative" in "".join(found) or {"rel", "player", "active", "current", "own", "our", "turn"}.intersection(found):
        return "mover"
    return "unclear" if {"pov", "perspective", "view", "side", "opponent"}.intersection(found) else None
