"""The tables of docs/speed.md, in millions of trained positions a second.

    python -m benchmarks.speed DATA [train] [whole] [trainer] [variants] [sweep]

train      the steady state of `nnue train` from DATA
whole      runs of two minutes with the default validations and saves, beside their steady state
trainer    the steady state of sf19 under a plain Trainer, with its progress bar, a CSV logger and a step to a turn
variants   streams, fusion levels and options, on positions already on the GPU
sweep      widths by batch sizes, likewise

DATA is read as with --no-wld-filtered --no-pc-filtered.
"""

import itertools
import sys
from pathlib import Path

import pytorch_lightning as pl
import torch

import nnue
from benchmarks.timing import FILTERS, GPU, resident_positions, steady_speed, train_speed, whole_speed
from nnue.architecture.settings import ArchitectureSettings
from nnue.config.compute import ComputeSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.step.bench import positions_per_second
from nnue.step.train_step import TrainStep

# The steps make each run last about four seconds on an H200.
RUNS = [
    ("sf19", 131072, 900),
    ("sfnnv20", 131072, 900),
    ("sf19", 16384, 3600),
    ("sf15.1", 16384, 8100),
    ("sf17", 16384, 3300),
    (Path(__file__).parents[1] / "examples/engines/pawnocchio.toml", 16384, 4800),
    ("screlu", 16384, 18000),
]
WHOLE_RUNS, WHOLE_SECONDS = RUNS[::3], 120
VARIANTS = {
    "default": {},
    "--streams 1": {"compute": ComputeSettings(streams=1)},
    "--fusion activation": {"compute": ComputeSettings(fusion="activation")},
    "--fusion none": {"compute": ComputeSettings(fusion="none")},
    "--deterministic": {"compute": ComputeSettings(deterministic=True)},
    "--optimizer-name rangerlite": {"optimizer": OptimizerSettings("rangerlite")},
    "--gradient-clip 2": {"optimizer": OptimizerSettings(gradient_clip=2.0)},
    "without rounding": {"compute": ComputeSettings().unrounded()},
}


def speed(network, positions, batch_size, **settings):
    learner = TrainStep(network, batch_size, GPU, **settings)
    return f"{positions_per_second(learner, itertools.cycle(positions.split(batch_size)), 0.4) / 1e6:.1f}"


def train(data):
    for arch, batch_size, steps in RUNS:
        found = train_speed(data, steps, arch=str(arch), batch_size=batch_size, **FILTERS)
        print(f"| `{Path(arch).name}` | {batch_size:,} | {found:.2f} |", flush=True)


def whole(data):
    for arch, batch_size, steps in WHOLE_RUNS:
        settings = {"arch": arch, "batch_size": batch_size} | FILTERS
        steady = train_speed(data, steps, **settings)
        found = whole_speed(data, steps=round(WHOLE_SECONDS * steady * 1e6 / batch_size), **settings)
        print(f"| `{arch}` | {batch_size:,} | {steady:.2f} | {found:.2f} | {found / steady:.1%} |", flush=True)


def trainer(data):
    arch, batch_size, steps = RUNS[2]

    def fit(folder):
        own = pl.Trainer(devices=1, max_steps=10**6, default_root_dir=folder, logger=pl.loggers.CSVLogger(folder))
        own.fit(nnue.NnueModule(arch), nnue.NnueDataModule(data, batch_size=batch_size, validation_size=0, **FILTERS))

    print(f"| `{arch}` | {batch_size:,} | {steady_speed(fit, steps):.2f} |", flush=True)


def variants(data):
    positions = resident_positions(data)
    for arch, batch_size in (("sf19", 131072), ("sf19", 16384), ("sf15.1", 16384)):
        network = nnue.Network(nnue.preset(arch))
        for name, settings in VARIANTS.items():
            print(
                f"| `{arch}` | {batch_size:,} | {name} | {speed(network, positions, batch_size, **settings)} |",
                flush=True,
            )


def sweep(data):
    positions = resident_positions(data)
    for width in (128, 512, 1024, 3072):
        network = nnue.Network(ArchitectureSettings("sf15.1", l1=width).build())
        speeds = [speed(network, positions, batch_size) for batch_size in (1024, 4096, 16384, 131072)]
        print(f"| {width:,} | {' | '.join(speeds)} |", flush=True)


if __name__ == "__main__":
    print(torch.cuda.get_device_name(GPU))
    for table in (train, whole, trainer, variants, sweep):
        if table.__name__ in sys.argv[2:] or not sys.argv[2:]:
            table(sys.argv[1])
