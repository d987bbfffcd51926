"""Architectures for engines other than Stockfish. All their constants follow from a few sizes and scales."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from nnue.architecture.description import MAX_SCALE, Architecture
from nnue.architecture.eval_command import EvalCommand
from nnue.architecture.file_layout import FileLayout
from nnue.architecture.stack import CLIP, ONE, Hidden, Output, single_layer, stack
from nnue.checks import check_range, check_whole
from nnue.errors import NnueError, naming
from nnue.features.buckets import BucketRule, by_piece_count, listed_buckets
from nnue.features.sets import INT16_SHARE, FeatureSet


def build_architecture(
    features: Sequence[FeatureSet],
    width: int,
    *,
    activation: Literal["crelu", "screlu", "pairwise"] = "screlu",
    layers: Sequence[Hidden] = (),
    output_buckets: int | Sequence[int] | BucketRule = 1,
    psqt: bool = False,
    qa: int = 255,
    qb: int = 64,
    eval_scale: int = 400,
    name: str = "custom",
    output: Output = Output(),  # noqa: B008 (frozen)
    shift: int | None = None,
    one: int | None = None,
    clip: Mapping[str, float] | None = None,
    spread: Mapping[str, float] | None = None,
    safe_weight: int | None = None,
    eval_command: EvalCommand | None = None,
    file: FileLayout | None = None,
) -> Architecture:
    """Return the architecture (features → width)×2 → layers → output.

    Args:
        output_buckets: How many, by piece count; the bucket for each of 0 to 32 pieces; or a rule of your own.
        qa: Scale of the transformer's weights.
        qb: Scale of the dense weights. With hidden layers of integers it must be a power of two.
        eval_scale: Engine units in a float output of 1.
        shift: The bits by which the transformer's activations are shifted right. By default the fewest that leave 127.
        one: The accumulator that a first layer with a float bias takes for 1.0. By default `qa`.
        clip: The bound on each named tensor's float weights.
        spread: The standard deviation of each named tensor's starting values.
        safe_weight: Export warns of dense weights beyond this, with which the engine's 16-bit sums may overflow.
        eval_command: How your engine prints its evaluation, for `nnue verify`.
        file: How the net lies in your engine's file. By default in bullet's layout.
    """
    check_range("qa", qa, 1, MAX_SCALE)
    check_range("qb", qb, 1, MAX_SCALE)
    power = 1 if activation == "crelu" else 2
    ceiling = qa - 1 if layers and qa.bit_count() == 1 else qa  # 256 would need a ninth bit for one value
    usual_shift = max((ceiling**power).bit_length() - 7, 0) if layers else 0  # hidden layers read 0 to 127
    shift = usual_shift if shift is None else shift
    check_whole("shift", shift, 0, 24)
    if layers or "f32" in (output.weights, output.bias):
        dense = stack(layers, output, qb, (one or qa) ** power / 2**shift, ONE * 2 ** (usual_shift - shift))
    elif shift:
        raise NnueError("shift needs hidden layers or a float output")
    else:
        dense = (single_layer(output, qa, qb, qa ** (power - 1)),)
        safe_weight = safe_weight or (None if power == 1 else 32767 // qa)
    if one is not None and not (dense[0].float_bias and one in (qa, qa + 1)):
        raise NnueError(f"one must be {qa} or {qa + 1}, and is for a first layer with a float bias")
    limit = min(round(CLIP * qa), INT16_SHARE)
    architecture = Architecture(
        name=name,
        features=limited(features, limit),
        width=width,
        scale=qa,
        activation=activation,
        ceiling=ceiling,
        shift=shift,
        layers=dense,
        buckets=_bucket_rule(output_buckets),
        psqt=psqt,
        output_scale=eval_scale,
        value_divisor=1,
        bias_limit=limit,
        safe_weight=safe_weight,
        engines="engines built for this shape" + (" and file" if file else ", in bullet's layout"),
        eval_command=eval_command,
        file=file,
    )
    with naming("clip"):
        for label, bound in (clip or {}).items():
            check_range(label, bound, 0, 2**20, open_low=True)
            tensor = architecture.tensor_named(label)
            architecture = architecture.with_limit(tensor, bound * architecture.tensors[tensor].scale)
    with naming("spread"):
        spreads = tuple((architecture.tensor_named(label), value) for label, value in (spread or {}).items())
        return replace(architecture, spreads=spreads)


def limited(sets: Sequence[FeatureSet], limit: int) -> tuple[FeatureSet, ...]:
    """Return the sets, with the 16-bit ones trained within ± `limit`."""
    return tuple(replace(features, limits=(-limit, limit)) if features.bits == 16 else features for features in sets)


def _bucket_rule(given: int | Sequence[int] | BucketRule) -> BucketRule:
    if isinstance(given, BucketRule):
        return given
    return listed_buckets(given) if isinstance(given, Sequence) else by_piece_count(given)
