"""The speed of `--recipe stockfish-master` beside that of plain `sfnnv20`, in millions of trained positions a second.

    python -m benchmarks.recipe DATA [FLAGS OF nnue train]

Each is the steady state of `nnue train` from DATA at batch 131,072. The recipe rounds from the first step, and trains
all 192 stacks, as the plain run does. Flags go to both, so `--filters stockfish` leaves out the cost of the recipe's
filters, which depends on the data and the host.
"""

import sys

from benchmarks.timing import train_speed
from nnue.cli.train import given_options
from nnue.cli.train_spellings import translate
from nnue.config.recipe import overlay, read_recipe
from nnue.config.settings import typed

RECIPE = read_recipe("stockfish-master")[0] | {"max_epochs": None, "fake_quant_warmup_steps": 0}
RUNS = {"sfnnv20": {"arch": "sfnnv20"}, "stockfish-master": RECIPE}
EVERY_RUN = {"batch_size": 131072, "validation_size": 0}
STEPS = 750


def table(arguments):
    flags, speeds = typed(given_options(translate(arguments, print))), []
    (data,) = flags.pop("data")
    for name, options in RUNS.items():
        speeds.append(train_speed(data, STEPS, **overlay(options | EVERY_RUN, flags)))
        print(f"| `{name}` | {speeds[-1]:.1f} | {speeds[-1] / speeds[0]:.1%} |", flush=True)


if __name__ == "__main__":
    table(sys.argv[1:])
