"""Which heads run wholly in the kernels, and that the tail's kernel is right for each way of wiring one."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from nnue.architecture.activations import ACTIVATIONS
from nnue.architecture.build import build_architecture
from nnue.architecture.presets import PRESETS, preset
from nnue.architecture.stack import Hidden, Output
from nnue.config.compute import ComputeSettings
from nnue.config.loss import LossSettings
from nnue.errors import NnueError
from nnue.features.catalogue import parse_features
from nnue.step import check
from nnue.step.backends.choice import fusion_for
from nnue.step.backends.cuda.head import FusedHead
from nnue.step.backends.cuda.head_terms import obstacle, tail
from nnue.step.loss import loss_curve
from nnue.step.train_step import TrainStep
from tests.games import with_missing_labels
from tests.steps import ENGINES, GPU, batch, engine, narrow, records, three_outputs

TERMS = LossSettings(activation_penalty=0.05, result_cross_entropy=0.1)


def with_layers(*layers, **options):
    options = {"activation": "pairwise", "output_buckets": 3} | options
    return build_architecture(parse_features("Chess768"), 40, layers=layers, **options)


def changed(architecture, index, **fields):
    layers = list(architecture.layers)
    layers[index] = replace(layers[index], **fields)
    return replace(architecture, layers=tuple(layers))


def deep():
    return with_layers(*[Hidden(48, "dual")] * 4)


WIRINGS = {
    "one hidden layer": lambda: with_layers(Hidden(7, "screlu"), psqt=True),
    "deep": deep,
    "all joined": lambda: replace(
        with_layers(Hidden(6, "dual"), Hidden(9), Hidden(17, "screlu")), concatenate=True, skip="difference"
    ),
    "a wide second layer": lambda: with_layers(Hidden(16), Hidden(130)),
    "skips in a row": lambda: with_layers(
        Hidden(10), Hidden(5, "dual", skip="add"), Hidden(7, skip="append"), Hidden(17, skip="add")
    ),
    "a gate beside another": lambda: with_layers(
        Hidden(12, ("crelu", "swiglu"), bias="f32"), Hidden(6, ("swiglu", "sqr"), skip="append")
    ),
    "integers, then floats": lambda: with_layers(Hidden(8), Hidden(8, "hardswish", bias="f32")),
    "shifts in the last layer": lambda: with_layers(
        Hidden(8, activation_scale=1024), output=Output(weights="i32", input_shift=2, bias_scale=4096)
    ),
    "16-bit weights and a divisor": lambda: changed(
        with_layers(Hidden(48, "dual")), 1, weight_bits=16, weight_limit=30000, weight_scale=2**15, divisor=512
    ),
}


@pytest.mark.parametrize("build", WIRINGS.values(), ids=WIRINGS)
@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.gpu
def test_each_wiring_matches_the_reference(build, deterministic):
    compute = ComputeSettings(fusion="full", deterministic=deterministic)
    comparisons = check.compare_step(check.lively_network(build()), records(333), GPU, compute, TERMS)
    assert [one for one in comparisons if not one.passed] == []


SINGLE_LAYERS = {
    "pairwise, buckets and PSQT": lambda: with_layers(psqt=True),
    "no multiple of 8": lambda: build_architecture(parse_features("Chess768"), 20, activation="crelu", layers=[]),
    "screlu": lambda: preset("screlu"),
    "king buckets": lambda: engine("akimbo", 256),
}


@pytest.mark.gpu
@pytest.mark.parametrize("in_one_kernel", [True, False])
@pytest.mark.parametrize(
    "compute",
    [ComputeSettings(), ComputeSettings(deterministic=True), ComputeSettings().unrounded()],
    ids=["default", "deterministic", "unrounded"],
)
@pytest.mark.parametrize("build", SINGLE_LAYERS.values(), ids=SINGLE_LAYERS)
def test_a_single_layer_matches_the_reference_in_one_kernel_or_three(build, compute, in_one_kernel, monkeypatch):
    monkeypatch.setattr(FusedHead, "choose_by_timing", lambda *_: None)
    if not in_one_kernel:
        monkeypatch.setattr("cuda_kernels.head.single_layer.fits", lambda _: False)
    network = check.lively_network(build())
    assert TrainStep(network, 333, GPU, compute=compute).backend.head.in_one_kernel == in_one_kernel
    assert [one for one in check.compare_step(network, records(333), GPU, compute) if not one.passed] == []


@pytest.mark.gpu
def test_timing_the_head_leaves_no_gradient_or_loss_behind():
    step = TrainStep(check.lively_network(narrow("screlu")), 333, GPU)
    step.backend.tune(batch(333, GPU))
    assert not step.parameters.buffer.any()


UNROUNDED = {name: WIRINGS[name] for name in ("all joined", "shifts in the last layer", "16-bit weights and a divisor")}
UNROUNDED |= {name: partial(narrow, name, 256) for name in ("sf15.1", "sf19", "screlu")}
UNROUNDED |= {"stormphrax": partial(engine, "stormphrax", 64), "three outputs": three_outputs}


@pytest.mark.gpu
@pytest.mark.parametrize("fusion", ["activation", "full"])
@pytest.mark.parametrize("build", UNROUNDED.values(), ids=UNROUNDED)
def test_the_unrounded_step_matches_the_unrounded_reference(build, fusion):
    compute = ComputeSettings(fusion=fusion).unrounded()
    comparisons = check.compare_step(check.lively_network(build()), records(333), GPU, compute, TERMS)
    assert [one for one in comparisons if not one.passed] == []


@pytest.mark.gpu
@pytest.mark.parametrize("name", ENGINES)
def test_each_engine_at_its_own_width_matches_the_reference(name):
    network = check.lively_network(engine(name, None))
    comparisons = check.compare_step(network, records(1001), GPU, ComputeSettings(fusion="full"))
    assert [one for one in comparisons if not one.passed] == []


@pytest.mark.gpu
@pytest.mark.parametrize("fusion", ["activation", "full"])
@pytest.mark.parametrize("build", [three_outputs, lambda: narrow("sf19")], ids=["three outputs", "sf19"])
def test_missing_labels_match_the_reference(build, fusion):
    network, compute = check.lively_network(build()), ComputeSettings(fusion=fusion)
    comparisons = check.compare_step(network, with_missing_labels(records(333)), GPU, compute, TERMS)
    assert [one for one in comparisons if not one.passed] == []


@pytest.mark.gpu
def test_a_float_tail_repeats_bit_for_bit_and_is_not_rounded():
    def trained():
        step = TrainStep(
            check.lively_network(three_outputs()), 4096, GPU, loss=TERMS, compute=ComputeSettings(deterministic=True)
        )
        for index in range(5):
            step.run(batch(4096, GPU, index), 0.01, 0.5)
        return step

    step = trained()
    assert step.backend.replayed
    assert torch.equal(step.parameters.weights, trained().parameters.weights)
    assert torch.equal(step.parameters.copy.tensors["dense1_bias"], step.weights()["dense1_bias.weight"])
    assert not step.parameters.copy.tensors["dense1_weight"].frac().any()


def test_every_preset_engine_and_wiring_is_fully_fused():
    everything = [*map(preset, PRESETS), *map(engine, ENGINES), *(build() for build in WIRINGS.values())]
    assert {fusion_for(ComputeSettings(), one, built_in=True) for one in everything} == {"full"}


def test_only_a_deep_tail_leaves_shared_memory():
    def rows_shared(architecture):
        return tail(architecture, loss_curve(LossSettings(), architecture), torch.float32).rows_shared

    assert all(map(rows_shared, [preset("sf19"), *map(engine, ENGINES)]))
    assert not rows_shared(deep())


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: with_layers(Hidden(49)), "more than 48 outputs"),
        (lambda: with_layers(Hidden(8, weights="i16", scale=2048)), "within ±2048"),
        (lambda: with_layers(Hidden(48, "dual"), Hidden(200)), "shared memory"),
        (lambda: changed(with_layers(Hidden(8)), 0, shift=18), "more bits than float32"),
        (lambda: replace(with_layers(Hidden(8), Hidden(8, input_shift=1)), concatenate=True), "shifts its inputs"),
    ],
)
def test_other_heads_fall_back_with_a_reason(build, reason):
    assert fusion_for(ComputeSettings(), build(), built_in=True) == "activation"
    with pytest.raises(NnueError, match=reason):
        fusion_for(ComputeSettings(fusion="full"), build(), built_in=True)


def test_an_activation_without_a_cuda_function_falls_back(monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "crelu", ACTIVATIONS["crelu"]._replace(cuda=None))
    assert obstacle(with_layers(Hidden(8))) == "the activation crelu has no CUDA function"
