"""Where and how the step runs: the settings, and what they come to for a net on a device."""

import importlib.util
from dataclasses import dataclass
from typing import Literal, get_args

import torch

from cuda_kernels import runtime
from nnue.errors import NnueError
from nnue.model.architecture import Architecture
from nnue.training.step.fused_head import obstacle

Fusion = Literal["none", "activation", "full"]
FUSIONS: tuple[Fusion, ...] = get_args(Fusion)


@dataclass(frozen=True)
class ComputeSettings:
    """How the step runs."""

    backend: Literal["auto", "cuda", "torch"] = "auto"
    """Our CUDA kernels, or plain torch. auto: the kernels on an NVIDIA GPU, and torch with Numba loops on a CPU."""
    fusion: Fusion | None = None
    """What runs in our kernels after the transformer: nothing, its activation, or head and loss too. Unset: most."""
    streams: Literal[1, 2] = 2
    """2 runs each perspective on its own CUDA stream; 1 runs everything on one."""
    deterministic: bool = False
    """The same seed gives the same net on a GPU, bit for bit, as it always does on a CPU. Slower."""
    use_fake_act_quantization: bool = True
    """Round activations in training as the engine does."""
    use_fake_weight_quantization: bool = True
    """Round weights in training as export does."""

    def __post_init__(self) -> None:
        choices = {
            "backend": ("auto", "cuda", "torch"),
            "fusion": (*FUSIONS, None),
            "streams": (1, 2),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                listed = ", ".join(map(str, filter(None, allowed)))
                raise NnueError(f"--{name} must be one of {listed}, not {getattr(self, name)!r}")

    def uses_kernels(self, device: torch.device) -> bool:
        if self.backend == "torch" or (self.backend == "auto" and not runtime.is_nvidia(device)):
            if self.fusion not in (None, "none"):
                raise NnueError(f"--fusion {self.fusion} needs the CUDA back end, and this run is on the portable one")
            return False
        if runtime.available(device):
            return True
        if not runtime.is_nvidia(device):
            raise NnueError(f"--backend cuda needs an NVIDIA GPU, and this run's device is {device}")
        if importlib.util.find_spec("cupy") is None:
            major = (torch.version.cuda or "13").split(".")[0]
            raise NnueError(
                f"there is a CUDA GPU here, but its kernels need CuPy, which is not installed. "
                f"Install it with `pip install cupy-cuda{major}x`, or pass --backend torch to train far more slowly"
            )
        name = torch.cuda.get_device_name(device)
        raise NnueError(f"the kernels need a Turing (RTX 20) or newer GPU, not a {name}; pass --backend torch")

    def fusion_for(self, net: Architecture, built_in: bool) -> Fusion:
        """The level asked for, or else the most that the net allows. `built_in`: no custom head or loss."""
        most: Fusion
        if not (self.use_fake_act_quantization and self.use_fake_weight_quantization):
            most, reason = "none", "the fused kernels compute in integers, and quantisation is off"
        elif net.width % 4:
            most, reason = "none", "the width is not a multiple of 4"
        else:
            reason = (obstacle(net) if built_in else "the head or the loss is a custom one") or ""
            most = "activation" if reason else "full"
        if self.fusion and FUSIONS.index(self.fusion) > FUSIONS.index(most):
            raise NnueError(f"--fusion {self.fusion} is not possible, as {reason}; use --fusion {most}")
        return self.fusion or most


def choose_device(accelerator: str = "auto", index: int = 0) -> torch.device:
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind = next(filter(found.get, found)) if accelerator == "auto" else accelerator
    if not found.get(kind):
        raise NnueError(f"--accelerator {accelerator}: torch {torch.__version__} finds no such device here")
    if kind != "cuda":
        return torch.device(kind)
    if index >= torch.cuda.device_count():
        raise NnueError(f"there is no GPU {index}: torch finds {torch.cuda.device_count()}, counted from 0")
    return torch.device("cuda", index)
