"""A teacher's batches."""

import numpy as np
import pytest
import torch

from data_loader.position.fen import from_fens, to_board
from data_loader.position.labels import has_result, has_score, remove_score
from data_loader.position.positions import Positions
from data_loader.position.tensors import as_records, as_tensor
from nnue.play import lessons
from nnue.play.evaluator import Evaluator
from nnue.play.lessons import Lessons, Starts
from nnue.play.limits import Limits
from nnue.play.streams import PlayedStream
from nnue.play.teacher import Teacher
from nnue.quantised.evaluator import evaluate
from tests.emulator import emulated_kernels
from tests.players import Counter, small_net, stockfish_net
from tests.steps import CPU, GPU, records


@pytest.fixture
def _small_pools(monkeypatch):
    for name, value in {"SLOTS_ON_CPU": 24, "SLOTS_ON_GPU": 24, "ROUNDS": 20, "LIMITS": Limits(1, 4)}.items():
        monkeypatch.setattr(lessons, name, value)


def stream(batch_size, seed=0, net=small_net, device=CPU):
    return PlayedStream(Teacher(Evaluator(net(), device)), batch_size, seed, device)


def take(source, count):
    return torch.cat([next(source) for _ in range(count)])


def pools(source, count):
    starts = source.first_starts()
    for number in range(count):
        pool, starts = source.pool(number, starts, lambda: None)
        yield pool, starts


@pytest.mark.usefixtures("_small_pools")
def test_positions_are_legal_and_varied_with_the_teachers_values_and_no_results():
    served = as_records(take(stream(100, net=stockfish_net), 10))
    assert served["score"].tolist() == evaluate(stockfish_net(), served).value.tolist()
    assert has_score(served).all() and not has_result(served).any()
    boards = [to_board(record) for record in served]
    assert all(board.is_valid() for board in boards) and len({board.epd() for board in boards}) > 800


@pytest.mark.usefixtures("_small_pools")
def test_the_order_goes_by_the_seed_and_resumes_at_any_batch_size():
    whole, first, second = take(stream(600), 2), stream(50), stream(25)
    assert not torch.equal(whole[:50], next(stream(50, seed=1)))
    begun = take(first, 13)
    state = first.state_dict()
    assert state["pool"] > 0 and second.matches(state)
    assert not stream(25, seed=1).matches(state) and not stream(25, net=stockfish_net).matches(state)
    second.load_state_dict(state)
    assert torch.equal(torch.cat([begun, take(second, 22)]), whole)


@pytest.mark.usefixtures("_small_pools")
def test_a_place_among_pools_of_another_length_does_not_match(monkeypatch):
    state = stream(50).state_dict()
    monkeypatch.setattr(lessons, "ROUNDS", 21)
    assert not stream(50).matches(state)


@pytest.mark.usefixtures("_small_pools")
def test_a_stream_keeps_its_place_when_a_wait_is_given_up():
    whole, source, calls = take(stream(400), 2), stream(400), iter(range(lessons.ROUNDS // 2))
    begun, source.while_waiting = next(source), lambda: next(calls)
    with pytest.raises(StopIteration):
        next(source)
    source.close()
    source.while_waiting = lambda: None
    assert torch.equal(torch.cat([begun, next(source)]), whole)


@pytest.mark.usefixtures("_small_pools")
def test_level_games_go_on_across_pools_and_others_go_back_or_make_room(monkeypatch):
    monkeypatch.setattr(lessons, "ROUNDS", 40)
    source = Lessons(Teacher(Counter()), 0)

    def following(fen, random_plies):
        starts = Starts(as_tensor(from_fens([fen] * 24)), torch.full((24,), random_plies))
        pool, (positions, plies) = source.pool(1, starts, lambda: None)
        assert torch.equal(positions[plies == 1], starts.positions[plies == 1])
        assert (Positions(positions).ply[plies == 0] > Positions(starts.positions).ply[0]).all()
        return len(pool) > 0, *torch.bincount(plies.clamp(max=2), minlength=3).tolist()

    level, lopsided = "6k1/5ppp/8/8/8/8/5PPP/6K1 w - - 0 30", "6k1/5ppp/8/8/8/8/5PPP/QQ4K1 b - - 0 30"
    assert following(level, 0) == (True, 24, 0, 0)
    for fen in (lopsided, "6k1/8/8/p7/P7/8/8/6K1 w - - 45 90"):
        _, go_on, go_back, new = following(fen, 0)
        assert not go_on and go_back > new > 0
    assert following(lopsided, 2) == (True, 0, 0, 24)
    bare_kings = "6k1/8/8/8/8/8/8/6K1 w - - 0 90"
    assert following(bare_kings, 2) == (False, 0, 0, 24)
    _, fresh = source.pool(1, Starts(as_tensor(from_fens([bare_kings] * 24)), torch.full((24,), 2)), lambda: None)
    assert len(source.pool(2, fresh, lambda: None)[0]) > 100


def test_common_counts_of_pieces_are_thinned_and_rare_ones_kept():
    positions = torch.zeros((31_000, 6), dtype=torch.int64)
    positions[:, 1], positions[:100, 1] = 2**20 - 1, 2**5 - 1
    chosen = lessons._choose(positions, torch.arange(31_000) < 30_000, key=3)
    assert (chosen < 100).sum() == 100 and len(chosen) == pytest.approx(1100, abs=100) and chosen.max() < 30_000
    assert len(chosen.unique()) == len(chosen) and (chosen[:550] < 100).sum() < 75


@pytest.mark.usefixtures("_small_pools")
def test_the_emulated_kernel_makes_the_twins_pools():
    twins = [pool for pool, _ in pools(Lessons(Teacher(Counter()), 5), 2)]
    with emulated_kernels():
        kernels = [pool for pool, _ in pools(Lessons(Teacher(Counter(uses_kernels=True)), 5), 2)]
    assert all(map(torch.equal, twins, kernels))


def test_relabelling_scales_and_fills_in_scores_and_keeps_the_rest():
    given = records(50).copy()
    remove_score(given, slice(10))
    positions = as_tensor(given.copy())
    found = as_records(Teacher(Evaluator(small_net(), CPU), 2.5).relabelled(positions))
    assert found["score"].tolist() == np.rint(2.5 * evaluate(small_net(), given).value).tolist()
    assert has_score(found).all() and as_records(positions).tobytes() == given.tobytes()
    assert all((found[name] == given[name]).all() for name in ("types", "result", "move", "ply"))


@pytest.mark.gpu
@pytest.mark.usefixtures("_small_pools")
def test_a_gpu_serves_the_twins_batches():
    on_cpu, on_gpu = (take(stream(100, net=stockfish_net, device=device), 20) for device in (CPU, GPU))
    assert on_gpu.is_cuda and torch.equal(on_gpu.cpu(), on_cpu)


@pytest.mark.gpu
def test_a_full_gpu_resumes_exactly_with_the_teachers_values():
    first, second = (stream(2**20, net=stockfish_net, device=GPU) for _ in range(2))
    while first.state_dict()["pool"] < 2:
        next(first)
    second.load_state_dict(first.state_dict())
    served = take(first, 16)
    assert torch.equal(served, take(second, 16))
    some = as_records(served[::4001])
    assert some["score"].tolist() == evaluate(stockfish_net(), some).value.tolist()
    teacher = Teacher(Evaluator(stockfish_net(), GPU))
    assert torch.equal(teacher.relabelled(served[:200_000]), served[:200_000])
