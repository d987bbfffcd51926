"""The dense reference: one-hot matrices times weights, in float64, with no tricks. It defines the float answer.

It shares no code with the back ends that are checked against it, save the CPU's feature listing, and the torch
function of an activation that it does not know.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch.nn import functional

from data_loader.position.record import Records
from nnue.architecture.activations import ACTIVATIONS
from nnue.architecture.description import Architecture
from nnue.architecture.layer import Layer
from nnue.features.listing import list_buckets, list_features
from nnue.model.head import Head


class ReferenceOutputs(NamedTuple):
    psqt: torch.Tensor
    positional: torch.Tensor
    """Both are in raw units."""
    activations: torch.Tensor
    """The first layer's inputs, from 0 to 1."""
    logits: torch.Tensor | None
    """Of a loss, a draw and a win, if the net has three outputs."""


def one_hot(lists: torch.Tensor, inputs: int) -> torch.Tensor:
    """(..., slots), padded with negative entries, to (..., inputs). An input listed twice counts twice."""
    matrix = torch.zeros((*lists.shape[:-1], inputs), dtype=torch.float64, device=lists.device)
    return matrix.scatter_add_(-1, lists.long().clamp(min=0), (lists >= 0).double())


def reference_outputs(
    architecture: Architecture, weights: Mapping[str, torch.Tensor], records: Records, rounded: bool = True
) -> ReferenceOutputs:
    """The outputs of float32 `weights`, differentiable by them. If `rounded`, it rounds where the engine does."""
    floor, truncate = (_floor, _truncate) if rounded else (torch.div, torch.div)
    device = weights["transformer_bias.weight"].device
    inputs = one_hot(torch.from_numpy(list_features(architecture.features, records)[0]).to(device), architecture.rows)
    buckets = torch.from_numpy(list_buckets(architecture.buckets, records)).to(device)

    def stored(name: str) -> torch.Tensor:
        spec, merged = architecture.tensors[name], weights[f"{name}.weight"]
        if spec.factor_rows is not None:
            rows = torch.tensor(spec.factor_rows, device=device).reshape(len(merged), -1)
            merged = merged + sum(weights[f"{name}.factor"][column] for column in rows.T)
        if spec.is_float:
            return merged.double()
        if not rounded:
            return merged.double() * spec.scale
        return _as(merged.double() * spec.scale, (merged * spec.scale).round())  # export rounds the float32 product

    def transform(kind: str) -> torch.Tensor:
        return inputs @ torch.cat([stored(f"features{i}_{kind}") for i in range(len(architecture.features))])

    c = _clip(transform("weight") + stored("transformer_bias"), architecture.ceiling)
    half = architecture.width // 2
    c = {"crelu": c, "screlu": c * c, "pairwise": c[..., :half] * c[..., half:]}[architecture.activation]
    x = floor(torch.cat([c[0], c[1]], dim=1), 2**architecture.shift)

    first_inputs = x / architecture.activation_scale

    ys: list[torch.Tensor] = []
    hidden: list[torch.Tensor] = []
    for i, layer in enumerate(architecture.layers):
        if i:
            x = torch.cat([hidden[source] for source in architecture.sources(i)], dim=1)
        weight, bias = stored(f"dense{i + 1}_weight")[buckets], stored(f"dense{i + 1}_bias")[buckets]
        products = torch.einsum("poi,pi->po", weight, floor(x, 2**layer.input_shift) if layer.input_shift else x)
        if layer.float_bias:
            ys.append(products / (layer.weight_scale * layer.input_scale) + bias)
        else:
            ys.append(floor(truncate(products, layer.divisor), 2**layer.product_shift) + bias)
        if layer.activation:
            y = ys[-1][:, : architecture.activated(i)]
            out = torch.cat([_activate(name, y, layer, architecture, rounded) for name in layer.activation_names], 1)
            hidden.append(out + x if layer.skip == "add" else torch.cat([out, x], dim=1) if layer.skip else out)

    last, logits = ys[-1][:, 0], ys[-1] if ys[-1].shape[1] == 3 else None
    if logits is not None:
        _, draw, win = logits.softmax(1).T
        last = torch.logit(win + draw / 2)
    if architecture.skip == "difference":
        last = last + ys[0][:, -2] - ys[0][:, -1]
    divide = truncate if architecture.is_exact else torch.div
    positional = divide(architecture.output_scale * last, architecture.layers[-1].bias_scale)
    if architecture.skip == "last":
        positional = positional + divide(architecture.output_scale * ys[0][:, -1], architecture.layers[0].bias_scale)
    psqt = torch.zeros_like(positional)
    if architecture.psqt:
        own, other = transform("psqt")[:, torch.arange(len(records), device=device), buckets]
        psqt = truncate(own - other, 2)
    return ReferenceOutputs(psqt, positional, first_inputs, logits)


def _activate(name: str, y: torch.Tensor, layer: Layer, architecture: Architecture, rounded: bool) -> torch.Tensor:
    floor = _floor if rounded and not layer.float_bias else torch.div
    linear = floor(_clip(y, layer.ceiling * 2**layer.shift), 2**layer.shift)
    match name:
        case "crelu":
            return linear
        case "screlu":
            return floor(linear * linear, 2**layer.activation_bits)
        case "sqr":
            divisor = 2 ** (2 * layer.shift + layer.activation_bits)
            return floor(_clip(y * y, layer.ceiling * divisor), divisor)
        case "hardswish":
            return functional.hardswish(y)
        case "swiglu":
            gate, value = y.chunk(2, dim=1)
            return functional.hardswish(gate) * value
    return ACTIVATIONS[name].rule(y, layer, Head(architecture, rounded))  # a new activation's record is its definition


def _as(smooth: torch.Tensor, rounded: torch.Tensor) -> torch.Tensor:
    """The value of `rounded` with the gradient of `smooth`."""
    return rounded.detach() + (smooth - smooth.detach())


def _clip(values: torch.Tensor, ceiling: float) -> torch.Tensor:
    """The gradient passes from 0 to `ceiling`, both included."""
    return torch.where((values >= 0) & (values <= ceiling), values, values.detach().clamp(0, ceiling))


def _floor(values: torch.Tensor, divisor: float) -> torch.Tensor:
    """`divisor` is a power of two, so the quotient is exact."""
    return _as(values / divisor, (values / divisor).floor())


def _truncate(values: torch.Tensor, divisor: float) -> torch.Tensor:
    return _as(values / divisor, values.long().div(int(divisor), rounding_mode="trunc"))
