from dataclasses import replace

import chess
import pytest
from matplotlib.image import imread

from data_loader.formats.writer import write_records
from data_loader.position.fen import from_fens
from nnue.architecture.file_layout import EXTENSIONS
from nnue.architecture.settings import ArchitectureSettings
from nnue.cli.main import main
from nnue.features.listing import list_features
from nnue.formats.files import write_net
from nnue.plots.boards import piece_boards, plot_boards
from nnue.plots.distributions import plot_distributions
from nnue.plots.inputs import is_net
from nnue.plots.losses import plot_losses
from nnue.training.logs import COLUMNS
from tests.synthetic import synthetic_net


def make_run(folder, rows="0,0,0,,0.5,1,1,\n1,64,1,0.4,,1,1,9\n2,128,2,0.2,0.3,1,1,9\n3,19"):
    folder.mkdir()
    (folder / "metrics.csv").write_text(",".join(COLUMNS) + "\n" + rows)
    return folder


def small_net(name):
    return synthetic_net(ArchitectureSettings(name, l1=16).build(), name)


def make_data(path):
    records = from_fens([chess.STARTING_FEN] * 3 + ["7k/8/8/8/8/8/P7/K7 w - - 0 30"])
    records["result"] = 1, 1, 0, 1
    write_records(path, [records])
    return path


def test_loss_curves_hold_each_runs_whole_rows(tmp_path):
    runs = make_run(tmp_path / "a"), make_run(tmp_path / "b", "1,32,1,0.9,,1,1,9\n")
    figure = plot_losses([run / "metrics.csv" for run in runs])
    training, validation = ([line.get_xydata().round(9).tolist() for line in axes.lines] for axes in figure.axes)
    assert (training, validation) == ([[[64, 0.4], [128, 0.2]], [[32, 0.9]]], [[[0, 0.5], [128, 0.3]]])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["a", "b"]


def test_a_dozen_runs_are_smooth_distinct_and_clear_of_the_legend(tmp_path):
    rows = "".join(f"{i},{i},0,{9 if i == 1 else 1 + i % 2 / 5},1,1,1,9\n" for i in range(1, 201))
    figure = plot_losses([make_run(tmp_path / f"a-long-name-{i}", rows) / "metrics.csv" for i in range(12)])
    figure.draw_without_rendering()
    (legend,), lines = figure.legends, figure.axes[0].lines
    assert len(legend.get_texts()) == len({(line.get_color(), line.get_linestyle()) for line in lines}) == 12
    assert not any(legend.get_window_extent().overlaps(axes.get_window_extent()) for axes in figure.axes)
    assert lines[0].get_ydata()[40:] == pytest.approx(1.1, abs=0.02)
    assert figure.axes[0].get_ylim()[1] < 2


@pytest.mark.parametrize("name", ["sf12", "sf19", "screlu"])
def test_boards_show_the_rows_that_a_position_uses(name):
    net = small_net(name)
    pieces = len(net.architecture.features) - 1
    (with_knight,), (without,) = (
        list_features(net.architecture.features[pieces:], from_fens([f"7k/8/{rank}/8/8/8/8/1K6 w"]))[0][0]
        for rank in ("2n5", "8")
    )
    (row,) = set(with_knight) - set(without)
    enemy_knight_on_c6 = piece_boards(net, chess.B1, "weight")[:, 6, 5, 2]
    assert (enemy_knight_on_c6 == net.tensors[f"features{pieces}_weight"][row]).all()


def test_the_liveliest_neurons_come_first():
    net = small_net("sf15.1")
    weights = net.tensors["features0_weight"].copy()
    weights[:, 11] *= 3
    figure = plot_boards(replace(net, tensors=net.tensors | {"features0_weight": weights}), chess.G1, 1)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["PSQT", "neuron 11"]


def test_distributions_are_shares(tmp_path):
    _, results, pieces, _ = plot_distributions([make_data(tmp_path / "data.binpack")]).axes
    assert [bar.get_height() for bar in results.patches] == [0, 0.25, 0.75]
    assert {round(bar.get_center()[0]): bar.get_height() for bar in pieces.patches if bar.get_height()} == {
        3: 0.25,
        32: 0.75,
    }


def test_the_inputs_pick_the_picture(tmp_path):
    write_net(small_net("screlu"), net := tmp_path / "net.bin")
    commands = [
        [make_run(tmp_path / "_a $\\oops$ run")],
        [make_data(tmp_path / "data.bin")],
        [net],
        [net, "--neurons", 2],
    ]
    pictures = []
    for words in commands:
        assert main(["plot", *map(str, words), "--out", str(tmp_path / "out.png"), "--overwrite"]) == 0
        pictures.append(imread(tmp_path / "out.png"))
    assert len({picture.shape for picture in pictures}) == 4
    write_net(small_net("sf15.1"), net := tmp_path / "net.nnue")
    assert main(["plot", str(net), "--king", "C3", "--out", str(tmp_path / "out.svg")]) == 0
    assert "own king on c3" in (tmp_path / "out.svg").read_text()


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_net_is_known_by_any_extension_that_it_may_have(tmp_path, extension):
    write_net(small_net("screlu"), net := tmp_path / "net.bin")
    assert is_net(net.rename(net.with_suffix(extension)))


def test_bad_inputs_get_a_message_and_leave_no_picture(tmp_path, capsys):
    run, data = make_run(tmp_path / "run"), make_data(tmp_path / "data.binpack")
    for words, message in [
        ([make_run(tmp_path / "new", "")], "holds no losses yet"),
        ([make_run(tmp_path / "bad", "1,64,1,much,,1,1,9\n")], "metrics.csv: line 2"),
        ([run, data], "data.binpack: is not a run's folder"),
        ([tmp_path / "absent"], "absent: no such file"),
        (["a.nnue", "b.nnue"], "drawn alone"),
        (["a.nnue", "--king", "z9"], "--king must be a square"),
        (["a.nnue", "--neurons", "0"], "--neurons must be"),
    ]:
        assert main(["plot", *map(str, words), "--out", str(tmp_path / "out.png")]) == 2
        assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("*.png*"))
    assert main(["plot", str(run), "--out", str(run / "metrics.csv")]) == 2


def test_an_existing_picture_is_kept(tmp_path, capsys):
    (picture := tmp_path / "out.png").write_text("old")
    assert main(["plot", str(make_run(tmp_path / "run")), "--out", str(picture)]) == 2
    assert "--overwrite" in capsys.readouterr().err and picture.read_text() == "old"
