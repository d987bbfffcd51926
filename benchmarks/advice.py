"""Elo for the same GPU time, by batch size, rate, rounding, optimizer and clipping.

    python -m benchmarks.advice TEACHER [TRIAL ...]

Each trial trains `sf15.1` on the same positions of the teacher's, which are already on the GPU, for as many steps as
fill SECONDS. The rate follows a cosine to zero. The exported net then plays the teacher in the built-in search.
"""

import itertools
import sys
from functools import partial
from typing import NamedTuple

import torch

import nnue
from benchmarks.timing import GPU
from nnue.config.compute import ComputeSettings
from nnue.config.loss import LossSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.config.schedules import LrSettings
from nnue.engine import elo
from nnue.engine.match import Standing
from nnue.engine.openings import read_book
from nnue.engine.settings import MatchSettings, SearchSettings
from nnue.play.evaluator import Evaluator
from nnue.play.match import play_match
from nnue.play.streams import PlayedStream
from nnue.play.teacher import Teacher
from nnue.quantised.net import Net
from nnue.step.bench import positions_per_second
from nnue.step.train_step import TrainStep

SECONDS, WARM_UP = 8, 0.02
PART, PARTS = 2**20, 384  # of the positions
MATCH = MatchSettings(32768, search=SearchSettings(nodes=50))


class Trial(NamedTuple):
    batch_size: int = 65536
    lr: float = 3.5e-3
    rounded_share: float = 1.0
    """Of the steps, at the end."""
    optimizer: OptimizerSettings = OptimizerSettings()
    muon_lr: float = 0.0
    unclipped: tuple[str, ...] = ()
    """Tensors that may fill their type."""
    loss: LossSettings = LossSettings(out_scaling=340)
    seed: int = 0


RANGER_LITE = OptimizerSettings("rangerlite", gradient_clip=2.0)
TRIALS = {
    "base": Trial(),
    "another seed": Trial(seed=1),
    "rate 1.75e-3": Trial(lr=1.75e-3),
    "rate 7e-3": Trial(lr=7e-3),
    "batch 16,384, rate 8.75e-4": Trial(16384, 8.75e-4),
    "batch 16,384, rate 1.75e-3": Trial(16384, 1.75e-3),
    "batch 131,072": Trial(131072),
    "rounding late": Trial(rounded_share=0.1),
    "rounding never": Trial(rounded_share=0),
    "RangerLite": Trial(optimizer=RANGER_LITE),
    "RangerLite, rate 1.4e-2": Trial(lr=1.4e-2, optimizer=RANGER_LITE),
    "Muon": Trial(muon_lr=0.01),
    "decay": Trial(optimizer=OptimizerSettings(ft_weight_decay=0.05, virtual_ft_weight_decay=0.05, adamw_beta2=0.99)),
    "wider loss": Trial(loss=LossSettings(in_scaling=500, out_scaling=500, pow_exp=2)),
    "no clipping beyond upstream's": Trial(
        unclipped=("transformer_bias", "features0_weight", "dense1_weight", "dense2_weight")
    ),
}


def phases(trial):
    """The share of the steps and the settings of each part of the run."""
    both = (1 - trial.rounded_share, ComputeSettings().unrounded()), (trial.rounded_share, ComputeSettings())
    return [(share, compute) for share, compute in both if share]


def network_of(trial):
    architecture = nnue.preset("sf15.1")
    for name in trial.unclipped:
        architecture = architecture.with_limit(name, 2**15)
    return nnue.Network(architecture, seed=trial.seed)


def train_step_of(trial, network, compute):
    own = {"w1 w2": partial(torch.optim.Muon, lr=trial.muon_lr, weight_decay=0)} if trial.muon_lr else None
    settings = {"loss": trial.loss, "optimizer": trial.optimizer, "optimizers": own, "full_lr": trial.lr}
    return TrainStep(network, trial.batch_size, GPU, compute=compute, **settings)


def batches_of(trial, parts):
    return (batch for part in itertools.cycle(parts) for batch in part.split(trial.batch_size))


def steps_of(trial, parts):
    """How many fill SECONDS."""
    network, batches, seconds = network_of(trial), batches_of(trial, parts), 0
    for share, compute in phases(trial):
        seconds += share * trial.batch_size / positions_per_second(train_step_of(trial, network, compute), batches, 0.2)
    return round(SECONDS / seconds)


def trained(trial, parts, steps):
    network, batches, state, done = network_of(trial), batches_of(trial, parts), None, 0
    schedule = LrSettings(trial.lr, "cosine", warmup_steps=round(WARM_UP * steps))
    for share, compute in phases(trial):
        train_step = train_step_of(trial, network, compute)
        if state:
            train_step.load_state_dict(state)
        for _ in range(round(share * steps)):
            train_step.run(next(batches), schedule.lr_at(done, steps, 0), 1.0, leave_open=True)
            done += 1
        state = train_step.state_dict()
    return Net.from_weights(network.architecture, train_step.weights())


def elo_against(net, teacher):
    standing = Standing()
    for pair in play_match([Evaluator(net, GPU), teacher], read_book(MATCH.openings), MATCH):
        standing.add(pair)
    return elo.estimate(standing.pairs)


def teachers_positions(teacher):
    with PlayedStream(Teacher(teacher), PART, 0, GPU) as stream:
        return [next(stream).clone() for _ in range(PARTS)]


def main(path, *names):
    teacher = Evaluator(nnue.read_net(path), GPU)
    parts = teachers_positions(teacher)
    for name in names or TRIALS:
        trial = TRIALS[name]
        steps = steps_of(trial, parts)
        found = elo_against(trained(trial, parts, steps), teacher)
        cells = f"{steps * trial.batch_size / 1e6:.0f} M | {found.elo:+.0f} ± {(found.high - found.low) / 2:.0f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
