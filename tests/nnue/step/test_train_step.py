import copy
import functools
import gc

import pytest
import torch
from torch import nn

from cuda_kernels.runtime import graphs, support
from data_loader.position.tensors import labels
from nnue.config.compute import ComputeSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.errors import NnueError
from nnue.model.network import Network
from nnue.step.backends.choice import fusion_for, uses_kernels
from nnue.step.check import lively_network
from nnue.step.train_step import PHASES, TrainStep
from tests.experiments import Tail
from tests.steps import CPU, DEVICES, GPU, batch, narrow

gpu = pytest.mark.gpu


def trained(device, steps, net=None, size=256, optimizer="adamw", **compute):
    network, settings = lively_network(net or narrow("sf15.1")), OptimizerSettings(optimizer)
    train_step = TrainStep(network, size, device, optimizer=settings, compute=ComputeSettings(**compute))
    for step in range(steps):
        train_step.run(batch(size, device, step), 1e-3, 1 - step / 100)
    return train_step


class SmallHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, 7), nn.Tanh(), nn.Linear(7, 1))
        self.gain = nn.Parameter(torch.tensor(0.5))
        self.unused, self.frozen = nn.Linear(2, 2), nn.Parameter(torch.ones(8), requires_grad=False)

    def forward(self, activations, buckets):
        return self.layers(activations)[:, 0] * self.gain * self.frozen[buckets]


@pytest.mark.parametrize("device", DEVICES)
def test_custom_head_and_loss_get_autograds_gradients(device):
    def loss(output, score, result):
        return ((output - score / 600).abs() + result * output).mean()

    network = Network(narrow("sf15.1"), head=SmallHead())
    network.load_weights(lively_network(narrow("sf15.1")).weights())
    twin, positions = copy.deepcopy(network), batch(64, CPU)
    (64 * loss(twin(positions), *labels(positions))).backward()
    train_step = TrainStep(network, 64, device, loss=loss)
    train_step.load(positions.to(device), 1.0)
    train_step.step_until("transformer backward")
    train_step.optimizer.sum_factors()
    for key, parameter in twin.named_parameters():
        if parameter.grad is not None:
            found = train_step.parameters.part(train_step.parameters.gradients, key).cpu()
            assert (found - parameter.grad).norm() <= (2**-8 if device == GPU else 1e-5) * parameter.grad.norm(), key
    train_step.run(positions.to(device), 1e-2, 1.0)
    assert network.head.gain != twin.head.gain.to(device) and network.head.frozen.eq(1).all()


@pytest.mark.parametrize("device", DEVICES)
def test_each_rounding_switch_has_an_effect(device):
    switches = [{}, {"use_fake_act_quantization": False}, {"use_fake_weight_quantization": False}]
    losses = [float(trained(device, 3, **switch).take_loss()) for switch in switches]
    assert len(set(losses)) == 3 and max(losses) < 1.2 * min(losses)


@pytest.mark.parametrize("device", DEVICES)
def test_a_nan_shows_in_the_loss(device):
    train_step = trained(device, 3)
    assert train_step.weights_are_finite()
    train_step.parameters.part(train_step.parameters.gradients, "transformer_bias.weight")[5] = torch.inf
    train_step.run(batch(256, device), 1e-3, 1.0)
    assert not train_step.weights_are_finite()


@pytest.mark.parametrize("device", DEVICES)
def test_evaluation_uses_the_slow_weights_and_changes_nothing(device):
    train_step, twin = (trained(device, 7, optimizer="rangerlite", deterministic=True) for _ in range(2))
    exported = Network(narrow("sf15.1"))
    exported.load_weights(train_step.weights())
    batches = [batch(256, device, 20)]
    assert train_step.evaluate(batches, 1.0) == pytest.approx(
        TrainStep(exported, 256, device).evaluate(batches, 1.0), 1e-5
    )
    for one in (train_step, twin):
        one.run(batches[0], 1e-3, 1.0)
    assert torch.equal(train_step.parameters.weights, twin.parameters.weights)


@pytest.mark.parametrize("name", ["sf12", "sf19", "screlu"])
def test_the_cpus_loops_give_the_same_bits_on_any_number_of_threads(name, monkeypatch):
    monkeypatch.setattr("nnue.step.backends.numba.threads.SHARE", 1)
    weights, before = [], torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            weights.append(trained(CPU, 3, narrow(name, 80), optimizer="rangerlite").parameters.weights)
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*weights)


