import dataclasses
import math

import numpy as np
import pytest

from data_loader import DataError, DataSettings, Filters
from data_loader.filters.cpu import CpuFilters
from data_loader.position.fen import to_board
from tests.games import EDGE_CASES, all_records, sample


def only(**changes):
    return dataclasses.replace(Filters.none(), pc_filtered=False, **changes)


def kept(records, filters, key=0, **format):
    return CpuFilters(filters, **format).apply(records, key)[0]


def piece_counts(records):
    return np.bincount(np.bitwise_count(np.bitwise_or.reduce(records["types"], 1)), minlength=33)


@pytest.fixture(scope="module")
def small(real_data):
    return all_records(real_data / "stockfish/small.binpack")


@pytest.mark.parametrize(
    ("filters", "official"),
    [
        (Filters(), 33522),
        (Filters(wld_filtered=False, soft_early_fen_skipping=0), 39144),
        (Filters(random_fen_skipping=3, early_fen_skipping=28), 7837),
        (Filters(simple_eval_skipping=500), 15097),
    ],
)
def test_keeps_as_many_as_nnue_pytorch(small, filters, official):
    """Its own passes differ by up to 6%."""
    assert np.mean([len(kept(small, filters, key)) for key in range(8)]) == pytest.approx(official, rel=0.06)


def test_single_steps_on_a_real_file(small):
    left = CpuFilters(Filters()).apply(small)[1]
    assert (left["score 32002"], left["--placeholder-filtered"]) == (434921 - 10200, 377630)
    scored = small.copy()
    scored["score"] = small["score"].clip(max=32000)
    assert len(kept(scored, only(filtered=True))) == 434921 - 100627
    assert len(kept(scored, only(wld_filtered=True))) == pytest.approx(237405, abs=1000)


def test_markers_and_placeholders_are_dropped():
    records = sample()[:8].copy()
    records["score"] = [300, 0, 32002, 0, 50, 0, 300, 0]
    records["ply"] = [1, 2, 3, 4, 5, 6, 7, 1]
    records["result"] = 1
    assert kept(records, only(placeholder_filtered=True))["ply"].tolist() == [1, 5, 6, 7, 1]
    assert kept(records, only())["ply"].tolist() == [1, 2, 4, 5, 6, 7, 1]
    records["result"] = 0
    assert len(kept(records, only(placeholder_filtered=True))) == 7


def test_checks_captures_and_material_match_python_chess():
    records = kept(all_records(EDGE_CASES), only())
    quiet, gaps = [], []
    for record in records:
        board = to_board(record)
        quiet.append(not board.is_check() and board.color_at(int(record["move"]) >> 2 & 63) != (not board.turn))
        values = [(0, 208, 781, 825, 1276, 2538, 0)[p.piece_type] * (p.color - 0.5) for p in board.piece_map().values()]
        gaps.append(abs(2 * sum(values)))
    assert kept(records, only(filtered=True)).tobytes() == records[quiet].tobytes()
    assert kept(records, only(simple_eval_skipping=781)).tobytes() == records[np.array(gaps) >= 781].tobytes()


def test_early_and_random_skipping():
    assert kept(sample(), only(early_fen_skipping=28))["ply"].min() == 29
    one, other = (kept(sample(), only(random_fen_skipping=3), key) for key in (1, 2))
    assert len(one) == pytest.approx(len(sample()) / 4, rel=0.02)
    assert one[:100].tobytes() != other[:100].tobytes()


def test_soft_early_skipping_follows_its_points():
    records = sample()[:200_000].copy()
    records["ply"] = np.arange(len(records)) % 40
    points = {"ply_x1": 2, "ply_y1": 0.2, "ply_x2": 4, "ply_y2": 0.8, "ply_x3": 8, "ply_y3": 0, "ply_x4": 20}
    shares = np.bincount(kept(records, only(soft_early_fen_skipping=30, ply_y4=0.5, **points))["ply"]) / 5000
    assert shares[[0, 2, 3, 4, 8, 20, 25, 30]] == pytest.approx([0.2, 0.2, 0.5, 0.8, 0, 0.5, 0.75, 1], abs=0.025)


def test_the_piece_count_curve_goes_through_its_points():
    weights = Filters(pc_y0=0.1, pc_y1=0.2, pc_y2=0.9, pc_y3=0.4, pc_y4=0.3).piece_count_weights()
    assert weights[::8] == pytest.approx([0.1, 0.2, 0.9, 0.4, 0.3])
    assert Filters().piece_count_weights()[4] == pytest.approx(0.2 + 0.25 * (0.4 * 0.5 - 0.5 * 0.5))


@pytest.mark.parametrize("filters", [Filters(), Filters(pc_y1=1, pc_y2=0.5, pc_y4=0.1)])
def test_the_sampler_gives_the_wanted_distribution_at_a_steady_rate(filters):
    passes = [kept(sample(), filters, key) for key in range(12)]
    sizes = [len(records) for records in passes]
    assert max(sizes) < 1.1 * min(sizes)
    counts, wanted = piece_counts(np.concatenate(passes))[4:], filters.piece_count_weights()[4:]
    assert counts / counts.sum() == pytest.approx(wanted / wanted.sum(), rel=0.15)


def test_the_sampler_goes_off_with_the_other_filters_or_on_request():
    assert len(kept(sample(), Filters.none())) == len(sample())
    assert len(kept(sample(), dataclasses.replace(Filters.none(), early_fen_skipping=0))) < len(sample()) / 5
    assert len(kept(sample(), Filters(pc_filtered=False))) > 5 * len(kept(sample(), Filters()))


def test_steps_that_a_format_cannot_support_are_left_out():
    records = sample()[:20_000].copy()
    records["ply"] = records["move"] = 0
    filters = Filters(early_fen_skipping=10, pc_filtered=False)
    assert len(filters.unsupported(has_moves=False, has_ply=False)) == 5
    assert not filters.unsupported(has_moves=True, has_ply=True)
    left = kept(records[:2000], filters, has_ply=False)
    assert len(left) == sum(not to_board(record).is_check() for record in records[:2000])


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Filters, "random_fen_skipping", -1),
        (Filters, "early_fen_skipping", 10**30),
        (Filters, "ply_x3", 5),
        (Filters, "ply_y1", 1.5),
        (Filters, "pc_y2", math.nan),
        (DataSettings, "data_weights", (1, math.inf)),
        (DataSettings, "data_weights", (0, 0)),
        (DataSettings, "score_factor", (0,)),
        (DataSettings, "validation_share", 1),
        (DataSettings, "validation_share", math.nan),
        (DataSettings, "loader_memory", 0),
        (DataSettings, "num_workers", 0),
    ],
)
def test_flags_out_of_range_are_refused(kind, name, value):
    with pytest.raises(DataError, match="--" + name.replace("_", "-")):
        kind(**{name: value})
