"""`--teacher`: learning from a net's games, or from data that it relabels."""

from pathlib import Path

import pytest
import torch

import nnue
from data_loader.position.tensors import as_records
from nnue.cli.main import main
from nnue.errors import NnueError
from nnue.play import lessons
from nnue.quantised.evaluator import evaluate
from tests.players import small_net, stockfish_net
from tests.runs import TINY, assert_same_state, flags, rows, saved

TAUGHT = TINY | {"teacher": "teacher.nnue", "accelerator": "cpu"}


@pytest.fixture(autouse=True)
def _with_a_teacher(in_own_folder, monkeypatch):
    nnue.write_net(stockfish_net(), "teacher.nnue")
    for name, value in {"SLOTS_ON_CPU": 512, "ROUNDS": 3}.items():
        monkeypatch.setattr(lessons, name, value)


def served(spy):
    return as_records(torch.cat([step.positions for step in spy.steps]))


def test_a_student_of_another_architecture_learns_with_no_data_and_resumes_exactly(spy, capsys):
    options = TAUGHT | {"steps": 60, "batch_size": 128, "validation_size": 512, "validate_every": 60}
    assert main(["train", *flags(**options, out="whole")]) == 0
    assert "bundled sample" not in capsys.readouterr().out
    assert served(spy)["score"].tolist() == evaluate(stockfish_net(), served(spy)).value.tolist()
    first, last = (row["validation_loss"] for row in rows("whole") if row["validation_loss"])
    assert last < 0.8 * first

    spy.signal_after(17)
    assert nnue.train(**options, out="cut").step < 60
    assert saved("cut")["ranks"][0]["place"]["stream"]["pool"] > 0
    assert main(["train", "--resume", "--out", "cut"]) == 0
    assert "Note: th" not in capsys.readouterr().out.replace("Note: the teacher plays", "")
    assert_same_state("whole", "cut")
    assert rows("cut")[-1]["validation_loss"] == last


def test_data_keeps_its_order_and_results_and_gets_the_teachers_scores(tiny, spy):
    tiny("plain", steps=3)
    tiny("taught", steps=3, teacher="teacher.nnue")
    plain, taught = served(spy).reshape(2, -1)
    assert taught["score"].tolist() == evaluate(stockfish_net(), plain).value.tolist() != plain["score"].tolist()
    taught["score"] = plain["score"]
    assert taught.tobytes() == plain.tobytes()


def test_stages_may_change_between_teachers_and_data(games, spy):
    nnue.write_net(small_net(), "small.safetensors")
    stages = ['teacher = "teacher.nnue"', f"data = ['{games}']", 'teacher = "small.safetensors"\nscore-factor = [2]']
    Path("recipe.toml").write_text("".join(f"[[stages]]\nsteps = 1\n{stage}\n" for stage in stages))
    nnue.train(**TINY, recipe="recipe.toml", accelerator="cpu", validation_size=0, out="run")
    first, second, third = served(spy).reshape(3, -1)
    assert first["score"].tolist() == evaluate(stockfish_net(), first).value.tolist()
    assert second["move"].all() and third["score"].tolist() == (2 * evaluate(small_net(), third).value).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher": None, "teacher_arch": "sf17"}, "--teacher-arch needs --teacher"),
        ({"teacher": "gone.nnue"}, "gone.nnue"),
        ({"teacher": __file__}, "test_teacher.py: "),
        ({"score_factor": (1, 2)}, "--score-factor takes one number"),
        ({"keep": lambda positions: positions.white}, "have no filters"),
    ],
)
def test_what_cannot_teach_is_refused_before_the_run_starts(options, message):
    with pytest.raises((NnueError, OSError), match=message):
        nnue.train(**TAUGHT | options, steps=1, out="run")
    assert not Path("run").exists()


@pytest.mark.gpu
@pytest.mark.parametrize("with_data", [False, True])
def test_a_gpu_run_learns_and_resumes_exactly(spy, games, with_data):
    options = TAUGHT | {"accelerator": "cuda", "deterministic": True, "batch_size": 16384, "steps": 120}
    options |= {"validation_size": 16384, "validate_every": 7} | ({"data": games} if with_data else {})
    nnue.train(**options, out="whole")
    spy.signal_after(70)
    assert nnue.train(**options, out="cut").step < 120
    nnue.train(resume=True, out="cut")
    assert_same_state("whole", "cut")
    assert rows("whole")[-1]["validation_loss"] < 0.8 * rows("whole")[0]["validation_loss"]
