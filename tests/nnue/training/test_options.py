"""What each of the run's own options does."""

from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nnue.errors import NnueError
from nnue.formats.files import read_net
from nnue.training.module import NnueModule
from nnue.training.train import train
from tests.runs import TINY, assert_same_state, rows, saved


def boards(batches):
    return {tuple(row) for batch in batches for row in batch[:, :5].tolist()}


@pytest.fixture
def validated(monkeypatch):
    """The batches of each validation."""
    seen, validation_step = [], NnueModule.validation_step

    def noting(module, batch, batch_idx):
        seen.extend([[]] * (batch_idx == 0))
        seen[-1].append(batch)
        validation_step(module, batch, batch_idx)

    monkeypatch.setattr(NnueModule, "validation_step", noting)
    return seen


def test_the_step_gets_the_scheduled_rate_and_lambda_and_the_logs_show_them(tiny, spy):
    tiny("run", steps=4, schedule="linear", start_lambda=1.0, end_lambda=0.6)
    rates, blends = pytest.approx([0.01, 0.0075, 0.005, 0.0025]), pytest.approx([1, 0.9, 0.8, 0.7])
    assert ([step.lr for step in spy.steps], [step.lambda_ for step in spy.steps]) == (rates, blends)
    assert ([row["lr"] for row in rows("run")], [row["lambda"] for row in rows("run")]) == (rates, blends)
    events = EventAccumulator("run/tensorboard").Reload().Scalars("loss")
    assert [event.step for event in events] == [1, 2, 3, 4]
    assert [event.value for event in events] == pytest.approx([row["loss"] for row in rows("run")])


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_row_holds_the_mean_loss_of_its_steps_however_they_were_grouped(tiny, accelerator):
    options = {"steps": 22, "accelerator": accelerator, "deterministic": True, "validation_size": 64}
    tiny("fine", log_every=1, **options)
    tiny("coarse", log_every=8, validate_every=12, **options)
    fine, coarse = [row["loss"] for row in rows("fine")], rows("coarse")
    assert [(row["step"], row["positions"]) for row in coarse] == [(step, 64 * step) for step in (0, 8, 12, 16, 22)]
    assert [row["step"] for row in coarse if row["validation_loss"]] == [0, 12, 22]
    means = [np.mean(fine[start + 1 : end + 1]) for start, end in ((0, 8), (8, 12), (12, 16), (16, 22))]
    assert [row["loss"] for row in coarse[1:]] == pytest.approx(means, rel=1e-5)
    busy = np.diff([row["positions"] for row in coarse]) / [row["positions_per_second"] for row in coarse[1:]]
    assert 0 < busy.sum() <= coarse[-1]["seconds"] - coarse[0]["seconds"]
    assert_same_state("fine", "coarse")


def test_jitter_reaches_the_step(tiny, spy):
    tiny("run", steps=3, batch_size=1024, lambda_=0.5, jitter_lambda_sample=0.1, jitter_lambda_batch=0.1)
    assert len({step.lambda_ for step in spy.steps}) == 3
    assert [step.jitter.std().item() for step in spy.steps] == pytest.approx([0.1] * 3, rel=0.1)
    assert not torch.equal(spy.steps[0].jitter, spy.steps[1].jitter)


def test_the_seed_reaches_the_loader_and_the_weights(tiny, spy):
    for seed in (1, 2):
        tiny(f"trained{seed}", steps=1, seed=seed)
    assert not torch.equal(spy.steps[0].positions, spy.steps[1].positions)
    nets = [tiny(f"untrained{i}", steps=0, seed=seed).net.read_bytes() for i, seed in enumerate((1, 1, 2))]
    assert nets[0] == nets[1] != nets[2]


@pytest.mark.parametrize(("steps", "note"), [(0, "a resume would train"), (1, "this trains")])
def test_a_run_without_data_says_what_the_bundled_sample_is_for(steps, note, capsys):
    train(**TINY, steps=steps, accelerator="cpu", out="run")
    assert f"no data is named, so {note} on the bundled sample" in "".join(capsys.readouterr())


