"""Every kernel compiles for every generation of card, and none spills registers. NVRTC needs no GPU."""

import re
from pathlib import Path

import pytest
import torch

import cuda_kernels
from cuda_kernels.head import dense_backward, dense_forward, grouping, single_layer
from cuda_kernels.head.dense import MAX_OUTPUTS
from cuda_kernels.optimizer.update import update_kernels
from cuda_kernels.positions import binpack, buckets, filters, ordering
from cuda_kernels.runtime import gradient
from cuda_kernels.runtime.kernels import Kernels
from cuda_kernels.search import games, successors
from cuda_kernels.transformer import hot_rows, sorting, tuning
from cuda_kernels.transformer.backward import backward_kernels
from cuda_kernels.transformer.forward import forward_kernels
from nnue.architecture.presets import preset
from nnue.architecture.vary import vary
from nnue.config.loss import LossSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.model.listers import DeviceLister
from nnue.play.state import MACROS
from nnue.step.backends.cuda.head_terms import first_layer, tail, transformer_activation
from nnue.step.loss import loss_curve
from nnue.step.optimizers.optimizer import RULES
from tests.steps import awkward, engine, narrow, three_outputs

pytest.importorskip("cuda.bindings")

ROOT = Path(cuda_kernels.__file__).parent


def head_kernels(net, buffer=torch.float32, **terms):
    curve = loss_curve(LossSettings(**terms), net)
    first = first_layer(net, curve)
    yield dense_forward.forward_kernels(first)
    yield tail(net, curve, buffer).kernels
    yield dense_backward.backward_kernels(first, buffer)
    if len(net.layers) == 1:
        yield single_layer.single_layer_kernels(first, tail(net, curve, buffer))


def kernels_of(net, buffer=torch.float32, optimizer="adamw"):
    return [
        DeviceLister(net, torch.device("cpu")).tables.kernels,
        forward_kernels(net.width // 2, torch.int32, tuning.FORWARD[0], byte_rows=1000),
        backward_kernels(net.width, torch.bfloat16, buffer, tuning.BACKWARD[0]),
        transformer_activation(net).kernels,
        *head_kernels(net, buffer),
        update_kernels(
            optimizer,
            RULES[optimizer](OptimizerSettings(optimizer)).constants,
            gradient_clip=0,
            needs_norm=optimizer != "adamw",
        ),
    ]


def assert_no_spills(all_kernels, generation):
    for kernels in all_kernels:
        spills = re.findall(r"(\d+) bytes spill", kernels.compile(generation))
        assert set(spills) == {"0"}, (kernels.file, kernels.constants)


@pytest.mark.parametrize("generation", ["sm_75", "sm_86", "sm_90", "sm_120"])
def test_every_file_compiles(generation):
    modules = binpack, buckets, filters, gradient, grouping, hot_rows, ordering, sorting, successors
    everything = [*(module.KERNELS for module in modules), *kernels_of(preset("sf19")), games.game_kernels(MACROS)]
    everything += list(head_kernels(preset("screlu")))[-1:]
    assert {kernels.file for kernels in everything} == {
        path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*.cu")
    }
    assert_no_spills([*everything, filters.EXCHANGE_KERNELS], generation)


@pytest.mark.parametrize(
    ("build", "generation"),
    [
        (lambda: kernels_of(preset("sf17"), torch.int64, "rangerlite"), "sm_90"),
        (lambda: kernels_of(preset("screlu")), "sm_75"),
        (lambda: kernels_of(narrow("sf12")), "sm_86"),
        (lambda: kernels_of(awkward()), "sm_120"),
        (lambda: head_kernels(vary(preset("sf19"), l1=16384, l2=MAX_OUTPUTS, l3=MAX_OUTPUTS)), "sm_90"),
        (lambda: head_kernels(engine("stormphrax", 1024), activation_penalty=0.005), "sm_75"),
        (lambda: head_kernels(three_outputs(), result_cross_entropy=0.1), "sm_120"),
    ],
    ids=["deterministic", "screlu", "narrow", "awkward", "widest", "int32", "floats"],
)
def test_other_shapes_do_not_spill(build, generation):
    assert_no_spills(build(), generation)


def test_no_launch_config_spills():
    forward = [forward_kernels(512, torch.int32, config, rows) for config in tuning.FORWARD for rows in (0, 1000)]
    backward = [backward_kernels(1024, torch.float32, torch.float32, config) for config in tuning.BACKWARD]
    assert_no_spills(forward + backward, "sm_90")


def test_a_compiler_error_is_reported():
    with pytest.raises(RuntimeError, match=r"(?s)grouping\.cu does not compile.*TILE"):
        Kernels("head/grouping.cu").compile("sm_75")
