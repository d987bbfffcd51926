"""Steps that are left open give the bits of steps that are not, though their rows wait and take several at once."""

from contextlib import nullcontext

import pytest
import torch

from cuda_kernels.optimizer.segments import HISTORY
from nnue.config.compute import ComputeSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.step.check import lively_network
from nnue.step.train_step import TrainStep
from tests.emulator import emulated_kernels
from tests.steps import CPU, ENGINES, GPU, batch, engine, narrow

DECAYS = {"ft_weight_decay": 0.02, "virtual_ft_weight_decay": 0.03, "gradient_clip": 1.0}
OPTIMIZERS = {"adamw": OptimizerSettings(), "rangerlite": OptimizerSettings("rangerlite", **DECAYS)}
gpu = pytest.mark.gpu


def built(name, width, size, device, optimizer="adamw", group=None, **compute):
    network = lively_network((engine if name in ENGINES else narrow)(name, width))
    pieces = network.tensors[f"features{len(network.architecture.features) - 1}_weight"]
    # At the limit the factor's past values count. Many such weights would saturate the sums, and stop the factor.
    pieces.weight.data[::41, :2] = torch.tensor([100, -100])
    compute = ComputeSettings("cuda", deterministic=True, **compute)
    return TrainStep(network, size, device, optimizer=OPTIMIZERS[optimizer], compute=compute, group=group)


def run(train_step, steps, leave_open):
    for step in steps:
        positions = batch(train_step.batch_size, train_step.device, step)
        train_step.run(positions, 0.02 / (step + 2), 1 - step / 100, leave_open=leave_open)
    return train_step


def assert_same(first, second):
    for part in ("weights", "arrays"):
        torch.testing.assert_close(first.state_dict()[part], second.state_dict()[part], rtol=0, atol=0)
    assert all(map(torch.equal, first.parameters.copy.tables, second.parameters.copy.tables))
    assert first.take_loss() == second.take_loss()
    assert not first.parameters.table_gradients[0].any()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("name", "width", "size", "device", "compute"),
    [
        ("akimbo", 4, 8, CPU, {}),
        pytest.param("sf19", 256, 512, GPU, {}, marks=gpu),
        pytest.param("sf19", 1024, 8192, GPU, {}, marks=gpu),
        pytest.param("sf15.1", 64, 256, GPU, {"streams": 1}, marks=gpu),
        pytest.param("alexandria", 18, 256, GPU, {"fusion": "none"}, marks=gpu),
    ],
    ids=str,
)
def test_open_steps_give_the_same_bits(name, width, size, device, compute, optimizer, monkeypatch):
    monkeypatch.setattr("nnue.step.backends.cuda.optimizer.LARGE_TABLE", 1024)
    monkeypatch.setattr("nnue.step.backends.cuda.optimizer.LARGE_BATCH", 8192)
    with emulated_kernels() if device == CPU else nullcontext():
        plain, fast = (built(name, width, size, device, optimizer, **compute) for _ in range(2))
        for steps in (range(HISTORY + 4), range(HISTORY + 4, HISTORY + 7)):
            run(plain, steps, leave_open=False), run(fast, steps, leave_open=True)
            assert not torch.equal(plain.parameters.weights, fast.parameters.weights)
            assert_same(plain, fast)


def test_rows_that_only_another_rank_uses_do_not_wait(monkeypatch):
    def add_another_ranks(buffer, group):
        buffer[group["steps"] * 1001 :: 7919] += 0.5
        group["steps"] += 1

    monkeypatch.setattr("nnue.step.backends.cuda.optimizer.LARGE_TABLE", 1024)
    monkeypatch.setattr("torch.distributed.all_reduce", add_another_ranks)
    with emulated_kernels():
        plain, fast = (built("akimbo", 4, 8, CPU, group={"steps": 0}) for _ in range(2))
        assert fast.optimizer.rows_may_wait
        assert_same(run(plain, range(5), leave_open=False), run(fast, range(5), leave_open=True))


@gpu
@pytest.mark.parametrize(
    "read",
    [
        TrainStep.weights,
        TrainStep.state_dict,
        TrainStep.weights_are_finite,
        lambda train_step: train_step.evaluate([batch(256, GPU)], 1.0),
        lambda train_step: train_step.measure_loss(batch(256, GPU), 1.0),
        lambda train_step: run(train_step, [9], leave_open=False),
    ],
)
@pytest.mark.parametrize("name", ["sf15.1", "screlu"])
def test_whatever_reads_the_weights_closes_the_step(name, read):
    plain, fast = (run(built(name, 16, 256, GPU), range(5), leave_open) for leave_open in (False, True))
    read(plain), read(fast)
    assert torch.equal(plain.parameters.weights, fast.parameters.weights)
