"""Float weights: quantising them, our checkpoints and nnue-pytorch's."""

import argparse
import collections
import os
import tracemalloc

import numpy as np
import pytest
import torch

from nnue.architecture.settings import ArchitectureSettings as Flags
from nnue.architecture.storage import to_plain
from nnue.errors import NnueError
from nnue.formats.checkpoint import check_storable
from nnue.formats.files import read_net, read_stored, write_net
from nnue.quantised.net import FloatNet, Net
from nnue.quantised.overflow import widened

SMALL = Flags(arch="sf17", l1=16).build()


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape))) * 0.8 - 0.4


def weights_of(architecture):
    weights = {}
    for name, spec in architecture.tensors.items():
        weights[f"{name}.weight"] = noise(*spec.shape)
        if spec.factor_rows is not None:
            weights[f"{name}.factor"] = noise(int(spec.factor_rows.max()) + 1, *spec.shape[1:])
    return weights


def checkpoint(path, **changes):
    about = {"format": 1, "architecture": to_plain(SMALL), "weights": weights_of(SMALL), "description": "mine"}
    torch.save({"nnue": about | changes, "optimizer": [torch.ones(3)]}, path)
    return path


def test_factorisers_are_added_before_the_one_rounding():
    weights = weights_of(SMALL)
    net = Net.from_weights(SMALL, weights)
    pawn_on_a2 = weights["features0_weight.weight"][21832] + weights["features0_weight.factor"][8]
    assert net.tensors["features0_weight"][21832].tolist() == (pawn_on_a2 * 127).round().tolist()
    first = weights["dense1_weight.weight"] + weights["dense1_weight.factor"]
    assert net.tensors["dense1_weight"].tolist() == (first * 64).round().tolist()


@pytest.mark.parametrize(("value", "message"), [(2.0, "runs from -26 to 128 .* -128 to 127"), (np.nan, "holds NaN")])
def test_a_weight_that_does_not_fit_is_named(value, message):
    weights = weights_of(SMALL)
    weights["dense2_weight.weight"][3, 2, 1] = value
    with pytest.raises(NnueError, match=f"dense2_weight {message}"):
        Net.from_weights(SMALL, weights)


@pytest.mark.parametrize("row", [0, 10_000, -1])
@pytest.mark.parametrize(("value", "message"), [(-300.0, "runs from -38"), (np.nan, "holds NaN")])
def test_a_misfit_is_found_anywhere_in_a_long_table(row, value, message):
    weights = weights_of(SMALL)
    weights["features0_weight.weight"][row, 1] = value
    with pytest.raises(NnueError, match=f"features0_weight {message}"):
        Net.from_weights(SMALL, weights)


def test_quantising_takes_less_memory_than_the_floats():
    weights = weights_of(SMALL)
    tracemalloc.start()
    try:
        Net.from_weights(SMALL, weights)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < sum(weight.nbytes for weight in weights.values())


def read_weights(path):
    """As --init reads them."""
    net = read_stored(path).as_floats()
    return widened(net), net.weights()


def test_our_checkpoint(tmp_path):
    path = checkpoint(tmp_path / "last.ckpt")
    architecture, weights = read_weights(path)
    assert architecture == SMALL and weights.keys() == weights_of(SMALL).keys()
    assert all(torch.equal(weights[key], tensor) for key, tensor in weights_of(SMALL).items())
    assert read_net(path).description == "mine"


def test_float_weights_serve_any_architecture_with_the_same_wiring(tmp_path):
    path = checkpoint(tmp_path / "last.ckpt")
    older = read_net(path, Flags(arch="sf15.1", l1=16, features="HalfKAv2_hm"))
    assert not older.architecture.stockfish.compressed
    assert np.array_equal(older.tensors["features0_weight"], read_net(path).tensors["features0_weight"])
    with pytest.raises(NnueError, match="holds sf17 --l1 16, whose weights do not fit sf17 --l1 32"):
        read_net(path, Flags(l1=32))


def test_a_head_of_ones_own_goes_to_safetensors_only(tmp_path):
    weights = {key: value for key, value in weights_of(SMALL).items() if "dense" not in key}
    weights["head.0.weight"] = noise(1, 16)
    write_net(FloatNet.from_weights(SMALL, weights), tmp_path / "net.safetensors")
    assert torch.equal(read_weights(tmp_path / "net.safetensors")[1]["head.0.weight"], noise(1, 16))
    with pytest.raises(NnueError, match="head of its own"):
        write_net(FloatNet.from_weights(SMALL, weights), tmp_path / "net.nnue")
    assert os.listdir(tmp_path) == ["net.safetensors"]


def test_bad_checkpoints(tmp_path):
    path = tmp_path / "last.ckpt"
    whole = checkpoint(path).read_bytes()
    flipped = whole[:500_000] + bytes([whole[500_000] ^ 1]) + whole[500_001:]
    for make, message in [
        (lambda: path.write_bytes(whole[:-200]), "cut off or damaged"),
        (lambda: path.write_bytes(flipped), "tensors is damaged"),
        (lambda: checkpoint(path, format=2), "of format 2"),
        (lambda: checkpoint(path, weights={}), "transformer_bias is missing"),
        (lambda: torch.save({"conv.weight": torch.ones(2)}, path), "tensors such as 'conv.weight'"),
        (lambda: torch.save([1], path), "no weights"),
    ]:
        make()
        with pytest.raises(NnueError, match=f"last.ckpt: .*{message}"):
            read_net(path)