def test_held_out_games_are_trained_on_in_no_stage(tiny, spy, validated):
    Path("two.toml").write_text("[[stages]]\n[[stages]]\nfiltered = false")
    tiny("run", recipe="two.toml", steps=20, batch_size=1024, validation_size=2048, early_fen_skipping=20)
    held_out = boards(batch for batches in validated for batch in batches)
    assert len(held_out) > 200
    assert not held_out & boards(step.positions for step in spy.steps)


def test_validation_files_are_used(tiny, files, spy, validated):
    tiny("second", steps=30, batch_size=1024, data=files[1], early_fen_skipping=20, wld_filtered=False)
    second = boards(step.positions for step in spy.steps)
    result = tiny("run", steps=1, validation_datasets=files[1], validation_size=100, early_fen_skipping=20)
    assert [len(batches) for batches in validated] == [2, 2]
    assert boards(validated[0]) <= second
    assert result.validation_loss == pytest.approx(rows("run")[-1]["validation_loss"])


def test_epochs_set_the_length_validations_and_kept_nets(tiny):
    options = {"epoch_size": 100, "check_val_every_n_epoch": 3, "network_save_period": 2, "validation_size": 64}
    tiny("run", max_epochs=5, **options)
    assert [row["step"] for row in rows("run") if row["validation_loss"]] == [0, 6, 10]
    assert sorted(path.name for path in Path("run/nets").iterdir()) == ["epoch-2.bin", "epoch-4.bin"]
    assert Path("run/nets/epoch-2.bin").read_bytes() == tiny("short", steps=4, **options).net.read_bytes()


def test_averaging_exports_the_mean_of_the_epochs_ends(tiny, spy):
    ends = []
    for step in (4, 6, 8):
        spy.after[step] = lambda learner: ends.append({name: w.clone() for name, w in learner.weights().items()})
    result = tiny("run", steps=9, epoch_size=128, swa_start_epoch=1)
    mean = {name: torch.stack([end[name] for end in ends]).mean(0) for name in ends[0]}
    torch.testing.assert_close(saved("run")["weights"], mean)
    torch.testing.assert_close(result.network.weights(), mean)


def test_the_warm_up_trains_without_rounding_and_then_with_it(tiny):
    off = {"use_fake_act_quantization": False, "use_fake_weight_quantization": False}
    tiny("warmed", steps=4, fake_quant_warmup_steps=2)
    tiny("by hand", steps=2, **off)
    train(resume=True, out="by hand", steps=4, **dict.fromkeys(off, True))
    assert_same_state("warmed", "by hand")
    tiny("last half", steps=4, fake_quant_final_share=0.5)
    assert_same_state("warmed", "last half")
    tiny("rounded", steps=4)
    assert rows("rounded")[0]["loss"] != rows("warmed")[0]["loss"]


@pytest.mark.parametrize("source", ["net.nnue", "last.ckpt"])
def test_init_takes_the_weights_and_the_architecture_but_no_settings(tiny, games, spy, source):
    old = tiny("old", arch="sf15.1", steps=2, lambda_=0.5, description="the old one")
    copy = train(games, init=f"old/{source}", steps=0, out="copy", description="the old one")
    assert copy.net.read_bytes() == old.net.read_bytes()
    assert read_net(copy.net).description == read_net("copy/last.ckpt").description == "the old one"
    train(games, init=f"old/{source}", steps=1, out="tuned", batch_size=32, validation_size=0, accelerator="cpu")
    assert (spy.steps[-1].lr, spy.steps[-1].lambda_, saved("tuned")["step"]) == (8.75e-4, 1, 1)


