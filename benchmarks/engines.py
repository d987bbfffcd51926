"""The engines' table of docs/speed.md, in millions of trained positions a second.

    python -m benchmarks.engines DATA

Each net of examples/engines trains beside the same transformer under an int8 head (16 dual, 32, 1), on positions
already on the GPU. They are read as with --no-wld-filtered --no-pc-filtered.
"""

import itertools
import sys
from pathlib import Path

import torch

import nnue
from benchmarks.timing import GPU, resident_positions
from nnue.architecture.settings import ArchitectureSettings
from nnue.config.compute import ComputeSettings
from nnue.step.bench import positions_per_second
from nnue.step.train_step import TrainStep

BATCH_SIZE = 16384
EXAMPLES = Path(__file__).parents[1] / "examples/engines"


def with_int8_head(architecture):
    return nnue.build_architecture(
        architecture.features,
        architecture.width,
        activation=architecture.activation,
        layers=[nnue.Hidden(16, "dual"), nnue.Hidden(32)],
        output_buckets=architecture.buckets,
        qa=architecture.scale,
    )


def speed(architecture, positions):
    step = TrainStep(nnue.Network(architecture), BATCH_SIZE, GPU, compute=ComputeSettings(fusion="full"))
    return positions_per_second(step, itertools.cycle(positions.split(BATCH_SIZE)), 0.4) / 1e6


if __name__ == "__main__":
    print(torch.cuda.get_device_name(GPU))
    positions = resident_positions(sys.argv[1])
    for path in sorted(EXAMPLES.glob("*.toml")):
        architecture = ArchitectureSettings(str(path)).build()
        own, int8 = speed(architecture, positions), speed(with_int8_head(architecture), positions)
        print(f"| `{path.stem}` | {own:.1f} | {int8:.1f} | {own / int8:.0%} |", flush=True)
