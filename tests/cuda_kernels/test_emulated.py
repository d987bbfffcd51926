"""The kernels' logic on a CPU. The tests marked `gpu` check the same on a card, at full sizes."""

import pytest
import torch

from nnue.config.compute import ComputeSettings
from nnue.step.check import compare_step, lively_network
from nnue.step.train_step import TrainStep
from tests.emulator import emulated_kernels
from tests.steps import CPU, batch, narrow, records

KERNELS = ComputeSettings(backend="cuda")


@pytest.fixture(autouse=True)
def _emulate():
    with emulated_kernels():
        yield


@pytest.mark.parametrize("compute", [KERNELS, KERNELS.unrounded()], ids=["rounded", "unrounded"])
@pytest.mark.parametrize("name", ["sf19", "screlu"])
def test_the_fused_step_matches_the_dense_reference(name, compute):
    comparisons = compare_step(lively_network(narrow(name)), records(67), CPU, compute)
    assert [one for one in comparisons if not one.passed] == []


def test_rows_that_a_batch_leaves_untouched_go_on_moving_after_a_resume():
    def built():
        return TrainStep(lively_network(narrow("sf15.1")), 5, CPU, compute=KERNELS)

    whole, resumed = built(), built()
    whole.run(batch(5, CPU), 1e-3, 0.5)
    resumed.load_state_dict(whole.state_dict())
    table = resumed.parameters.tables(resumed.parameters.weights)[0]
    before, started = table.clone(), resumed.optimizer.fused.started.clone()
    for train_step in (whole, resumed):
        train_step.run(batch(5, CPU, 1), 1e-3, 0.5)
    assert 0 < started.sum() < 400 and (table != before).any(dim=1)[started].all()
    assert torch.equal(whole.parameters.weights, resumed.parameters.weights)
    assert not resumed.parameters.tables(resumed.parameters.gradients)[0].any()


def test_the_kernels_train_as_plain_torch_does():
    steps = [
        TrainStep(lively_network(narrow("sf19")), 67, CPU, compute=how) for how in (KERNELS, ComputeSettings("torch"))
    ]
    for train_step in steps:
        for index in range(2):
            train_step.run(batch(67, CPU, index), 1e-3, 0.5)
    kernels, plain = steps
    assert kernels.description.startswith("cuda, fusion full")
    assert float(kernels.take_loss()) == pytest.approx(float(plain.take_loss()), rel=1e-3)
    moved = plain.parameters.weights - TrainStep(lively_network(narrow("sf19")), 67, CPU).parameters.weights
    assert (kernels.parameters.weights - plain.parameters.weights).norm() < 0.05 * moved.norm()
