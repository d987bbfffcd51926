"""Reading the other nets of a run before it starts, and refusing what the built-in search cannot play."""

from pathlib import Path

from nnue.architecture.description import Architecture
from nnue.config.resolve import Notice
from nnue.config.settings import Settings
from nnue.errors import NnueError, renaming_flag
from nnue.formats.files import read_net
from nnue.model.network import Network
from nnue.quantised.net import Net
from nnue.training.own_code import OwnCode

Players = dict[tuple[Path, str | None], Net]
"""Nets by their file and the architecture that was given for it."""


def read_players(settings: list[Settings], network: Network, code: OwnCode, notice: Notice) -> Players:
    """Returns the opponents and teachers of these stages, in which `network` is trained."""
    players: Players = {}
    for each in settings:
        if path := each.opponent.opponent:
            if own := network.own_part or _own_inputs(network.architecture):
                raise NnueError(f"--opponent cannot play a net with your own {own}, which the search does not run")
            _add(players, path, each.opponent.opponent_arch, "--opponent-arch", notice)
        if path := each.teacher.teacher:
            if code.keep and not each.stage.data:
                raise NnueError("keep filters the positions of data files, and a teacher's own games have no filters")
            _add(players, path, each.teacher.teacher_arch, "--teacher-arch", notice)
    return players


def _add(players: Players, path: Path, arch: str | None, arch_flag: str, notice: Notice) -> None:
    """The reader's messages ask for --arch, which in a run describes the net that is trained."""
    if (path, arch) in players:
        return
    with renaming_flag("--arch", arch_flag):
        net = players[path, arch] = read_net(path, arch)
    if own := _own_inputs(net.architecture):
        raise NnueError(f"{path}: it needs your own {own}, which the search does not run")
    for note in net.notes:
        notice(f"{path}: {note.replace('--arch', arch_flag)}")


def _own_inputs(architecture: Architecture) -> str | None:
    has_own = any(features.function_tag is not None for features in architecture.features)
    return "function for its inputs" if has_own else None
