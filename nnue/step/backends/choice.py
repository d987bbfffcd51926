"""Where and how the step runs: the settings, and what they come to for a net on a device."""

from collections.abc import Callable

import torch

from cuda_kernels.runtime import support
from nnue.architecture.description import Architecture
from nnue.config.compute import FUSIONS, ComputeSettings, Fusion
from nnue.config.optimizer import OptimizerSettings
from nnue.errors import NnueError
from nnue.model.network import Network
from nnue.progress import Display
from nnue.step.backends import unused_gpu
from nnue.step.backends.cuda.backend import CudaBackend
from nnue.step.backends.cuda.head_terms import obstacle
from nnue.step.backends.numba.backend import NumbaBackend
from nnue.step.backends.protocol import Backend
from nnue.step.backends.torch.backend import TorchBackend
from nnue.step.loss import Loss, is_built_in

_STDERR = Display(on_stderr=True)


def build_backend(
    network: Network,
    batch_size: int,
    device: torch.device,
    loss: Loss,
    optimizer: OptimizerSettings,
    compute: ComputeSettings,
) -> Backend:
    """The back end that the settings come to on this device. It moves `network` there."""
    if uses_kernels(compute, device):
        fusion = fusion_for(compute, network.architecture, is_built_in(network, loss))
        return CudaBackend(network, batch_size, device, loss, optimizer, compute, fusion)
    if device.type == "cpu" and compute.backend == "auto":
        return NumbaBackend(network, device, loss, optimizer, compute)
    return TorchBackend(network, device, loss, optimizer, compute)


def uses_kernels(settings: ComputeSettings, device: torch.device) -> bool:
    """Whether the step runs on the CUDA back end. Raises if the settings ask for what the device cannot do."""
    if settings.backend == "torch" or (settings.backend == "auto" and not support.is_nvidia(device)):
        if settings.fusion not in (None, "none"):
            raise NnueError(f"--fusion {settings.fusion} needs the CUDA back end, and this run is on the portable one")
        return False
    if support.can_run_kernels(device):
        if trouble := unused_gpu.why_cupy_cannot_run():
            raise NnueError(trouble)
        return True
    if not support.is_nvidia(device):
        raise NnueError(f"--backend cuda needs an NVIDIA GPU, and this run's device is {device}")
    if not support.has_cupy():
        major = (torch.version.cuda or "13").split(".")[0]
        raise NnueError(
            f"there is a CUDA GPU here, but its kernels need CuPy, which is not installed. "
            f'In the clone, `pip install ".[cuda{major}]"` brings it; or pass --backend torch to train far more slowly'
        )
    name = torch.cuda.get_device_name(device)
    cure = "pass --backend torch" if unused_gpu.torch_has_code_for(device.index) else "pick another card with --gpus"
    raise NnueError(f"the kernels need a Turing (RTX 20) or newer GPU, not a {name}; {cure}")


def fusion_for(settings: ComputeSettings, architecture: Architecture, built_in: bool) -> Fusion:
    """The level asked for, or else the most that the net allows. `built_in` is what `is_built_in` says."""
    most: Fusion
    if settings.use_fake_act_quantization != settings.use_fake_weight_quantization:
        most, reason = "none", "the fused kernels round both the weights and the activations, or neither"
    elif architecture.width % 4:
        most, reason = "none", "the width is not a multiple of 4"
    else:
        reason = (
            obstacle(architecture) if built_in else "the head, the loss or a term on the activations is a custom one"
        ) or ""
        most = "activation" if reason else "full"
    if settings.fusion and FUSIONS.index(settings.fusion) > FUSIONS.index(most):
        raise NnueError(f"--fusion {settings.fusion} is not possible, as {reason}; use --fusion {most}")
    return settings.fusion or most


def choose_device(accelerator: str = "auto", *, notice: Callable[[str], None] = _STDERR.notice) -> torch.device:
    """The device of this kind, or with "auto" the fastest kind here. Of GPUs, it is the first."""
    if accelerator == "cpu":
        return torch.device("cpu")
    cards = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    has_cuda = any(map(unused_gpu.torch_has_code_for, cards))
    found = {"cuda": has_cuda, "mps": torch.backends.mps.is_available(), "cpu": True}
    kind = next(filter(found.get, found)) if accelerator == "auto" else accelerator
    if not found.get(kind):
        cause = (kind == "cuda" and unused_gpu.why_unused()) or f"torch {torch.__version__} finds no such device here"
        raise NnueError(f"--accelerator {accelerator}: {cause}")
    if kind == "cpu" and (trouble := unused_gpu.why_unused()):
        notice(f"this runs on the CPU, as {trouble}. --accelerator cpu hides this note")
    return torch.device(kind, 0) if kind == "cuda" else torch.device(kind)
