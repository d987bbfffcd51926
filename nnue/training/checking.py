"""A back end's outputs and gradients against the dense reference."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from data_loader.record import Records
from nnue.model.architecture import Architecture
from nnue.model.lists import as_positions
from nnue.model.network import Network
from nnue.model.reference import reference_outputs
from nnue.training.compute import ComputeSettings
from nnue.training.fused_head import FusedHead
from nnue.training.learner import Learner
from nnue.training.loss import LossSettings, weighted_errors

BLEND = 0.75
FLOAT32 = 2**-15  # a few hundred roundings of 2^-24, and the loss's own conditioning
FLOAT16 = 2**-9  # a product's operands are rounded to 2^-11, once for each layer
BFLOAT16 = 2**-8  # an accumulator's gradient is rounded to 2^-8 at worst


class Comparison(NamedTuple):
    what: str
    error: float
    """For outputs, the largest difference in raw units. For the rest, ‖found − expected‖ / ‖expected‖."""
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def lively_network(net: Architecture, seed: int = 0) -> Network:
    """Random weights that use each activation's whole range. A fresh net's are too near zero to show much."""
    network, generator = Network(net), torch.Generator().manual_seed(seed)
    for name, tensor in network.tensors.items():
        spec = tensor.spec
        if name.startswith("dense") and name.endswith("weight"):
            middle, reach = 0.0, min(2 / spec.shape[-1] ** 0.5, 0.6 * spec.high / spec.scale)
        else:
            middle, reach = (0.4, 0.4) if name.endswith("bias") else (0.0, 0.03 if name.endswith("psqt") else 0.1)
        tensor.weight.data.uniform_(middle - reach, middle + reach, generator=generator)
        if tensor.factor is not None:
            tensor.factor.data.uniform_(-reach / 2, reach / 2, generator=generator)
    return network


def compare(
    network: Network,
    records: Records,
    device: torch.device,
    compute: ComputeSettings,
    loss: LossSettings = LossSettings(),  # noqa: B008
) -> list[Comparison]:
    """Run one training step up to the update, and compare all that it computes."""
    learner = Learner(network, len(records), device, loss=loss, compute=compute)
    learner.load(as_positions(records, device), BLEND)
    list(learner.stages())
    learner.optimizer.sum_factors()
    raw, error, gradients = _expected(network, records, loss)
    return list(_comparisons(learner, raw, error, gradients))


def _expected(
    network: Network, records: Records, loss: LossSettings
) -> tuple[torch.Tensor, torch.Tensor, dict[str, torch.Tensor]]:
    net = network.architecture
    weights = {key: value.clone().requires_grad_() for key, value in network.weights().items()}
    device = weights["transformer_bias.weight"].device
    outputs, errors, length = [], [], 2048 if device.type == "cuda" else 128
    for start in range(0, len(records), length):
        these = records[start : start + length]
        raw = torch.stack(reference_outputs(net, weights, these))
        scores, blend = raw.sum(0) / net.value_divisor, torch.tensor(BLEND)
        error, _ = weighted_errors(loss.curve(net), scores, as_positions(these, device), blend)
        error.backward()
        outputs.append(raw.detach())
        errors.append(error.detach())
    gradients = {key: value.grad for key, value in weights.items() if value.grad is not None}
    return torch.cat(outputs, dim=1), torch.stack(errors).sum(), gradients


def _comparisons(
    learner: Learner, raw: torch.Tensor, error: torch.Tensor, gradients: dict[str, torch.Tensor]
) -> Iterator[Comparison]:
    def relative(found: torch.Tensor, expected: torch.Tensor) -> float:
        return float((found.double() - expected).norm() / expected.double().norm().clamp(min=1e-30))

    store, fusion = learner.store, learner.fusion
    with torch.no_grad():
        own = learner.head.raw if isinstance(learner.head, FusedHead) else learner.network.raw(learner.positions)
    for name, found, expected in zip(("psqt", "positional"), own, raw, strict=True):
        yield Comparison(name, float((found - expected).abs().max()), 0)
    yield Comparison("loss", relative(store.totals[0], error), FLOAT32)
    for key, found in store.parts(store.gradients).items():
        tolerance = FLOAT32
        if fusion == "full" and "psqt" not in key:
            tolerance += FLOAT16
        if fusion != "none" and "psqt" not in key and "dense" not in key:
            tolerance += BFLOAT16
        yield Comparison(f"gradient of {key}", relative(found, gradients[key]), tolerance)
