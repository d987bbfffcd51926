"""The built-in search's speed in self-play, on a GPU.

    python -m benchmarks.search NET [--nodes N] [--sweep]

Games start from all through the bundled sample's games, so that a short run meets the mix of a long one. The clock
covers the host's work too, but not writing a file. --sweep also times other paces and numbers of games at once.
"""

import argparse
import threading
import time

import torch

import nnue
from benchmarks.timing import GPU
from cuda_kernels.runtime import graphs
from data_loader.position.fen import from_fens
from data_loader.position.tensors import as_positions
from nnue.play import arena
from nnue.play.arena import KERNEL_PACE, Arena, Pace, Rules
from nnue.play.evaluator import Evaluator
from nnue.play.games import Games, midgame_book
from nnue.play.limits import DEFAULT_NODES, Limits

WARM_UP = 1  # second, in which the tables fill and the batch finds its size
SWEEP = [(1536, Pace(3, 1, 8)), (1536, Pace(3, 3, 8)), (1536, Pace(2, 2, 8)), (768, KERNEL_PACE), (2048, KERNEL_PACE)]


def speed(evaluator, book, limits, pace, seconds, slots=2**20):
    """The games at once, and the evaluations and positions a second."""
    games = Games(Arena([evaluator], Rules(limits), slots, pace), book)
    marks, stop = [], threading.Event()

    def wanted():
        evaluations = games.arena.evaluations()
        now = time.perf_counter()
        if evaluations:
            marks.append((now, evaluations, games.finished_plies + int(games.running_plies.sum())))
            if now > marks[0][0] + WARM_UP + seconds:
                stop.set()
        return slots

    for _ in games.in_order(wanted, stop):
        pass
    first = next((mark for mark in marks[:-1] if mark[0] >= marks[0][0] + WARM_UP), marks[-2])
    took, evaluations, positions = (end - start for start, end in zip(first, marks[-1], strict=True))
    return games.arena.slots, evaluations / took, positions / took


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("net")
    parser.add_argument("--nodes", type=int, default=DEFAULT_NODES)
    parser.add_argument("--sweep", action="store_true")
    flags = parser.parse_args()
    evaluator, book, limits = Evaluator(nnue.read_net(flags.net), GPU), midgame_book(), Limits.of(nodes=flags.nodes)

    positions = as_positions(from_fens(book.fens), GPU).repeat(8, 1)
    alone = len(positions) / graphs.milliseconds(lambda: evaluator.values(positions), GPU) / 1e3
    print(f"{torch.cuda.get_device_name(GPU)}, {evaluator.net.architecture.name}, {flags.nodes} nodes a move")
    print(f"the forward pass alone: {alone:.1f} M evaluations/s", flush=True)

    def report(pace, seconds, **more):
        slots, evaluations, plies = speed(evaluator, book, limits, pace, seconds, **more)
        rates = f"{evaluations / 1e6:.2f} M evaluations/s, {plies / 1e3:,.1f} k positions/s"
        print(f"{slots:,} games at once, {pace}: {rates}", flush=True)

    report(KERNEL_PACE, 3)
    report(KERNEL_PACE, 0.3, slots=384)
    for arena.SLOTS_PER_MULTIPROCESSOR, pace in SWEEP * flags.sweep:
        report(pace, 2)


if __name__ == "__main__":
    main()
