"""The sparse passes against one-hot products. The numbers are whole, so every comparison is exact."""

import pytest
import torch

from cuda_kernels.positions.ordering import KingOrder
from cuda_kernels.runtime.gradient import FIXED_ONE
from cuda_kernels.runtime.kernels import Kernels
from cuda_kernels.transformer import hot_rows, tuning
from cuda_kernels.transformer.lists import CudaLists, LaunchConfigs
from cuda_kernels.transformer.packing import as_bytes, pack, pack_bytes
from nnue.model.reference import one_hot
from nnue.step.check import compare_transformer, random_lists
from tests.steps import GPU

pytestmark = pytest.mark.gpu
ROWS = 301


def whole_numbers(reach, *shape):
    return torch.randint(-reach, reach + 1, shape, device=GPU, generator=torch.Generator(GPU).manual_seed(sum(shape)))


def sparse(lists, parallel=True):
    return CudaLists(lists, (lists >= 0).sum(2).int(), parallel)


def sort_and_go_forward(passes, tables):
    passes.sort(len(tables[0]))
    return passes.transformer_forward(tables)


def check_integer_passes(positions, width, parallel=True, configs=(), buffer=torch.float32):
    lists, table = random_lists(positions, ROWS, 32, GPU), whole_numbers(1000, ROWS, width)
    gradients = whole_numbers(4, 2, positions, width).bfloat16()
    passes, found = sparse(lists, parallel), torch.zeros((ROWS, width), dtype=buffer, device=GPU)
    passes.configs = LaunchConfigs(*configs)
    (sums,) = sort_and_go_forward(passes, [pack(table)])
    passes.transformer_backward([gradients], [found])
    expected = 0
    for perspective in range(2):
        inputs = one_hot(lists[perspective], ROWS)
        assert torch.equal(sums[perspective], (inputs @ table.double()).short())
        expected += inputs.T @ gradients[perspective].double()
    assert torch.equal(passes.touched.nonzero().flatten(), lists[lists >= 0].unique().long())
    assert torch.equal(found.double() / (FIXED_ONE if buffer == torch.int64 else 1), expected)


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize(
    ("positions", "width"),
    [(1, 16), (2, 3072), (33, 20), (777, 1000), (65535, 16), (65537, 128), (131072, 1024), (131072, 3072)],
)
def test_integer_passes(positions, width, parallel):
    check_integer_passes(positions, width, parallel)


@pytest.mark.parametrize("streams", [1, 2])
@pytest.mark.parametrize(("positions", "width"), [(1, 16), (100, 17), (5, 1), (1000, 3072), (65537, 50), (131072, 256)])
def test_autograd_module(positions, width, streams):
    assert [one for one in compare_transformer(positions, width, GPU, streams) if not one.passed] == []


def test_a_card_that_is_not_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    assert [one for one in compare_transformer(1000, 256, torch.device("cuda", 1), 2) if not one.passed] == []


def test_offsets_past_two_gigabytes():
    if torch.cuda.mem_get_info()[0] < 30 * 2**30:
        pytest.skip("needs 30 GB of GPU memory")
    assert [one for one in compare_transformer(131072, 4224, GPU, 2) if not one.passed] == []


def test_every_launch_config():
    for i in range(max(len(tuning.FORWARD), len(tuning.BACKWARD))):
        configs = (tuning.FORWARD[i % len(tuning.FORWARD)], tuning.BACKWARD[i % len(tuning.BACKWARD)])
        check_integer_passes(3001, 1024, configs=configs)


