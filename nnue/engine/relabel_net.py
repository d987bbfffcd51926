"""New scores for existing positions, from a net: the value that its engine would compute, on any device."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from data_loader.filters.settings import NO_SCORE
from data_loader.position.labels import give_score
from data_loader.position.record import Records
from nnue.engine.relabel import slices
from nnue.engine.settings import LARGEST_SCORE
from nnue.model.network import Network
from nnue.quantised.evaluator import BLOCK, Integers, evaluate, value_of
from nnue.quantised.net import Net

GPU_VALUES = 2**25  # accumulator values of one perspective in a batch, which bounds the GPU's memory


def relabel_by_net(
    blocks: Iterable[Records], net: Net, device: torch.device, threads: int, stop: threading.Event | None = None
) -> Generator[Records, None, None]:
    """Yield the records in order, their scores in the net's own units, until `stop` is set."""
    if device.type == "cuda":
        values, size, threads = network_values(net, device), GPU_VALUES // net.architecture.width, 1
    else:
        values, size = (lambda records: evaluate(net, records).value), BLOCK
    with ThreadPoolExecutor(threads) as executor:
        for block in slices(blocks, 16 * threads * size):
            scores = np.concatenate(list(executor.map(values, slices([block], size))))
            records = block.copy()
            give_score(
                records, np.where(block["score"] == NO_SCORE, NO_SCORE, scores.clip(-LARGEST_SCORE, LARGEST_SCORE))
            )
            yield records
            if stop and stop.is_set():
                break


def network_values(net: Net, device: torch.device) -> Callable[[Records], Integers]:
    """Return a function that gives the evaluator's `value` through a `Network`, whose raw outputs are exact."""
    network = Network(net.architecture)
    network.load_weights(net.weights())
    network.to(device).requires_grad_(False)

    def values(records: Records) -> Integers:
        return value_of(net.architecture, *(part.long().cpu().numpy() for part in network.raw(records)))

    return values
