"""The step's head and loss under autograd, for the portable back end and the fusion levels below `full`."""

import torch

from cuda_kernels.activation import Activation
from cuda_kernels.loss import Curve
from nnue.model.head import Head
from nnue.training.loss import CustomLoss, labels, weighted_errors
from nnue.training.store import Store

CPU_STRETCH = 2**19  # accumulator values that a CPU's cache holds, with what is computed from them


class TorchHead:
    """`activation`, if given, is the kernel that stands in for the transformer's activation."""

    def __init__(self, store: Store, loss: Curve | CustomLoss, quantise: bool, activation: Activation | None) -> None:
        self.store, self.loss, self.activation = store, loss, activation
        self.network = store.network
        self.head = Head(self.network.architecture, quantise)
        self.built_in = self.network.head is None and isinstance(loss, Curve)

    def prepare(self, buckets: torch.Tensor) -> None:
        self.buckets = buckets

    def __call__(
        self, sums: list[torch.Tensor], positions: torch.Tensor, blend: torch.Tensor, learning: bool
    ) -> list[torch.Tensor]:
        """Add the loss to the store's totals. When learning, add the head's gradients, and return those of `sums`."""
        count, net = len(positions), self.network.architecture
        # Someone's own head or loss may look at the batch as a whole.
        length = max(CPU_STRETCH // net.width, 1) if self.built_in and positions.is_cpu else count
        if self.activation or length >= count:
            return self._stretch(sums, positions, blend, self.buckets, learning)
        results = [one if one.is_floating_point() else one.float() for one in sums]
        for start in range(0, count, length):
            these = slice(start, start + length)
            parts = [one[:, these] for one in results]
            gradients = self._stretch(parts, positions[these], blend[these], self.buckets[these], learning)
            for part, gradient in zip(parts, gradients, strict=learning):
                part.copy_(gradient)
        return results

    def _stretch(
        self,
        sums: list[torch.Tensor],
        positions: torch.Tensor,
        blend: torch.Tensor,
        buckets: torch.Tensor,
        learning: bool,
    ) -> list[torch.Tensor]:
        store, net = self.store, self.network.architecture
        first = self.activation.forward(sums[0]) if self.activation else sums[0].float()
        inputs = [one.detach().requires_grad_() for one in (first, *sums[1:])]
        dense = {name: copy.detach().requires_grad_() for name, copy in store.copies.items() if "dense" in name}
        own = {key: parameter for key, parameter in store.parameters.items() if key.startswith("head.")}
        with torch.set_grad_enabled(learning):
            x = inputs[0] if self.activation else self.head.activate(inputs[0])
            raw = self.head.positional(x, buckets, dense) if dense else self.network.custom_output(x, buckets)
            error, weight = self._errors(
                raw + self.head.psqt(inputs[1], buckets) if net.psqt else raw, positions, blend
            )
        store.totals[:2] += torch.stack([error.detach(), weight])
        if not learning:
            return []

        # Leaves are in the units of their integers, so a float's gradient is theirs times their scale. Starting from
        # the transformer's scale spares the largest of them that product.
        leaves = [*inputs, *dense.values(), *own.values()]
        start = torch.full_like(error, net.scale)
        gradients = torch.autograd.grad(error, leaves, start, allow_unused=True, materialize_grads=True)
        scales = {f"{name}.weight": net.tensors[name].scale for name in dense} | dict.fromkeys(own, 1)
        for (key, scale), gradient in zip(scales.items(), gradients[len(inputs) :], strict=True):
            store.part(store.gradients, key).add_(gradient, alpha=scale / net.scale)
        first = self.activation.backward(sums[0], gradients[0]) if self.activation else gradients[0].contiguous()
        return [first, *(one * (net.output_scale / net.scale) for one in gradients[1 : len(inputs)])]

    def _errors(
        self, raw: torch.Tensor, positions: torch.Tensor, blend: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        net = self.network.architecture
        if isinstance(self.loss, Curve):
            return weighted_errors(self.loss, raw / net.value_divisor, positions, blend)
        mean = self.loss(raw / net.output_scale, *labels(positions)).mean()
        return mean * len(raw), raw.new_full((), len(raw))
