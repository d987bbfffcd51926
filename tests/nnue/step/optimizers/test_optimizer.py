"""Both optimizers, on every back end, against their formulas written out in float64."""

import math
from contextlib import nullcontext

import pytest
import torch

from nnue.config.compute import ComputeSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.errors import NnueError
from nnue.model.network import Network
from nnue.step.check import lively_network
from nnue.step.train_step import TrainStep
from tests.emulator import emulated_kernels
from tests.steps import CPU, DEVICES, GPU, awkward, engine, grouped_stacks, narrow

DECAYS = {
    "ft_weight_decay": 0.02,
    "virtual_ft_weight_decay": 0.03,
    "dense_weight_decay": 0.04,
    "factorized_weight_decay": 0.05,
}
CASES = {
    "adamw": {},
    "adamw with everything": DECAYS
    | {"adamw_beta1": 0.8, "adamw_beta2": 0.99, "adamw_eps": 1e-3, "gradient_clip": 40.0}
    | {"ft_bucket_lr_mult": 0.25, "threat_lr_mult": 0.5},
    "rangerlite": {"optimizer_name": "rangerlite"},
    "rangerlite with everything": DECAYS
    | {"optimizer_name": "rangerlite", "pnm_momentum": 0.5, "lookahead_alpha": 0.7, "lookahead_steps": 3}
    | {"gradient_clip": 40.0},
    "rangerlite without pnm": {"optimizer_name": "rangerlite", "pnm_active": False},
}


class Plain:
    def __init__(self, net, weights, settings):
        self.net, self.settings, self.t = net, settings, 0
        self.w = {key: value.double().cpu() for key, value in weights.items()}
        self.slow = dict(self.w)
        self.v, self.m = dict.fromkeys(self.w, 0), [dict.fromkeys(self.w, 0) for _ in range(2)]

    def group(self, key):
        s, factor = self.settings, key.endswith("factor")
        if "bias" in key:
            return 1, 0
        if "dense" in key:
            return 1, s.factorized_weight_decay if factor else s.dense_weight_decay
        if factor:
            return 1, s.virtual_ft_weight_decay
        multiples = {"pieces": s.ft_bucket_lr_mult, "threats": s.threat_lr_mult, "pairs": 1}
        return multiples[self.net.features[int(key[8])].kind], s.ft_weight_decay

    def step(self, g, lr):
        s, w, self.t = self.settings, self.w, self.t + 1
        t, ranger = self.t, s.optimizer_name == "rangerlite"
        b1, b2, eps = (0.9, 0.999, 1e-7) if ranger else (s.adamw_beta1, s.adamw_beta2, s.adamw_eps)
        rows = {name: spec.factor_rows for name, spec in self.net.tensors.items()}
        rows = {name: torch.tensor(found).view(len(found), -1).T for name, found in rows.items() if found is not None}
        for name in rows:
            zero = torch.zeros_like(w[f"{name}.factor"])
            g[f"{name}.factor"] = sum(zero.index_add(0, term, g[f"{name}.weight"]) for term in rows[name])
        norm = math.sqrt(sum(one.square().sum() for one in g.values()))
        g = {key: one * min(s.gradient_clip / norm or 1, 1) for key, one in g.items()}
        self.v = {key: b2 * self.v[key] + (1 - b2) * g[key] ** 2 for key in w}
        mean = sum(v.sum() for v in self.v.values()) / sum(v.numel() for v in self.v.values()) / (1 - b2**t)
        for key in w:
            multiple, decay = self.group(key)
            w[key] = w[key] * (1 - decay * lr * multiple / (max(math.sqrt(mean), eps) if ranger else 1))
            if ranger and s.pnm_active:
                m, other, k = self.m[t % 2], self.m[1 - t % 2], s.pnm_momentum
                m[key] = b1**2 * m[key] + (1 - b1**2) * g[key]
                u = ((1 + k) * m[key] - k * other[key]) / math.hypot(1 + k, k) / (1 - b1 ** (2 * math.ceil(t / 2)))
            else:
                self.m[0][key] = b1 * self.m[0][key] + (1 - b1) * g[key]
                u = self.m[0][key] / (1 - b1**t)
            w[key] = w[key] - lr * multiple * u / ((self.v[key] / (1 - b2**t)).sqrt() + eps)
            if ranger and t % s.lookahead_steps == 0:
                w[key] = self.slow[key] + s.lookahead_alpha * (w[key] - self.slow[key])
        for name, spec in self.net.tensors.items():
            factor = w[f"{name}.factor"][rows[name]].sum(0) if name in rows else 0
            w[f"{name}.weight"] = (w[f"{name}.weight"] + factor).clamp(
                spec.low / spec.scale, spec.high / spec.scale
            ) - factor
        if not ranger or t % s.lookahead_steps == 0:
            self.slow = dict(w)


