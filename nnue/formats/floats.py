"""Files of float weights: safetensors, and training checkpoints."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from nnue.architecture.description import Architecture
from nnue.architecture.stack_table import with_stack_table
from nnue.architecture.storage import from_plain, to_plain
from nnue.architecture.tensors import OWN_KEYS
from nnue.errors import NnueError
from nnue.formats import nnue_pytorch
from nnue.formats.archive import Archive, StoredTensor
from nnue.formats.checkpoint import check_format, stored_state
from nnue.formats.recognise import Choice, check_stack_table, chosen, settled
from nnue.quantised.net import FloatNet
from nnue.typecheck import checked

FORMAT = 1


def write_safetensors(net: FloatNet) -> bytes:
    """Return the file: the tensors with factorisers merged, and the architecture as JSON in the metadata `nnue`."""
    tensors = {name: np.require(values, requirements="C") for name, values in (net.merged() | net.head).items()}
    for name, values in tensors.items():
        if not np.isfinite(values).all():
            raise NnueError(f"tensor {name} holds NaN or infinity")
    about = {"format": FORMAT, "description": net.description, "architecture": to_plain(net.architecture)}
    return safetensors.numpy.save(tensors, {"nnue": json.dumps(about)})


def read_safetensors(path: Path, choice: Choice) -> FloatNet:
    try:
        with safetensors.safe_open(path, framework="np") as file:
            metadata = file.metadata() or {}
            if "nnue" not in metadata:
                raise NnueError("it is a safetensors file, but its metadata describes no nnue-lightning net")
            about, names = json.loads(metadata["nnue"]), file.keys()
            arrays = {name if name.startswith(OWN_KEYS) else f"{name}.weight": file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, RecursionError, TypeError, ValueError) as error:
        raise NnueError(f"it starts like a safetensors file, but is cut off, too long or damaged ({error})") from None
    check_format(about, FORMAT)
    architecture = from_plain(about.get("architecture"))
    description = checked("its description", about.get("description", ""), str)
    return _as_chosen(FloatNet(architecture, arrays, description), choice)


def read_checkpoint(path: Path, choice: Choice) -> FloatNet:
    with path.open("rb") as file:
        archive = Archive(file)
        if (about := stored_state(archive)) is None:
            return _as_chosen(nnue_pytorch.read(archive), choice)
        architecture, weights = from_plain(about.get("architecture")), about.get("weights")
        if not isinstance(weights, dict) or not all(isinstance(value, StoredTensor) for value in weights.values()):
            raise NnueError("it is a checkpoint without weights")
        arrays = {str(key): array for key, array in archive.load(weights).items()}
    return _as_chosen(FloatNet(architecture, arrays, str(about.get("description", ""))), choice)


def architecture_of_checkpoint(path: Path) -> Architecture:
    """Return the architecture of one of our checkpoints, without reading its weights."""
    with path.open("rb") as file:
        if (about := stored_state(Archive(file))) is None:
            raise NnueError("it is not a checkpoint of this trainer")
    return from_plain(about.get("architecture"))


def _as_chosen(net: FloatNet, choice: Choice) -> FloatNet:
    """Return the net in the user's architecture, which may have other number types, scales, limits and file layout."""
    architecture = chosen(choice, lambda: net.architecture)
    check_stack_table(choice, architecture, table := net.architecture.stack_table)
    if table and architecture.stack_table:
        architecture = with_stack_table(architecture, table)
    notes = () if settled(choice) else net.notes
    if architecture == net.architecture:
        return replace(net, architecture=net.architecture.with_functions_of(architecture), notes=notes)
    if _wiring(architecture) != _wiring(net.architecture):
        raise NnueError(f"it holds {net.architecture.name}, whose weights do not fit {architecture.name}")
    own, specs = net.architecture.tensors, architecture.tensors
    shared = [name for name, spec in specs.items() if np.array_equal(spec.factor_rows, own[name].factor_rows)]  # type: ignore[arg-type]
    arrays = keeping_factorisers(net, shared)
    if architecture.layers[0].float_bias or net.architecture.layers[0].float_bias:
        ratio = unit_activation(net.architecture) / unit_activation(architecture)
        arrays |= {key: values * ratio for key, values in arrays.items() if key.startswith("dense1_weight")}
    return FloatNet(architecture, arrays | net.head, net.description, notes)


def keeping_factorisers(net: FloatNet, names: Collection[str]) -> dict[str, np.ndarray]:
    """Return the net's arrays with every factoriser merged, but for those of the named tensors."""
    arrays: dict[str, np.ndarray] = {}
    for name, merged in net.merged().items():
        own = {key: net.arrays[key] for key in (f"{name}.weight", f"{name}.factor") if key in net.arrays}
        arrays |= own if name in names or len(own) == 1 else {f"{name}.weight": merged}
    return arrays


def unit_activation(architecture: Architecture) -> float:
    """Return the float that the first layer reads from accumulators of 1.0.

    That is (255/256)² for the usual head of integers, which takes an accumulator of 256 for 1.0.
    """
    power = 1 if architecture.activation == "crelu" else 2
    return architecture.scale**power / 2**architecture.shift / architecture.activation_scale


def _wiring(architecture: Architecture) -> object:
    return (
        {name: spec.shape for name, spec in architecture.tensors.items()},
        [(one.table.tobytes(), one.flips.tobytes(), one.phases.tobytes()) for one in architecture.features],
        [one.function_tag for one in architecture.features],
        [architecture.activation, *((layer.activation_names, layer.skip) for layer in architecture.layers)],
        (architecture.skip, architecture.concatenate, architecture.buckets),
    )