def test_init_can_put_a_new_head_on_an_old_transformer(tiny):
    head = torch.nn.Bilinear(32, 1, 1)
    old = tiny("old", steps=2)
    new = tiny("new", init=old.net, head=head, steps=0)
    assert new.net.name == "net.safetensors"
    rows_before, rows_after = (run.network.weights()["features0_weight.weight"] for run in (old, new))
    torch.testing.assert_close(rows_after, rows_before, rtol=0, atol=0.51 / 255)
    with pytest.raises(NnueError, match="head of its own"):
        tiny("headless", init="new/last.ckpt", steps=0)


def test_the_stored_settings_run_it_again_from_anywhere(tiny, games, monkeypatch):
    Path('odd "name\\ [é].binpack').write_bytes(games.read_bytes())
    tiny("first", data='odd "name\\ [é].binpack', steps=3, wdl=0.3, optimizer_name="rangerlite", validation_size=64)
    monkeypatch.chdir("first")
    train(recipe="settings.toml", out="again")
    assert_same_state(".", "again")
    assert Path("again/settings.toml").read_text() == Path("settings.toml").read_text()


def test_threads(tiny):
    before = torch.get_num_threads()
    try:
        tiny("run", steps=0, threads=before + 1)
        assert torch.get_num_threads() == before + 1
    finally:
        torch.set_num_threads(before)


def test_rates_and_decays_by_tensor(tiny):
    start = tiny("start", steps=0).network.weights()
    by_tensor = {"tensor_lr_mult": {"all": 0, "w1": 1, "b1": 1}, "tensor_weight_decay": ["all=0.5", "b1=0"]}
    usual, changed = (tiny(name, steps=1, **more).network.weights() for name, more in (("a", {}), ("b", by_tensor)))
    assert torch.equal(changed["features0_weight.weight"], start["features0_weight.weight"])
    assert torch.equal(changed["dense1_bias.weight"], usual["dense1_bias.weight"])
    decayed = usual["dense1_weight.weight"] - 0.005 * start["dense1_weight.weight"]
    torch.testing.assert_close(changed["dense1_weight.weight"], decayed, rtol=0, atol=1e-7)
    for entry, message in (("w9=1", "no tensor 'w9'"), ("w1.factor=1", "trains no w1.factor"), ("w1", "such as")):
        with pytest.raises(NnueError, match=f"--tensor-lr-mult.*{message}"):
            tiny("bad", steps=1, tensor_lr_mult=entry)
    assert not Path("bad").exists()


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_adamw_without_bias_correction_takes_bullets_first_step(tiny, accelerator):
    run = tiny("run", steps=1, adamw_bias_correction=False, accelerator=accelerator)
    assert abs(run.network.weights()["dense1_bias.weight"].item()) == pytest.approx(0.01 * 0.1 / 0.001**0.5, rel=1e-3)


def test_a_custom_loss_may_take_the_scheduled_lambda(tiny, capsys):
    seen = []

    def loss(output, score, result, lambda_):
        seen.append(lambda_.tolist())
        return output.square().mean()

    tiny("run", steps=2, loss=loss, start_lambda=1.0, end_lambda=0.5)
    assert seen == [[1.0] * 64, [0.75] * 64]
    assert "no effect" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (lambda x, buckets: x.sum(1), "a head must be a torch.nn.Module"),
        (torch.nn.Bilinear(32, 1, 1, dtype=torch.bfloat16), "the head holds a torch.bfloat16"),
    ],
)
def test_a_head_that_could_not_be_saved_is_refused_before_the_run_starts(tiny, head, message):
    with pytest.raises(NnueError, match=message):
        tiny("run", steps=1, head=head)
    assert not Path("run").exists()


def test_a_loss_with_parameters_gets_a_notice(tiny, capsys):
    class Scaled(torch.nn.PReLU):
        def forward(self, output, score, result):
            return (self.weight * output - result).square()

    tiny("run", steps=1, loss=Scaled())
    assert "the parameters of a loss are not trained" in capsys.readouterr().out
