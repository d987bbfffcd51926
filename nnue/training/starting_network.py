"""The network that training starts from: a new one, that of another file, or that of a checkpoint."""

import dataclasses
from contextlib import suppress
from pathlib import Path

from nnue.architecture.description import Architecture
from nnue.architecture.settings import ArchitectureSettings
from nnue.architecture.stack_table import shares_stacks, with_stack_table
from nnue.architecture.storage import from_plain
from nnue.architecture.tensors import own_part
from nnue.config.resolve import Notice
from nnue.config.settings import RunSettings, Settings
from nnue.errors import NnueError, naming
from nnue.formats.checkpoint import State
from nnue.formats.files import read_stored
from nnue.formats.recognise import chosen
from nnue.model.network import Network
from nnue.quantised.net import FloatNet, Net
from nnue.quantised.overflow import widened, without_limits
from nnue.training.grow import grown
from nnue.training.own_code import OwnCode


def starting_network(settings: Settings, given: Architecture | None, code: OwnCode, notice: Notice) -> Network:
    """Returns a network with seeded weights, or with those of `init`. `given` replaces the architecture's settings."""
    run, named = settings.run, settings.architecture
    if named.ls_remap_data:
        notice(f"counting the keys in {named.ls_remap_data} for the stack table")
    if not run.init:
        architecture = given or named.build()
        if not (given or named.arch) and architecture.stockfish and _sounds_like_bullet(settings):
            notice(f"with no --arch this trains Stockfish's net, {architecture.name}; --arch screlu may be meant")
        return Network(architecture, head=code.head, tail=code.tail, seed=run.weights_seed)
    stored = _read_into(run.init, given or named, run, notice)
    with naming(run.init):
        network, weights = Network(widened(stored), head=code.head, tail=code.tail), stored.weights()
    if (part := own_part(weights)) and part != network.own_part and code.head is None:
        raise NnueError(f"{run.init} has a {part} of its own; pass the same module from Python as `{part}`")
    network.load_weights(weights)
    return network


def _read_into(path: Path, choice: Architecture | ArchitectureSettings, run: RunSettings, notice: Notice) -> FloatNet:
    """Returns the file's net in the chosen architecture, grown if the file holds a smaller one."""
    try:
        net, architecture = read_stored(path, choice), None
    except NnueError:
        if not (smaller := _read_smaller(path, choice)):
            raise
        net, architecture = smaller, _named_beside(smaller.architecture, choice)
    for note in net.notes:
        notice(f"{path}: {note}")
    if not architecture:
        if run.init_seed is not None:
            notice(f"--init-seed has no effect, as all the weights come from {path}")
        return net.as_floats()
    with naming(f"{path}: {net.architecture.name} cannot grow into {architecture.name} with the same evaluations"):
        larger = grown(net.as_floats(), architecture, run.weights_seed)
    notice(f"{path}: {net.architecture.name} grows into {architecture.name}, with the same evaluations")
    return larger


def _read_smaller(path: Path, choice: Architecture | ArchitectureSettings) -> Net | FloatNet | None:
    """Returns the net of a file that the choice does not describe. What the file leaves open is as in the choice."""
    try:
        net = read_stored(path)
    except NnueError:
        with suppress(NnueError):  # a file without a header may differ from the flags in its width alone
            return None if isinstance(choice, Architecture) else read_stored(path, dataclasses.replace(choice, l1=None))
        return None
    if net.notes:
        found = net.architecture
        with suppress(NnueError):
            wanted = _named_beside(found, choice)
            pairs = zip(wanted.layers, found.layers, strict=False)
            layers = tuple(dataclasses.replace(layer, outputs=own.outputs) for layer, own in pairs)
            sizes = {name: getattr(found, name) for name in ("name", "width", "features", "buckets")}
            likelier = dataclasses.replace(wanted, layers=layers, **sizes)
            return net if likelier == found else read_stored(path, likelier)
    return net


def _named_beside(found: Architecture, choice: Architecture | ArchitectureSettings) -> Architecture:
    """Flags that name neither an architecture nor a width keep the file's width. It also keeps its stack table."""
    if isinstance(choice, ArchitectureSettings) and not (choice.arch or choice.l1):
        choice = dataclasses.replace(choice, l1=found.width)
    named = chosen(choice, lambda: found)
    keeps_table = found.stack_table and named.stack_table and not shares_stacks(named)
    return with_stack_table(named, found.stack_table) if keeps_table else named


def resumed_network(state: State, wanted: Architecture | None, code: OwnCode) -> Network:
    architecture = from_plain(state["architecture"])
    if wanted:
        check_same_architecture(architecture, wanted)
        architecture = architecture.with_functions_of(wanted)
    network = Network(architecture, head=code.head, tail=code.tail)
    network.load_weights(state["weights"])
    return network


def check_same_architecture(stored: Architecture, wanted: Architecture) -> None:
    if without_limits(wanted) != without_limits(stored):  # --init may have widened them
        tags = {features.name: features.function_tag for features in stored.features}
        changed = [one.name for one in wanted.features if tags.get(one.name) not in (None, one.function_tag)]
        cause = f"; the function of {changed[0]} gives other answers than it did" if changed else ""
        raise NnueError(f"the run trains {stored.name}, and a resume cannot change the architecture{cause}")


def check_given_once(architecture: Architecture | None, settings: Settings) -> None:
    if architecture and settings.architecture.given():
        raise NnueError("the architecture is given twice: as an Architecture, and by settings such as arch or l1")


def _sounds_like_bullet(settings: Settings) -> bool:
    """Whether the settings vary only what bullet's users would, or use bullet's words."""
    sizes = settings.architecture.given().keys()
    return sizes == {"l1"} or settings.lambda_.wdl is not None or settings.loss.loss == "sigmoid"
