import pytest
import torch

from nnue.config.compute import ComputeSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.errors import NnueError
from nnue.model.network import Network
from nnue.step.check import lively_network
from nnue.step.optimizers.groups import frozen_keys, groups_of
from nnue.step.train_step import TrainStep
from tests.steps import CPU, GPU, narrow


@pytest.fixture(scope="module")
def network():
    return Network(narrow("sf19"))


def frozen(network, *labels):
    return {key.split(".")[0] for key in frozen_keys(network, OptimizerSettings(freeze=labels))}


def test_groups_stand_for_their_tensors(network):
    assert frozen(network, "head") == {name for name in network.tensors if name.startswith("dense")}
    assert frozen(network, "transformer") == network.tensors.keys() - frozen(network, "head")
    assert frozen(network, "psqt", "b3") == {"features0_psqt", "features1_psqt", "features2_psqt", "dense3_bias"}
    with_head = Network(narrow("screlu"), head=torch.nn.Linear(2, 1))
    assert frozen_keys(with_head, OptimizerSettings(freeze=("head",))) == {"head.weight", "head.bias"}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (("transformr",), "--freeze: .*did you mean transformer"),
        (("head", "transformer"), "nothing to train"),
        (("pieces.weight",), "freeze all of pieces"),
        (("w2.factor",), "trains no w2.factor"),
    ],
)
def test_what_cannot_be_frozen_is_refused(network, labels, message):
    with pytest.raises(NnueError, match=message):
        frozen(network, *labels)


@pytest.mark.parametrize(("given", "pairs"), [({}, 1), ({"pair_lr_mult": 0.25}, 0.25)])
def test_the_rate_of_pawn_pairs(network, given, pairs):
    groups = groups_of(network, OptimizerSettings(threat_lr_mult=0.5, **given))
    for part in ("weight", "psqt"):
        assert [groups[f"features{i}_{part}.weight"].lr_multiple for i in range(3)] == [0.5, pairs, 1]


@pytest.mark.parametrize(
    ("device", "backend"), [(CPU, "auto"), (CPU, "torch"), pytest.param(GPU, "cuda", marks=pytest.mark.gpu)], ids=str
)
@pytest.mark.parametrize("rule", ["adamw", "rangerlite"])
def test_frozen_tensors_stay_as_they_are_and_all_others_move(rule, device, backend):
    """They freeze between two looks ahead, with momentum, with decay, and up against their limits."""
    network, generator = lively_network(narrow("sf15.1")), torch.Generator().manual_seed(0)
    for name in ("features0_weight", "dense1_weight"):
        network.tensors[name].weight.data *= 30

    def take_steps(state, *freeze):
        settings = OptimizerSettings(rule, tensor_weight_decay=("all=0.01",), gradient_clip=1, freeze=freeze)
        step = TrainStep(network, 1, device, optimizer=settings, compute=ComputeSettings(backend))
        if state:
            step.load_state_dict(state)
        for _ in range(7):
            step.parameters.gradients.copy_(torch.randn(len(step.parameters.gradients), generator=generator))
            step.parameters.totals[1] = 1
            step.optimizer.begin_step(0.01)
            step.optimizer.begin_update()
            step.optimizer.end_update()
        return step

    first = take_steps(None)
    before = {key: value.clone() for key, value in first.weights().items()}
    after = take_steps(first.state_dict(), "pieces", "w1", "b2").weights()
    still = {key for key in before if torch.equal(before[key], after[key])}
    factorised = {f"{name}.{part}" for name in ("features0_weight", "dense1_weight") for part in ("weight", "factor")}
    assert still == factorised | {"dense2_bias.weight"}
