import chess
import numpy as np
import pytest

from data_loader.position.fen import to_board
from nnue.architecture.presets import preset
from nnue.features.listing import list_features
from nnue.step.backends.cuda.lister import CudaLister
from tests.emulator import emulated_kernels
from tests.steps import CPU, GPU, batch, records

BUCKET_ROWS = 704  # of HalfKAv2_hm


def unmoved_pawns(record, perspective):
    board = to_board(record)
    board = board.mirror() if board.turn == bool(perspective) else board
    board = board.transform(chess.flip_horizontal) if chess.square_file(board.king(chess.WHITE)) < 4 else board
    pawns = [(file + rank, chess.Piece.from_symbol(pawn)) for file in "gfhbac" for rank, pawn in ("2P", "7p")]
    return int("".join(str(int(board.piece_at(chess.parse_square(name)) == pawn)) for name, pawn in pawns), 2)


def check_order(count, device):
    architecture = preset("sf15.1")
    lists = CudaLister(architecture, device, True, 0, by_king=True).features(batch(count, device))
    buckets = list_features(architecture.features, records(count))[0].max(axis=2) // BUCKET_ROWS
    pawns = [[unmoved_pawns(record, perspective) for record in records(count)] for perspective in range(2)]
    keys = 4096 * buckets + pawns
    order, places = lists.order.cpu().numpy(), lists.places.cpu().numpy()
    assert np.array_equal(np.take_along_axis(keys, order, 1), np.sort(keys))
    assert np.array_equal(np.take_along_axis(places, order, 1), [np.arange(count)] * 2)


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 257, 50000])
def test_each_perspective_is_sorted_by_its_kings_bucket_and_its_pawns(count):
    check_order(count, GPU)


def test_the_same_on_a_cpu():
    with emulated_kernels():
        check_order(600, CPU)


def test_a_net_without_king_buckets_keeps_the_order_of_its_positions():
    assert CudaLister(preset("screlu"), CPU, True, 0, by_king=True).king_buckets is None
