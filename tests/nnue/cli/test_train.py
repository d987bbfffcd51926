import io
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import data_loader
from nnue.cli.main import main
from nnue.cli.train import given_options
from nnue.cli.train_spellings import translate
from nnue.formats.files import read_net
from tests.runs import ROOT, TINY, flags, rows

SAMPLE = str(data_loader.SAMPLE)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_short_run_learns_and_stockfish_computes_what_we_do(stockfish, capfd):
    assert main(["train", "--arch", "sf15.1", "--steps", "12", "--batch-size", "1024", "--accelerator", "cpu"]) == 0
    output, errors = capfd.readouterr()
    assert errors == ""
    assert output.splitlines()[-1].endswith(f"EvalFile value {Path.cwd() / 'runs/sf15.1/net.nnue'}")
    assert "positions/s" in output and " left" in output and "\x1b" not in output and "\r" not in output
    assert {"last.ckpt", "net.nnue", "metrics.csv", "settings.toml"} <= {
        path.name for path in Path("runs/sf15.1").iterdir()
    }
    log = rows("runs/sf15.1")
    assert ",".join(log[0]) == "step,positions,seconds,loss,validation_loss,lr,lambda,positions_per_second"
    assert log[-1]["validation_loss"] < log[0]["validation_loss"]
    assert main(["verify", "runs/sf15.1/net.nnue", "--engine", str(stockfish)]) == 0
    assert "1,000" in capfd.readouterr().out


def test_a_terminal_gets_a_bar_and_names_stay_text(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    assert main(["train", *flags(**TINY, steps=4, out="[red]run", validation_size=0)]) == 0
    assert "━" in terminal.getvalue()
    assert "[red]run" in terminal.getvalue()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("missing.binpack", "missing.binpack: no such file"),
        ("empty.binpack", "empty"),
        ("cut.binpack", "cut.binpack"),
        ("noise.binpack", "noise.binpack"),
        (f"{SAMPLE} --validation-datasets missing.bin", "missing.bin"),
        ("--early-fen-skipping 5000", "filters"),
        ("--batch-size 0", "--batch-size must be"),
        ("--steps -1", "--steps must be"),
        ("--lr nan", "--lr must be"),
        ("--lr inf", "--lr must be"),
        ("--lambda 1.5", "--lambda must be"),
        ("--start-lambda 1", "both --start-lambda and --end-lambda"),
        ("--wdl 0.5 --lambda 0.5", "give one"),
        ("--end-wdl 0.5", "needs --wdl"),
        ("--max-epochs 1", "give one"),
        ("--max-time soon", "--max-time must be"),
        ("--gpus first", "--gpus must be"),
        ("--gpus 99", "--gpus"),
        ("--recipe nothing", "the shipped recipes are bullet"),
        ("--init empty.binpack", "empty.binpack"),
        ("--resume-from-checkpoint noise.binpack", "--init takes the weights"),
        ("--out empty.binpack", "must be a folder"),
        ("--optimizer-name schedulefree", "schedulefree is not supported"),
        ("--ls_keys=piececount", "--ls-keys is for the stacks of sfnnv20"),
    ],
)
def test_a_mistake_gets_one_message(command, message, capfd):
    Path("empty.binpack").touch()
    Path("cut.binpack").write_bytes(data_loader.SAMPLE.read_bytes()[:5000])
    Path("noise.binpack").write_bytes(bytes(range(256)) * 9)
    assert main(["train", *flags(**TINY, steps=1), *command.split()]) == 2
    errors = capfd.readouterr().err
    assert errors.count("\n") == 1
    assert message in errors


def test_data_that_is_bad_from_the_start_gets_nothing_but_its_message(capfd):
    Path("cut.binpack").write_bytes(data_loader.SAMPLE.read_bytes()[:5000])
    assert main(["train", "cut.binpack"]) == 2
    assert capfd.readouterr().out == ""
    assert not Path("runs").exists()


def translated(command):
    notices = []
    return given_options(translate(shlex.split(command), notices.append)), notices


def test_an_old_nnue_pytorch_command_line():
    options, notices = translated(
        "a.binpack b.binpack --gpus 0, --threads 4 --num-workers 4 --batch-size -1 --progress_bar_refresh_rate 20 "
        "--smart-fen-skipping --no-wld-fen-skipping --random-fen-skipping 3 --features=HalfKAv2_hm^ --lambda=0.8 "
        "--max_epoch=400 --max_time 00:12:00:00 --default_root_dir my_run --resume-from-model old_net.nnue"
    )
    assert options == {
        "data": ("a.binpack", "b.binpack"),
        "gpus": "0,",
        "threads": 4,
        "num_workers": 4,
        "filtered": True,
        "wld_filtered": False,
        "random_fen_skipping": 3,
        "features": "HalfKAv2_hm^",
        "lambda_": 0.8,
        "max_epochs": 400,
        "max_time": "00:12:00:00",
        "out": Path("my_run"),
        "init": Path("old_net.nnue"),
    }
    assert len(notices) == 1


