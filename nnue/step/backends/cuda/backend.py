"""Puts the CUDA back end together."""

from itertools import takewhile

import torch

from cuda_kernels.head.loss import Curve
from cuda_kernels.runtime import graphs
from cuda_kernels.transformer import hot_rows, tuning
from cuda_kernels.transformer.sorting import MAX_ENTRIES
from nnue.architecture.description import Architecture
from nnue.config.compute import ComputeSettings, Fusion
from nnue.config.optimizer import OptimizerSettings
from nnue.errors import NnueError
from nnue.model.network import Network
from nnue.step.backends.cuda.head import FusedActivationHead, FusedHead
from nnue.step.backends.cuda.lister import CudaLister
from nnue.step.backends.cuda.optimizer import CudaOptimizer
from nnue.step.backends.cuda.torch_tail import TorchTailHead
from nnue.step.backends.protocol import Backend, StepHead
from nnue.step.backends.torch.head import TorchHead
from nnue.step.loss import Loss
from nnue.step.parameters import Parameters
from nnue.step.rounded_copy import Encoding


class CudaBackend(Backend):
    """The transformer and the optimizer run in our kernels, and as much of the head as `fusion` says."""

    lister: CudaLister
    head: StepHead

    def __init__(
        self,
        network: Network,
        batch_size: int,
        device: torch.device,
        loss: Loss,
        optimizer: OptimizerSettings,
        compute: ComputeSettings,
        fusion: Fusion,
    ) -> None:
        architecture, rounded = network.architecture, compute.use_fake_weight_quantization
        self.fusion, self.parallel = fusion, compute.streams == 2
        self.description = f"cuda, fusion {fusion}, {'2 streams' if self.parallel else '1 stream'}"
        # A graph would freeze whatever the user's code decides in Python. Only `TorchTailHead` keeps that out of it.
        all_ours = not network.own_part and isinstance(loss, Curve)
        self.replayed = (all_ours or fusion == "full") and graphs.possible(device)

        packed = architecture.width % 4 == 0 if rounded else fusion != "none"
        byte_rows = _byte_rows(architecture) if packed and rounded else 0
        encoding = Encoding(rounded, packed, half=fusion == "full", byte_rows=byte_rows)
        self.lister = CudaLister(architecture, device, self.parallel, encoding.byte_rows, by_king=fusion == "full")
        if batch_size * self.lister.tables.slots >= MAX_ENTRIES:
            raise NnueError(f"a batch of {batch_size:,} positions on one GPU is too large; lower --batch-size")
        self.parameters = Parameters(network, device, encoding, fixed_point=compute.deterministic)
        if fusion == "full" and all_ours and isinstance(loss, Curve):
            self.head = FusedHead(self.parameters, loss)
        elif fusion == "full":
            self.head = TorchTailHead(self.parameters, loss, compute.use_fake_act_quantization)
        else:
            head = FusedActivationHead if fusion == "activation" else TorchHead
            self.head = head(self.parameters, loss, compute.use_fake_act_quantization)
        self.optimizer = CudaOptimizer(self.parameters, optimizer, batch_size)

    def tune(self, positions: torch.Tensor) -> None:
        if not graphs.possible(positions.device):
            return
        parameters, gradient_type = self.parameters, torch.float32 if self.fusion == "none" else torch.bfloat16
        # Hot rows' sums are rounded floats, whose last bits would depend on which rows were chosen.
        exact = gradient_type == torch.float32 or parameters.fixed_point
        allow_hot = not exact and self.lister.tables.distinct and hot_rows.possible(positions.device)
        lists, table, into = self.lister.features(positions), parameters.copy.tables[0], parameters.table_gradients[0]
        self.lister.configs = tuning.fastest_configs(lists, table, gradient_type, into, allow_hot)
        if isinstance(self.head, FusedHead) and self.head.in_one_kernel and not parameters.fixed_point:
            self.head.prepare(self.lister.buckets(positions), lists.places)
            self.head.choose_by_timing(lists.transformer_forward(parameters.copy.tables), positions)


def _byte_rows(architecture: Architecture) -> int:
    """The rows of the leading feature sets whose weights fit int8."""
    specs = (architecture.tensors[f"features{i}_weight"] for i in range(len(architecture.features)))
    return sum(spec.shape[0] for spec in takewhile(lambda spec: spec.low >= -128 and spec.high <= 127, specs))
