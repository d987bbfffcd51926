from pathlib import Path

import pytest

from nnue.config.recipe import SHIPPED, parse_recipe, read_recipe, recipe_text
from nnue.config.resolve import merged_options, resolve
from nnue.config.settings import GROUP_OF, RunSettings, Settings
from nnue.errors import NnueError
from nnue.training.train import train
from tests.runs import ROOT


def stages(text, **flags):
    Path("recipe.toml").write_bytes(text.encode())
    return [Settings.of(options) for options in merged_options([], read_recipe("recipe.toml"), flags)]


def test_no_two_groups_share_a_name():
    assert sum(len(vars(group)) for group in vars(Settings()).values()) == len(GROUP_OF)


def test_flags_override_stages_which_override_the_top():
    text = "\ufefflr = 1\r\nbatch_size = 8\r\nepoch-size = 1e6\r\n[[stages]]\r\n[[stages]]\r\nlr = 2\r\nbatch-size = 4"
    found = [(each.lr.lr, each.stage.batch_size, each.stage.epoch_size) for each in stages(text, batch_size=2)]
    assert found == [(1, 2, 10**6), (2, 2, 10**6)]


def test_a_flag_overrides_other_ways_of_saying_the_same():
    (settings,) = stages('max-epochs = 3\nwdl = 0.3\narch = "screlu"\nl1 = 64', steps=5, lambda_=0.9, arch="sf17")
    assert (settings.stage.max_epochs, settings.lambda_.lambda_at(0, 5), settings.architecture.l1) == (None, 0.9, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bach-size = 3", "recipe.toml: there is no setting 'bach-size'; did you mean batch-size"),
        ("[[stages]]\n[[stages]]\nlamda = 1", "stage 2: there is no setting 'lamda'; did you mean lambda"),
        ("steps = 1.5", "steps must be a whole number, not 1.5"),
        ("steps = inf", "steps must be a whole number"),
        ("lr = true", "lr must be a number"),
        ("lr = nan", "--lr must be above 0 and at most 1000, not nan"),
        ('filtered = "no"', "filtered must be true or false"),
        ('schedule = "wavy"', "one of step, linear, cosine, one-cycle"),
        ("data = [1]", "each item text"),
        ("random-fen-skipping = -3", "recipe.toml: --random-fen-skipping must be"),
        ("[[stages]]\nl1 = 16", "l1 can only be set for the whole run"),
        ("resume = true", "resume can only be set as a flag"),
        ("stages = 3", "stages must be tables"),
        ("[[stage]]", "did you mean stages"),
        ("lr = = 3", "not a TOML recipe"),
    ],
)
def test_a_bad_recipe_is_refused(text, message):
    with pytest.raises(NnueError, match=message):
        stages(text)


@pytest.mark.parametrize("name", [path.stem for path in SHIPPED.glob("*.toml")])
def test_each_shipped_recipe_trains(games, name, capsys):
    net = {"init": train(arch="sf15.1", l1=16, steps=0).net} if name == "fine-tune" else {"l1": 16}
    result = train(games, recipe=name, steps=1, batch_size=32, validation_size=0, accelerator="cpu", **net)
    assert result.step == len(read_recipe(name))
    assert "no effect" not in capsys.readouterr().out


def test_the_default_length_follows_the_size_of_the_data(games):
    notices = []
    once, twice = (resolve([{"data": (str(games),) * n, "batch_size": 16}], notices.append)[0] for n in (1, 2))
    assert twice.stage.steps == pytest.approx(2 * once.stage.steps, abs=2)
    assert f"{once.stage.steps:,} steps" in notices[0]


@pytest.mark.parametrize(
    ("text", "seconds"), [("30:00:00:00", 30 * 86400), ("01:02:03", 3723), ("90m", 5400), ("1.5h", 5400), ("7", 7)]
)
def test_time_limits(text, seconds):
    assert RunSettings(max_time=text).max_seconds == seconds


def test_a_stored_recipe_keeps_a_setting_whose_rival_differs_between_stages():
    stage = "[[stages]]\nvalidation-share = 0.2\n"
    given = stages(f"{stage}{stage}validation-datasets = 'held-out.binpack'")
    assert [Settings.of(options) for options in parse_recipe(recipe_text(given), "stored")] == given


def test_a_file_named_like_a_preset_does_not_hide_it(tiny):
    Path("screlu").write_bytes(b"\x7fELF")
    assert tiny("run", steps=0, arch="screlu").network.architecture.name.startswith("screlu")


@pytest.mark.parametrize("name", ["student", "self-play"])
def test_a_recipe_that_names_no_net_suits_an_engines_own(tiny, name):
    assert tiny("run", recipe=name, steps=1).step == 1


def test_the_description_of_a_net_is_no_recipe():
    with pytest.raises(NnueError, match=r"akimbo\.toml: it describes a net, and is no recipe; pass it to --arch"):
        read_recipe(ROOT / "examples/engines/akimbo.toml")