def test_every_flag_of_todays_nnue_pytorch_is_taken():
    command = """
        --max-epochs 800 --epoch-size 100000000 --batch-size 16384 --max-time 30:00:00:00 --seed 42 --default-root-dir d
        --resume-from-model m --resume-from-checkpoint c --network-save-period 20 --save-last-network True
        --save-top-k -1 --swa-start-epoch -1 --validation-datasets v w --validation-size 0 --check-val-every-n-epoch 1
        --accelerator auto --gpus 0,1 --threads -1 --num-workers 1 --compile-backend inductor
        --process-group-backend nccl --no-pin-memory --data-loader-queue-size 16
        --features Full_Threats+PP_3Wide+HalfKAv2_hm^ --l1 1024 --l2 32 --l3 32 --no-use-fake-act-quantization
        --use-fake-weight-quantization --in-offset 270 --in-scaling 340 --out-offset 270 --out-scaling 380
        --pow-exp 2.5 --qp-asymmetry 0 --w1 0 --w2 0.5 --tb-remap-base 4000 --tb-remap-scale 4000 --tb-remap-decay 0.85
        --lambda 1 --start-lambda 1 --end-lambda 0.75 --lambda-schedule-steps -1 --lambda-cycle-delta -0.3
        --lambda-cycle-warmup-pct 0.3 --lambda-cycle-jitter --jitter-lambda-sample 0 --jitter-lambda-batch 0
        --jitter-decay-lambda-batch 0 --optimizer-name rangerlite --lr 8.75e-4 --gamma 0.992 --one-cycle-steps 0
        --one-cycle-warmup-pct 0.2 --one-cycle-start-div 25 --one-cycle-final-div 50 --no-pnm-active --pnm-momentum 1
        --lookahead-alpha 0.5 --lookahead-steps 5 --ft-weight-decay 0 --dense-weight-decay 0
        --factorized-weight-decay 0 --warmup-steps 10000 --no-filtered --wld-filtered --random-fen-skipping 0
        --early-fen-skipping -1 --soft-early-fen-skipping 20 --simple-eval-skipping -1 --param-index 0 --pc-y0 -0.2
        --pc-y1 0.4 --pc-y2 1 --pc-y3 1 --pc-y4 0.75 --ply-x1 0 --ply-x2 6 --ply-x3 10 --ply-x4 18 --ply-y1 0.1
        --ply-y2 0.15 --ply-y3 0.25 --ply-y4 0.75 --adamw-beta1 0.9 --adamw-beta2 0.999 --adamw-eps 1e-8 --adamw-fused
        --virtual-ft-weight-decay 0.02 --ft-bucket-lr-mult 0.25 --threat-lr-mult 0.5 --fake-quant-warmup-steps 255400
    """
    options, notices = translated(command)
    assert len(notices) == 7
    assert len(options) == command.count("--") - 7
    underscored = [f"--{word[2:].replace('-', '_')}" if word[:2] == "--" else word for word in command.split()]
    assert translated(" ".join(underscored))[0] == options


def test_flags_that_can_do_nothing_in_this_run_get_a_notice(capsys):
    idle = {"gamma": 0.5, "description": "text", "gpus": "0", "process_group_backend": "gloo", "swa_start_epoch": 0}
    assert main(["train", *flags(**TINY, **idle, steps=0, schedule="cosine", accelerator="cpu")]) == 0
    output = capsys.readouterr().out
    assert all(f"--{name.replace('_', '-')} has no effect" in output for name in idle)


def test_a_flag_of_rangerlites_chooses_it():
    assert translated("--pnm-momentum 0.5")[0] == {"pnm_momentum": 0.5, "optimizer_name": "rangerlite"}


@pytest.mark.parametrize("script", sorted({path.name for path in ROOT.glob("examples/*.py")} - {"5_lightning.py"}))
def test_each_example_learns(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    (folder,) = Path("runs").iterdir()
    log = rows(folder)
    assert log[-1]["validation_loss"] < 0.9 * log[0]["validation_loss"]
    assert list(folder.glob("net.*"))


@pytest.mark.filterwarnings("ignore:::pytorch_lightning")
def test_the_example_with_a_trainer_of_its_own_learns(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["5_lightning.py"])
    runpy.run_path(str(ROOT / "examples/5_lightning.py"), run_name="__main__")
    (folder,) = Path("runs/lightning").iterdir()
    losses = [row["validation_loss"] for row in rows(folder) if row["validation_loss"]]
    assert min(losses) < 0.9 * losses[0]
    assert read_net(folder / "net.bin").architecture.width == 32


def test_a_runs_headerless_net_is_read_as_it_was_trained(tmp_path, capsys):
    shape = ["--l1", "16", "--mirror", "--activation", "crelu", "--qa", "181"]
    assert main(["train", *shape, "--steps", "0", "--out", str(tmp_path / "run")]) == 0
    assert read_net(tmp_path / "run/net.bin").architecture == read_net(tmp_path / "run/last.ckpt").architecture


def test_data_swallowed_by_the_validation_flag_is_not_replaced_by_the_sample(capsys):
    assert main(["train", "--validation-datasets", SAMPLE, SAMPLE]) == 2
    assert "no training data" in capsys.readouterr().err


def test_the_manuals_walk_from_a_bullet_script_trains():
    page = (ROOT / "docs/your-engine.md").read_text(encoding="utf-8")
    for name, text in zip(("mine", "recipe"), re.findall(r"```toml\n(.*?)```", page, re.DOTALL), strict=True):
        Path(f"{name}.toml").write_text(text)
    small = flags(l1=16, steps=2, batch_size=64, validation_size=0, out="a")
    assert main(["train", "--recipe", "recipe.toml", *small]) == 0
    assert read_net("a/net.bin").tensors["dense2_weight"].dtype == "float32"