@pytest.mark.parametrize(("width", "byte_rows"), [(4, 150), (20, 1), (1000, ROWS), (1024, 290)])
def test_byte_rows(width, byte_rows):
    """Lists of every length, the longest of which hold enough bytes for their sum to carry."""
    lists = random_lists(999, ROWS, 600, GPU)
    lists = torch.where(lists < 0, ROWS, lists).sort().values
    lists[lists == ROWS] = -1
    table = whole_numbers(200, ROWS, width)
    table[:byte_rows].clamp_(-128, 127)
    packed = pack(table)
    as_bytes(packed[:byte_rows]).copy_(pack_bytes(table[:byte_rows]))
    passes = CudaLists(lists, (lists >= 0).sum(2).int(), byte_rows=byte_rows)
    for shape in tuning.FORWARD:
        passes.configs = LaunchConfigs(shape)
        (sums,) = passes.transformer_forward([packed])
        assert torch.equal(sums.double(), one_hot(lists, ROWS) @ table.double())


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("positions", "hot", "sections"), [(1, 32, 4), (1001, 64, 7), (4096, 288, 16), (4100, 288, 2)])
def test_hot_rows(positions, hot, sections, shuffled):
    if not hot_rows.possible(GPU):
        pytest.skip("needs bfloat16 tensor cores")
    lists = (torch.rand(2, positions, ROWS, device=GPU) * torch.arange(ROWS, device=GPU)).argsort()[..., :32].int()
    order = torch.rand(2, positions, device=GPU).argsort()
    by_king = KingOrder(order.int(), order.argsort().int()) if shuffled else None
    passes = CudaLists(lists.contiguous(), lists.new_full((2, positions), 32), by_king=by_king)
    found = [torch.zeros(ROWS, 72, device=GPU), torch.zeros(ROWS - 9, 3, device=GPU)]
    uses = hot_rows.uses_by_section(passes.lists, passes.counts, passes.order, ROWS, sections)
    passes.configs = LaunchConfigs(hot=hot_rows.HotRows(uses, hot), place_blocks=3 if shuffled else None)
    if shuffled:
        lists = lists.take_along_dim(order[..., None], dim=1)
    gradients = [whole_numbers(4, 2, positions, 72).bfloat16(), whole_numbers(4, 2, positions, 3).float()]
    passes.count(ROWS)
    sort_and_go_forward(passes, found)
    passes.transformer_backward(gradients, found)
    assert passes.one_hot.sum() > 0
    assert passes.touched[lists.long()].all()
    for table, gradient in zip(found, gradients, strict=True):
        assert torch.equal(table.double(), (one_hot(lists, ROWS).mT @ gradient.double()).sum(0)[: len(table)])


def test_fixed_point_buffer():
    check_integer_passes(3001, 128, buffer=torch.int64)


@pytest.mark.parametrize("row", [-1, 5], ids=["all empty", "all full"])
def test_uniform_lists(row):
    passes, table = sparse(torch.full((2, 99, 32), row, dtype=torch.int32, device=GPU)), whole_numbers(9, ROWS, 64)
    found, times = torch.zeros(ROWS, 64, device=GPU), 32 * (row >= 0)
    (sums,) = sort_and_go_forward(passes, [pack(table)])
    passes.transformer_backward([torch.ones(2, 99, 64, device=GPU)], [found])
    assert torch.equal(sums.long(), times * table[row].expand(2, 99, 64))
    assert found[row].eq(198 * times).all() and found.count_nonzero() == 64 * (row >= 0)


def test_work_is_ordered_on_a_side_stream():
    """The inputs are written late on the current stream, so a branch that did not wait for it would read old ones."""
    lists, table = random_lists(4096, ROWS, 32, GPU), whole_numbers(9, ROWS, 256).float()
    passes, late, gradients = sparse(lists), torch.zeros_like(table), torch.zeros(2, 4096, 256, device=GPU)
    sort_and_go_forward(passes, [late])
    passes.transformer_backward([gradients], [torch.zeros_like(table)])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        sums = sort_and_go_forward(passes, [late.copy_(table)])[0].clone()
        found = torch.zeros_like(table)
        torch.cuda._sleep(10**8)
        passes.transformer_backward([gradients.fill_(1)], [found])
        found = found.clone()
    torch.cuda.synchronize()
    inputs = one_hot(lists, ROWS)
    assert torch.equal(sums.double(), inputs @ table.double())
    assert torch.equal(found.double(), inputs.sum((0, 1))[:, None].expand(-1, 256))


@pytest.mark.parametrize("parallel", [False, True])
def test_each_perspective_has_its_stream_and_the_host_never_waits(parallel, monkeypatch):
    passes, table = sparse(random_lists(64, ROWS, 32, GPU), parallel), torch.zeros(ROWS, 64, device=GPU)
    passes.transformer_backward(sort_and_go_forward(passes, [table]), [table])
    streams, launch = {}, Kernels.launch

    def recording(self, name, /, *sizes, **arguments):
        streams.setdefault(name, []).append(torch.cuda.current_stream())
        launch(self, name, *sizes, **arguments)

    monkeypatch.setattr(Kernels, "launch", recording)
    torch.cuda._sleep(10**9)
    busy = torch.cuda.current_stream().record_event()
    passes.transformer_backward(sort_and_go_forward(passes, [table]), [table])
    assert not busy.query()
    assert streams["transformer_forward"] == streams["transformer_backward"]
    assert len({*streams["transformer_forward"], torch.cuda.current_stream()}) == (3 if parallel else 1)


def test_launch_configs_are_tuned_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    passes, table = sparse(random_lists(512, ROWS, 32, GPU)), pack(whole_numbers(9, ROWS, 1024))
    into = torch.zeros(ROWS, 1024, device=GPU)
    configs = tuning.fastest_configs(passes, table, torch.bfloat16, into, allow_hot=False)
    assert not into.any()
    monkeypatch.setattr(Kernels, "launch", None)
    assert tuning.fastest_configs(passes, table, torch.bfloat16, into, allow_hot=False) == configs
