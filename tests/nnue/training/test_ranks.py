import re
from pathlib import Path

import pytest
import torch

from data_loader.stream.stream import PositionStream
from nnue.config.settings import RunSettings
from nnue.errors import NnueError
from nnue.training import data
from nnue.training.cluster import Cluster
from tests.runs import TINY, assert_same_state, finish, flags, free_port, rows, saved, start_python

# In float32, and with an epsilon above the gradients' rounding errors, so that no order of summing can tip a weight.
SMOOTH = {
    "use_fake_act_quantization": False,
    "use_fake_weight_quantization": False,
    "fusion": "none",
    "adamw_eps": 1e-5,
}
OPTIONS = (
    TINY | SMOOTH | {"optimizer_name": "adamw", "validation_size": 64, "lambda_": 0.5, "jitter_lambda_sample": 0.1}
)
COMMANDS = """
import shlex, sys
import torch.distributed
import nnue.training.train  # first, as its imports would hold on to any group that exists already
from nnue.cli.main import main

torch.distributed.init_process_group("gloo")  # once for all the commands, which spares each its start
for command in sys.argv[1:]:
    print(f"status {main(['train', *shlex.split(command)])}", flush=True)
torch.distributed.destroy_process_group()
"""


class BothRanks:
    """Serves one rank the batches of two."""

    def __init__(self, sources, batch_size, *, rank, world_size, **options):
        self.streams = [PositionStream(sources, batch_size // 2, rank=i, world_size=2, **options) for i in range(2)]
        self.notices, self.state_dict, self.describe_filtering = [], dict, str

    def __next__(self):
        return torch.cat([next(stream) for stream in self.streams])

    def __iter__(self):
        return self

    def __enter__(self):
        return self

    def close(self, *_):
        for stream in self.streams:
            stream.close()

    __exit__ = close


def assert_matches_one_rank(folder, tiny, spy, monkeypatch, **device):
    monkeypatch.setattr(data, "PositionStream", BothRanks)
    tiny("alone", steps=6, **OPTIONS | device)
    torch.testing.assert_close(saved(folder)["weights"], saved("alone")["weights"], rtol=0, atol=2e-5)
    for column in ("positions", "loss", "validation_loss", "lr"):
        shared, alone = ([row[column] or 0 for row in rows(each)] for each in (folder, "alone"))
        assert shared == pytest.approx(alone, rel=1e-4)
    halves = [{tuple(row) for step in spy.steps for row in step.positions.chunk(2)[i].tolist()} for i in range(2)]
    assert not halves[0] & halves[1]


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_two_ranks_under_torchrun_match_one_and_resume(games, tiny, spy, monkeypatch, accelerator):
    device = {"accelerator": accelerator, "deterministic": True}
    new = " ".join([str(games), *flags(**OPTIONS | device)])
    commands = [f"{new} --out whole --steps 6", f"{new} --out parts --steps 2", "--resume --out parts --steps 6"]
    commands += [
        f"{new} --out odd --batch-size 33",
        f"{new} --out whole",
        f"{new} --out empty --steps 1 --early-fen-skipping 5000",
    ]
    Path("commands.py").write_text(COMMANDS)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    output = finish(start_python(*torchrun, "--master-port", free_port(), "commands.py", *commands))
    assert output.count("status 0") == 6, output
    assert output.count("Training screlu") == 3
    assert "33 does not divide" in output
    assert "whole already holds a run" in output
    assert output.count("nnue train: ") == 3, output
    assert "Traceback" not in output
    assert_same_state("whole", "parts")
    assert_matches_one_rank("whole", tiny, spy, monkeypatch, **device)


def test_slurm_nodes_match_one_rank_and_end_together_with_one_message(games, tiny, spy, monkeypatch):
    finish(start_python(Path(__file__).with_name("slurm_runs.py"), games, *flags(**OPTIONS, accelerator="cpu")))

    def outputs(scene):
        return [path.read_text() for path in sorted(Path().glob(f"{scene}-?.txt"))]

    first, second = outputs("whole")
    assert "2 ranks" in first and first.endswith("status 0\n")
    assert second == "status 0\n"
    assert_matches_one_rank("run", tiny, spy, monkeypatch)

    first, second = outputs("refused")
    assert re.fullmatch(r"nnue train: run already holds a run.*\nstatus 2\n", first)
    assert second == "status 2\n"

    for scene, survivors in (("second-killed", 1), ("first-killed", 2)):
        output = "".join(outputs(scene))
        assert output.count("nnue train: another rank has ended") == output.count("nnue train: ") == 1, output
        assert (output.count("status "), output.count("status 2"), output.count("Traceback")) == (survivors, 1, 0)

    first, second = outputs("second-stopped")
    assert f"Stopped at step {saved('second-stopped')['step']:,}." in first
    assert second == "status 0\n"


@pytest.mark.gpu
def test_gpus_starts_a_rank_for_each_card_named(games, tiny, spy, monkeypatch):
    finish(start_python("-m", "nnue", "train", games, *flags(**OPTIONS, gpus="0,0", steps=6, out="run")))
    assert_matches_one_rank("run", tiny, spy, monkeypatch, accelerator="cuda")


def test_cards_are_given_to_ranks(monkeypatch):
    monkeypatch.setattr("nnue.training.cluster.choose_device", lambda *_, **__: torch.device("cuda", 0))
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)

    def find(gpus, **settings):
        placement = Cluster.find().place(RunSettings(gpus=gpus, **settings), print)
        return [device.index for device in placement.devices], placement.ranks.size, placement.backend

    assert find(None) == ([0], 1, "nccl")
    assert find("2,") == ([2], 1, "nccl")
    assert find("all") == ([0, 1, 2, 3], 4, "nccl")
    assert find("1,1") == ([1, 1], 2, "gloo")
    with pytest.raises(NnueError, match="0 to 3, not 4"):
        find("4")
    with monkeypatch.context() as windows:
        windows.setattr(torch.distributed, "is_nccl_available", lambda: False)
        assert find("0,1") == ([0, 1], 2, "gloo")
        with pytest.raises(NnueError, match="has no NCCL"):
            find("0,1", process_group_backend="nccl")
    first = {"RANK": "0", "LOCAL_RANK": "0"}
    for name, value in ({"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "6", "LOCAL_WORLD_SIZE": "2"} | first).items():
        monkeypatch.setenv(name, value)
    assert find(None) == ([0, 1], 6, "nccl")
    with pytest.raises(NnueError, match="names 3 cards"):
        find("0,1,2")