def stacks(prefix, variant, *shapes):
    state = {}
    for layer, (outputs, inputs) in zip(("l1", "l2", "output"), shapes, strict=True):
        state[f"{prefix}{layer}{variant}.weight"] = noise(outputs, inputs)
        state[f"{prefix}{layer}{variant}.bias"] = noise(outputs)
    return state


def newest_state():
    return {
        "model.input.bias": noise(24),
        "model.input.features.0.weight": noise(59808, 24),
        "model.input.features.1.weight": noise(4560, 24),
        "model.input.features.2.weight": noise(24576, 24),
        "model.input.features.2.virtual_weight": noise(768, 24),
        "model.layer_stacks.l1.factorized_linear.weight": noise(32, 16),
        "model.layer_stacks.l1.factorized_linear.bias": noise(32),
    } | stacks("model.layer_stacks.", ".linear", (256, 16), (256, 64), (8, 128))


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nnue_pytorchs_checkpoint_loads_and_its_objects_stay_inert(tmp_path):
    state, path = newest_state(), tmp_path / "epoch=0.ckpt"
    objects = [
        argparse.Namespace(l1=16),
        collections.defaultdict(list, a=[1]),
        np.arange(3),
        MakesFolder(tmp_path / "x"),
    ]
    torch.save({"state_dict": collections.OrderedDict(state), "hyper_parameters": objects}, path)
    net = read_net(path)
    assert net.architecture == Flags(l1=16).build() and not (tmp_path / "x").exists()

    # The king on e1 is bucket 31. Its own square comes from plane 10, and every other from plane 11.
    merged = state["model.input.features.2.weight"][31 * 768 :] + state["model.input.features.2.virtual_weight"]
    for row, source in [(8, 8), (640 + 4, 640 + 4), (640 + 60, 704 + 60)]:
        assert net.tensors["features2_weight"][31 * 704 + row].tolist() == (merged[source, :16] * 256).round().tolist()
        assert net.tensors["features2_psqt"][31 * 704 + row].tolist() == (merged[source, 16:] * 9600).round().tolist()
    last_stack = (
        state["model.layer_stacks.l1.linear.bias"][-32:] + state["model.layer_stacks.l1.factorized_linear.bias"]
    )
    assert net.tensors["dense1_bias"][7].tolist() == (last_stack * 16384).round().tolist()


@pytest.mark.parametrize(("arch", "threats"), [("sf17", 0), ("sf18", 79856)])
def test_nnue_pytorchs_older_checkpoints(tmp_path, arch, threats):
    table = noise(threats + 22528 + 768, 24)
    state = {"input.weight": table, "input.bias": noise(24), "layer_stacks.l1_fact.weight": noise(16, 16)}
    torch.save({"state_dict": state | stacks("layer_stacks.", "", (128, 16), (256, 30), (8, 32))}, tmp_path / "a.ckpt")
    architecture, weights = read_weights(tmp_path / "a.ckpt")
    pieces = f"features{len(architecture.features) - 1}_weight"
    assert architecture == Flags(arch=arch, l1=16).build()
    assert torch.equal(weights[f"{pieces}.weight"], table[threats:-768, :16])
    assert torch.equal(weights[f"{pieces}.factor"], table[-768:, :16])
    assert torch.equal(weights["dense1_weight.factor"][0], noise(16, 16))


def test_a_whole_pickled_model_of_the_first_generation(tmp_path):
    model = torch.nn.Module()
    for name, shape in {"input": (41728, 16), "l1": (32, 32), "l2": (32, 32), "output": (32, 1)}.items():
        model.add_module(name, torch.nn.Linear(*shape))
    torch.save(model, tmp_path / "model.pt")
    architecture, weights = read_weights(tmp_path / "model.pt")
    rows = model.input.weight.detach().T
    assert architecture == Flags(arch="sf12", l1=16).build()
    assert torch.equal(weights["features0_weight.weight"][2573], rows[2573] + rows[41024 + 4])
    assert torch.equal(weights["features0_weight.factor"], rows[-640:])


def test_an_unknown_nnue_pytorch_shape(tmp_path):
    for key, tensor, message in [
        ("model.input.features.0.weight", noise(60144, 24), r"\(60144, 24\), belongs to no known feature set"),
        ("model.layer_stacks.output.linear.weight", noise(8, 77), "unknown shape: .* 77 to 1"),
    ]:
        torch.save({"state_dict": newest_state() | {key: tensor}}, tmp_path / "a.ckpt")
        with pytest.raises(NnueError, match=message):
            read_net(tmp_path / "a.ckpt")


def test_a_net_is_not_written_under_a_misleading_extension(tmp_path):
    net = Net.from_weights(SMALL, weights_of(SMALL))
    for name in ("last.ckpt", "net.bin"):
        with pytest.raises(NnueError, match=r"is written as \.nnue or \.safetensors"):
            write_net(net, tmp_path / name)


def test_true_is_no_format(tmp_path):
    state = {"format": True, "architecture": to_plain(SMALL), "weights": weights_of(SMALL)}
    torch.save({"nnue": state}, tmp_path / "last.ckpt")
    with pytest.raises(NnueError, match="it is of format True"):
        read_net(tmp_path / "last.ckpt")


def test_a_subclass_of_tensor_is_not_storable():
    class Tagged(torch.Tensor):
        pass

    with pytest.raises(NnueError, match="it holds a Tagged"):
        check_storable("it", {"mean": torch.ones(3).as_subclass(Tagged)})