@pytest.mark.parametrize("rounding", [True, False])
def test_the_cpus_loops_and_plain_torch_train_alike(rounding):
    switches = {"use_fake_act_quantization": rounding, "use_fake_weight_quantization": rounding}
    loops, plain = (trained(CPU, 2, backend=backend, **switches) for backend in ("auto", "torch"))
    assert loops.description != plain.description
    assert float(loops.take_loss()) == pytest.approx(float(plain.take_loss()), rel=1e-5)
    assert (loops.parameters.weights - plain.parameters.weights).abs().mean() < 1e-7


@gpu
@pytest.mark.parametrize("fusion", ["none", "activation", "full"])
def test_deterministic_runs_repeat_bit_for_bit(fusion, monkeypatch):
    run = functools.partial(trained, GPU, 12, narrow("sf19", 256), 8192, deterministic=True, fusion=fusion)
    first, on_one_stream = run(), run(streams=1)
    monkeypatch.setenv("NNUE_DEBUG_SYNC", "1")  # and so with no graph
    assert torch.equal(first.parameters.weights, on_one_stream.parameters.weights)
    assert torch.equal(first.parameters.weights, run().parameters.weights)


@gpu
def test_the_back_ends_train_alike_and_share_their_state():
    kernels, portable = trained(GPU, 12), trained(CPU, 12)
    assert float(kernels.take_loss()) == pytest.approx(float(portable.take_loss()), rel=0.01)
    kernels.load_state_dict(portable.state_dict())
    for train_step in (kernels, portable):
        train_step.run(batch(256, train_step.device, 12), 1e-3, 1.0)
    assert float(kernels.take_loss()) == pytest.approx(float(portable.take_loss()), rel=1e-5)
    assert (kernels.parameters.weights.cpu() - portable.parameters.weights).abs().mean() < 1e-7


@gpu
def test_the_step_is_one_graph_of_kernels_with_a_branch_for_each_perspective(monkeypatch):
    driver = pytest.importorskip("cuda.bindings.driver")
    monkeypatch.setattr(torch.cuda, "CUDAGraph", functools.partial(torch.cuda.CUDAGraph, keep_graph=True))
    train_step, positions = trained(GPU, 3, narrow("sf19", 256)), batch(256, GPU)
    (recording,) = train_step._recordings.values()
    (graph,) = recording.graphs
    handle = driver.CUgraph(graph.raw_cuda_graph())
    nodes = driver.cuGraphGetNodes(handle, driver.cuGraphGetNodes(handle)[2])[1]
    assert {driver.cuGraphNodeGetType(node)[1].name for node in nodes} <= {
        f"CU_GRAPH_NODE_TYPE_{kind}" for kind in ("KERNEL", "MEMSET")
    }
    nodes = [node for node in nodes if "KERNEL" in driver.cuGraphNodeGetType(node)[1].name]

    @functools.cache
    def before(address):
        node = driver.CUgraphNode(address)
        count = driver.cuGraphNodeGetDependencies(node)[-1]
        parents = {int(parent) for parent in driver.cuGraphNodeGetDependencies(node, count)[1]} if count else set()
        return parents.union(*map(before, parents))

    names = {int(node): driver.cuFuncGetName(driver.cuGraphKernelNodeGetParams(node)[1].func)[1] for node in nodes}
    for name in (b"transformer_forward", b"transformer_backward"):
        passes = {node for node in names if names[node] == name}
        assert len(passes) >= 4  # two perspectives of the weights and of the PSQT
        assert not any(before(node) & passes for node in passes)

    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    torch.cuda._sleep(10**9)
    busy = torch.cuda.current_stream().record_event()
    for _ in range(5):
        train_step.run(positions, 1e-3, 0.5)
    assert not busy.query()
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations


@gpu
def test_ranks_exchange_gradients_between_two_graphs(monkeypatch):
    """The stand-in is a second rank with the same batch. Doubling every sum changes no bit of the mean."""
    exchanges = []

    def all_reduce(buffer, group):
        exchanges.append(torch.cuda.is_current_stream_capturing())
        buffer.mul_(2)

    monkeypatch.setattr(torch.distributed, "all_reduce", all_reduce)
    alone, compute = trained(GPU, 5, deterministic=True), ComputeSettings(deterministic=True)
    train_step = TrainStep(lively_network(narrow("sf15.1")), 256, GPU, compute=compute, group=object())
    for step in range(5):
        train_step.run(batch(256, GPU, step), 1e-3, 1 - step / 100)
    assert exchanges == [False] * 5 and [len(one.graphs) for one in train_step._recordings.values()] == [2]
    assert torch.equal(train_step.parameters.weights, alone.parameters.weights)


