"""The integer evaluator's general shapes, the overflow checks, and permuting."""

import numpy as np
import pytest
import torch

import data_loader
from data_loader.datasets.sampling import sample_positions
from nnue.architecture.settings import ArchitectureSettings as Flags
from nnue.errors import NnueError
from nnue.features.listing import list_buckets, list_features
from nnue.quantised.evaluator import evaluate
from nnue.quantised.net import Net
from nnue.quantised.overflow import check_limits
from nnue.quantised.permute import permute, zero_block_share
from tests.synthetic import synthetic_net


@pytest.fixture(scope="module")
def records():
    return sample_positions([data_loader.SAMPLE], 3000)


def net_of(**flags):
    return synthetic_net(Flags(**flags).build())


def test_a_multi_layer_net_follows_the_manuals_formulas(records):
    net = net_of(l1=32, l2=8, activation="pairwise", output_buckets=4)
    t, few = {name: tensor.astype(int) for name, tensor in net.tensors.items()}, records[::100]
    lists, _ = list_features(net.architecture.features, few)
    expected = []
    for i, bucket in enumerate(list_buckets(net.architecture.buckets, few)):
        views = [(t["transformer_bias"] + t["features0_weight"][r[r >= 0]].sum(0)).clip(0, 255) for r in lists[:, i]]
        x = np.concatenate([view[:16] * view[16:] >> 9 for view in views])
        x = (t["dense1_weight"][bucket] @ x + t["dense1_bias"][bucket] >> 6).clip(0, 127)
        expected.append(int(400 * (t["dense2_weight"][bucket] @ x + t["dense2_bias"][bucket])[0] / 8192))
    assert evaluate(net, few).value.tolist() == expected and len(set(expected)) > 10


def test_from_stockfish_17_the_two_outputs_are_rounded_apart(records):
    found = evaluate(net_of(arch="sf17", l1=16), records)
    assert (found.value == np.trunc(found.psqt / 16) + np.trunc(found.positional / 16)).all()
    assert (found.value != np.trunc((found.psqt + found.positional) / 16)).any()
    assert len(evaluate(net_of(arch="sf17", l1=16), records[:0]).value) == 0


@pytest.mark.parametrize(
    ("arch", "tensor", "value", "outcome"),
    [
        ("sf16", "features0_weight", 600, None),
        ("sf16", "features0_weight", 1100, "an accumulator reaches .* past ±32,767"),
        ("sf17", "features0_weight", -600, "an accumulator reaches .* past ±16,383"),
        ("sf17", "dense1_bias", 150_000, None),
        ("sf17", "dense1_bias", 230_000, "the skip neuron reaches .* past ±223,696"),
        ("sf19", "dense1_bias", 230_000, None),
        ("screlu", "dense1_weight", 32000, "dense layer 1 reaches"),
    ],
)
def test_a_net_that_overflows_on_real_positions_is_refused(records, arch, tensor, value, outcome):
    net = net_of(arch=arch, l1=16)
    net.tensors[tensor][...] = value
    if outcome:
        with pytest.raises(NnueError, match=outcome):
            check_limits(net, records)
    else:
        assert check_limits(net, records) == []


@pytest.mark.parametrize(
    ("arch", "tensor", "place", "value", "warning"),
    [
        ("sf15.1", "dense2_weight", (0, 0, 0), -65, "dense2_weight reaches ±65"),
        ("sf16", "dense2_weight", (0, 0, 0), -65, None),
        ("screlu", "dense1_weight", (0, 0, 0), 129, "dense1_weight reaches ±129"),
        ("sf17", "transformer_bias", 0, 14000, "an accumulator reaches"),
        ("sf17", "features0_weight", (8 * 64, 0), 17000, "in a rare position"),  # king on h8, queen on a1
        ("sf17", "features0_weight", (8 * 64, 0), 9000, None),
    ],
)
def test_what_could_overflow_earns_a_warning(records, arch, tensor, place, value, warning):
    net = net_of(arch=arch, l1=16)
    net.tensors[tensor][place] = value
    assert [warning in text for text in check_limits(net, records[:300])] == ([True] if warning else [])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("flags", [{"arch": "sf19"}, {"arch": "sf14.1"}, {"l2": 8, "qa": 127}], ids=str)
def test_permuting_changes_no_output_and_finds_more_zero_blocks(records, flags, device):
    net, held_out = net_of(l1=64, **flags), records[2000:]
    net.tensors["transformer_bias"] -= 60
    permuted = permute(net, records[:2000], device)
    assert np.array_equal(evaluate(permuted, held_out), evaluate(net, held_out))
    assert zero_block_share(permuted, held_out) > zero_block_share(net, held_out) + 0.03


def test_permuting_gathers_neurons_that_fall_silent_together(records):
    net = net_of(arch="sf14.1", l1=32)
    net.tensors["transformer_bias"][:] = 0
    net.tensors["features0_weight"][:] = np.tile(net.tensors["features0_weight"][:, :8], 4)
    rows = net.tensors["features0_weight"][0].tolist()
    blocks = permute(net, records).tensors["features0_weight"].reshape(-1, 8, 4)
    assert len(set(rows[:4])) > 1 and (blocks == blocks[..., :1]).all()


def test_evaluate_takes_a_record_or_a_streams_batch_and_refuses_fens(records):
    net, records = net_of(arch="screlu", l1=16), records[:5]
    values = evaluate(net, records).value.tolist()
    assert evaluate(net, torch.from_numpy(records.view(np.int64).reshape(5, -1))).value.tolist() == values
    assert evaluate(net, records[3]).value.tolist() == values[3:4]
    with pytest.raises(NnueError, match="from_fens"):
        evaluate(net, ["8/8/4k3/8/8/4K3/4P3/8 w - - 0 1"])


def test_a_net_takes_whole_floats_and_refuses_fractions():
    net = net_of(arch="screlu", l1=16)
    floats = {name: values.astype(float) for name, values in net.tensors.items()}
    assert all(map(np.array_equal, Net(net.architecture, floats).tensors.values(), net.tensors.values()))
    floats["transformer_bias"][3] += 0.9
    with pytest.raises(NnueError, match="transformer_bias holds fractions"):
        Net(net.architecture, floats)