@pytest.mark.parametrize(
    ("device", "backend"), [(CPU, "auto"), (CPU, "torch"), pytest.param(GPU, "cuda", marks=pytest.mark.gpu)], ids=str
)
@pytest.mark.parametrize("case", CASES)
def test_against_the_formulas(case, device, backend):
    check_against_the_formulas(narrow("sf19") if "everything" in case else awkward(), case, device, backend)


@pytest.mark.parametrize(
    ("device", "backend"),
    [(CPU, "auto"), (CPU, "torch"), (CPU, "cuda"), pytest.param(GPU, "cuda", marks=pytest.mark.gpu)],
    ids=str,
)
@pytest.mark.parametrize("case", ["adamw with everything", "rangerlite with everything"])
def test_stacks_with_several_factors(case, device, backend):
    with emulated_kernels() if (device, backend) == (CPU, "cuda") else nullcontext():
        check_against_the_formulas(grouped_stacks(), case, device, backend)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("net", [grouped_stacks, lambda: narrow("screlu"), lambda: engine("viridithas")])
def test_the_kernels_norm_counts_every_gradient_once(net, device):
    settings = {"optimizer": OptimizerSettings(gradient_clip=2), "compute": ComputeSettings("cuda")}
    with emulated_kernels() if device == CPU else nullcontext():
        optimizer = TrainStep(Network(net()), 1, device, **settings).optimizer
        gradients, generator = optimizer.parameters.gradients, torch.Generator(device).manual_seed(0)
        for part in optimizer.parameters.parts(gradients).values():  # so that a small tensor weighs as much as a large
            part.normal_(0, part.numel() ** -0.5, generator=generator)
        optimizer.sum_factors()
        assert float(optimizer.fused.norm(gradients)) == pytest.approx(float(gradients.double().norm()), rel=1e-4)


def check_against_the_formulas(net, case, device, backend):
    settings, generator = OptimizerSettings(**CASES[case]), torch.Generator().manual_seed(0)
    network = lively_network(net)
    for name in ("features0_weight", "dense1_weight", "dense2_weight"):
        network.tensors[name].weight.data *= 30  # up against their limits
    train_step = TrainStep(network, 1, device, optimizer=settings, compute=ComputeSettings(backend))
    parameters, plain = train_step.parameters, Plain(net, train_step.network.weights(), settings)
    for step in range(7):
        gradients = {}
        for key in (key for key in parameters.trained if key.endswith(".weight")):
            gradient = torch.randn(parameters.trained[key].shape, generator=generator) * (step % 3 + 1) / 10 + 0.05
            gradient[step % 3 :: 3] = gradient[1::4] = 0  # some rows rest now, and some always
            parameters.part(parameters.gradients, key).copy_(gradient * 8)
            gradients[key] = gradient.double()
        parameters.totals[1] = 8
        train_step.optimizer.begin_step(0.3 / (step + 1))
        train_step.optimizer.begin_update()
        train_step.optimizer.end_update()
        plain.step(gradients, 0.3 / (step + 1))

    assert not parameters.part(parameters.gradients, "features0_weight.weight").any() and not parameters.totals.any()
    for found, expected in ((train_step.network.weights(), plain.w), (train_step.weights(), plain.slow)):
        for key in expected:
            torch.testing.assert_close(found[key].double().cpu(), expected[key], atol=1e-4, rtol=1e-5, msg=key)
    copies = {name: copy.clone() for name, copy in parameters.copy.tensors.items()}
    parameters.copy.refresh()
    assert all(torch.equal(copies[name], parameters.copy.tensors[name]) for name in copies)
    for name, tensor in train_step.network.tensors.items():
        assert tensor.spec.low <= tensor().min() and tensor().max() <= tensor.spec.high, name
    assert any(tensor().max() == tensor.spec.high for tensor in train_step.network.tensors.values())


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_idle_moments_never_become_denormal(backend):
    settings = OptimizerSettings(adamw_beta1=0.7, adamw_beta2=0.9)
    train_step = TrainStep(
        lively_network(narrow("screlu")), 1, CPU, optimizer=settings, compute=ComputeSettings(backend)
    )
    arrays = train_step.optimizer.arrays
    moments = {name: train_step.parameters.part(arrays[name], "features0_weight.weight") for name in arrays}
    moments["first"].fill_(1e-16), moments["second"].fill_(1e-31)
    for _ in range(200):
        train_step.parameters.totals[1] = 1
        train_step.optimizer.begin_step(1e-3)
        train_step.optimizer.begin_update()
        train_step.optimizer.end_update()
        assert all(((one == 0) | (one >= torch.finfo().tiny)).all() for one in moments.values())
    assert not any(one.any() for one in moments.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adamw_eps": 0.0}, "--adamw-eps must be at least"),
        ({"gradient_clip": math.nan}, "--gradient-clip must be"),
        ({"lookahead_steps": 3}, "--lookahead-steps applies only with --optimizer-name rangerlite"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(NnueError, match=message):
        OptimizerSettings(**options)