@pytest.mark.parametrize("last", PHASES)
def test_a_step_can_stop_after_any_phase(last):
    train_step = trained(CPU, 0)
    parameters, before = train_step.parameters, train_step.parameters.weights.clone()
    train_step.load(batch(256, CPU), 1.0)
    train_step.optimizer.begin_step(1e-3)
    train_step.step_until(last)
    assert parameters.totals.any() == (last in ("head and loss", "transformer backward"))
    assert parameters.table_gradients[0].any() == (last == "transformer backward")
    assert torch.equal(parameters.weights, before) == (last != "optimizer")


@gpu
def test_no_garbage_is_collected_during_a_capture():
    """It might hold an earlier run's graph, and freeing that invalidates the capture."""
    seen, counter = [], torch.zeros(1, device=GPU)
    graphs.Recording(lambda: (seen.append(gc.isenabled()), counter.add_(1)), GPU)
    assert seen == [False] and gc.isenabled()


def test_a_large_batch_is_evaluated_in_parts(monkeypatch):
    train_step, batches = trained(CPU, 1), [batch(256, CPU, 9)]
    whole = train_step.evaluate(batches, 0.5)
    monkeypatch.setattr("nnue.step.train_step.EVALUATION_PART", 100)
    assert train_step.evaluate(batches, 0.5) == pytest.approx(whole, rel=1e-5)


@gpu
@pytest.mark.filterwarnings("error:The CUDA Graph is empty")
@pytest.mark.parametrize("own_tail", [False, True])
@pytest.mark.parametrize("optimizer", ["adamw", "rangerlite"])
def test_validation_is_a_graph_that_gives_the_same_losses_and_leaves_the_steps_alone(optimizer, own_tail, monkeypatch):
    monkeypatch.setattr("nnue.step.train_step.EVALUATION_PART", 100)
    architecture, compute = narrow("sf19", 256), ComputeSettings(deterministic=True)
    network = Network(architecture, tail=Tail(architecture.layers[0].outputs) if own_tail else None)
    network.load_weights(lively_network(architecture).weights())

    def run():
        train_step = TrainStep(
            copy.deepcopy(network), 256, GPU, optimizer=OptimizerSettings(optimizer), compute=compute
        )
        losses = []
        for step in range(8):
            if step % 2 == 0:
                losses += [train_step.evaluate([batch(256, GPU, index)], index / 10) for index in (8, 9)]
            train_step.run(batch(256, GPU, step), 1e-3, 1.0, leave_open=True)
        return train_step, losses, train_step.weights()

    replayed, *found = run()
    monkeypatch.setenv("NNUE_DEBUG_SYNC", "1")  # and so with no graph
    launched, *expected = run()
    assert "loss" in replayed._recordings and not launched._recordings
    assert len(set(found[0])) >= 4
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@gpu
def test_running_out_of_memory_says_what_to_lower():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**28) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(NnueError, match=r"ran out of memory\. Lower --batch-size"):
            trained(GPU, 1, narrow("screlu", 2048), 131072)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_gpu_without_cupy_names_the_install_command(monkeypatch):
    monkeypatch.setattr(support, "can_run_kernels", lambda device: False)
    monkeypatch.setattr(support, "has_cupy", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    with pytest.raises(NnueError, match=r"need CuPy.*pip install .*\[cuda12\]"):
        uses_kernels(ComputeSettings(), GPU)
    assert not uses_kernels(ComputeSettings(backend="torch"), GPU)


def test_impossible_choices_are_refused():
    with pytest.raises(NnueError, match="--backend cuda needs an NVIDIA GPU"):
        trained(CPU, 0, backend="cuda")
    with pytest.raises(NnueError, match="--fusion full needs the CUDA back end"):
        trained(CPU, 0, fusion="full")
    with pytest.raises(NnueError, match="custom one; use --fusion activation"):
        fusion_for(ComputeSettings(fusion="full"), narrow("sf19"), built_in=False)
