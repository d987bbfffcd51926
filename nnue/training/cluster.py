"""Who launched a run's processes, and which device each of them has. Lightning's environments recognise launchers."""

import atexit
import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from nnue.config.resolve import Notice
from nnue.config.settings import RunSettings
from nnue.errors import NnueError
from nnue.step.backends.choice import choose_device
from nnue.step.backends.unused_gpu import why_unused
from nnue.training.ranks import Ranks


@dataclass(frozen=True)
class Cluster:
    environment: ClusterEnvironment
    per_node: int | None
    """The processes that torchrun or SLURM started on this node. None if the run starts its own."""

    @classmethod
    def find(cls) -> "Cluster":
        if TorchElasticEnvironment.detect():
            return cls(TorchElasticEnvironment(), int(os.environ["LOCAL_WORLD_SIZE"]))
        if not SLURMEnvironment.detect() or os.environ["SLURM_NTASKS"] == "1":
            return cls(LightningEnvironment(), None)
        if not (os.environ.get("SLURM_NTASKS_PER_NODE", "").isdigit() and "SLURM_STEP_ID" in os.environ):
            raise NnueError("under SLURM, ask for --ntasks-per-node (one task a GPU) and start the run with srun")
        with warnings.catch_warnings(action="ignore"):
            return cls(SLURMEnvironment(auto_requeue=False), int(os.environ["SLURM_NTASKS_PER_NODE"]))

    @property
    def speaks(self) -> bool:
        """Whether this is the first rank, which is known before any setting is."""
        return (self.environment.global_rank() if self.per_node else self.environment.local_rank()) == 0

    @contextmanager
    def joined(self) -> Iterator[Ranks]:
        """Meets the processes that a launcher started, before anything can fail, so that they can all stop together.

        Processes that the run starts itself join later, inside Lightning.
        """
        environment, joined_before = self.environment, dist.is_available() and dist.is_initialized()
        ranks = Ranks(environment.global_rank(), environment.world_size()) if self.per_node else Ranks()
        if ranks.size > 1 and not joined_before:
            os.environ.update(MASTER_ADDR=environment.main_address, MASTER_PORT=str(environment.main_port))
            dist.init_process_group("gloo", rank=ranks.rank, world_size=ranks.size)
        try:
            yield ranks
        finally:
            if dist.is_available() and dist.is_initialized():
                # gloo's threads live until the Trainer is collected, and abort the process if Python shuts down first.
                atexit.register(gc.collect)
                if not joined_before:
                    dist.destroy_process_group()

    def place(self, settings: RunSettings, notice: Notice) -> "Placement":
        first = choose_device(settings.accelerator, notice=notice)
        cards = _cards(settings, first)
        here = self.per_node or len(cards) or 1
        size = self.environment.world_size() if self.per_node else here
        if size % here:
            raise NnueError(f"every node must run the same number of processes; this one has {here} of {size}")
        if cards and len(cards) != here:
            raise NnueError(f"--gpus names {len(cards)} cards, but {here} processes were started on this node")
        devices = [first] * here
        if first.type == "cuda":
            cards = cards or [index % torch.cuda.device_count() for index in range(here)]
            devices = [torch.device("cuda", card) for card in cards]
        elif settings.process_group_backend == "nccl" and size > 1:
            raise NnueError("--process-group-backend nccl needs GPUs; ranks on CPUs use gloo")
        elif first.type != "cpu" and size > 1:
            raise NnueError(f"several processes cannot train on {first.type}; use --accelerator cpu")
        local_rank = self.environment.local_rank() if size > 1 else 0
        ranks = Ranks(self.environment.global_rank() if self.per_node else local_rank, size, devices[local_rank])
        apart = first.type == "cuda" and len(set(devices)) == here  # NCCL refuses two ranks on one card
        backend = settings.process_group_backend or ("nccl" if apart and dist.is_nccl_available() else "gloo")
        if backend == "nccl" and size > 1 and not dist.is_nccl_available():
            raise NnueError("--process-group-backend nccl: this torch has no NCCL, as none for Windows has; use gloo")
        return Placement(self.environment if size > 1 else LightningEnvironment(), ranks, devices, backend)


@dataclass(frozen=True)
class Placement:
    """Where a run's ranks train."""

    environment: ClusterEnvironment
    ranks: Ranks
    devices: list[torch.device]
    """One for each process on this node."""
    backend: str
    """What carries the gradients between ranks."""


def _cards(settings: RunSettings, first: torch.device) -> list[int]:
    if settings.gpus is None or settings.accelerator in ("cpu", "mps"):
        return []
    present = torch.cuda.device_count() if first.type == "cuda" else 0
    if not present:
        cause = why_unused() or "this machine has no CUDA GPU; leave the flag out to train on the CPU"
        raise NnueError(f"--gpus {settings.gpus}: {cause}")
    cards = list(range(present)) if settings.gpus == "all" else [int(card) for card in settings.gpus.split(",") if card]
    if max(cards) >= present:
        raise NnueError(
            f"--gpus lists cards by number, and this machine's run from 0 to {present - 1}, not {max(cards)}"
        )
    return cards
