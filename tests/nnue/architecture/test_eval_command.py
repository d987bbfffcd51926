import json

import pytest

import nnue
from nnue.architecture.settings import ArchitectureSettings
from nnue.architecture.storage import from_plain, to_plain


def described(tmp_path, table):
    (path := tmp_path / "net.toml").write_text(f"l1 = 16\n[verify]\n{table}")
    return ArchitectureSettings(str(path)).build()


def test_the_table_is_stored_but_makes_no_other_architecture(tmp_path):
    table = r"""
        command = "raweval"
        pattern = '^is (\S+)'
        point-of-view = "white"
        multiplier = 100
        limit = 2000
        in_check = true
        scaling = [{ base = 7, material = [1, 2, 3, 4, 5], material_divisor = 2, divisor = 8 }, {base=9, clock=-1}]
    """
    steps = nnue.EvalScaling(7, 8, (1, 2, 3, 4, 5), 2), nnue.EvalScaling(9, clock=-1)
    command = nnue.EvalCommand("raweval", r"^is (\S+)", "white", 100, steps, 2000, True)
    architecture = described(tmp_path, table)
    assert architecture.eval_command == command
    assert from_plain(json.loads(json.dumps(to_plain(architecture)))).eval_command == command
    assert architecture == ArchitectureSettings("screlu", l1=16).build()
    assert nnue.build_architecture(architecture.features, 16, eval_command=command).eval_command == command


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("comand = 'eval'", "did you mean command"),
        ('command = "eval\\nquit"', "one line of text"),
        ("pattern = '(('", "no regular expression"),
        ("pattern = 'eval'", "needs one group"),
        ("point_of_view = 'black'", "point_of_view must be one of white, mover"),
        ("multiplier = 0.01", "multiplier must be a whole number"),
        ("limit = 0", "limit must be at least 1"),
        ("scaling = 'value * 2'", "scaling must be"),
        ("scaling = { base = 1, divisor = 0 }", "divisor must be at least 1"),
        ("scaling = { base = 1, material = [1, 2] }", "values of P, N, B, R and Q"),
        ("scaling = { divisor = 2 }", "needs a base"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, table, message):
    with pytest.raises(nnue.NnueError, match=rf"net\.toml: \[verify\]: .*{message}"):
        described(tmp_path, table)
