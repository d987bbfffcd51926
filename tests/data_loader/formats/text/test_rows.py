"""Tables, EPD and JSON lines: which columns are which, and whose."""

import json

import chess
import pytest

from data_loader.errors import DataError
from data_loader.formats.reader import DataFile
from data_loader.formats.text.tables import Csv
from data_loader.io.paths import expand
from tests.samples import check_mutants, labelled, saved

WHITE, BLACK = chess.STARTING_FEN, "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1"
BOTH = [(WHITE, 25, 0), (BLACK, 30, -1)]
SCORES, RESULTS = [(WHITE, 25, None), (BLACK, 30, None)], [(WHITE, None, 0), (BLACK, None, -1)]
ROWS = [
    {"fen": WHITE, "cp": 25, "stm_cp": 25, "points": 0.5, "stm_points": 0.5, "game": "1/2-1/2", "ply": 1},
    {"fen": BLACK, "cp": -30, "stm_cp": 30, "points": 1.0, "stm_points": 0.0, "game": "1-0", "ply": 2},
]


def text(header, row):
    lines = [row.format(**values, epd=values["fen"][:-4]) for values in ROWS]
    return "\n".join([header] * bool(header) + lines) + "\n"


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("fen,result,ply", "{fen},{points},{ply}", RESULTS),
        ("Ply;FEN;Outcome", "{ply};{fen};{game}", RESULTS),
        ("board\tmove_number\twdl", "{fen}\t{ply}\t{points}", RESULTS),
        ("fen,result,eval_depth", "{fen},{points},{ply}", RESULTS),
        ("# fen | result | white_elo", "{fen} | {points} | 2000", RESULTS),
        ("fen result ply", "{fen} {points} {ply}", RESULTS),
        ("game_id,fen,best,result,n", "7,{fen},e2e4,{points},{ply}", RESULTS),
        ("fen,cp,is_check", "{fen},{cp},1", SCORES),
        (",fen,eval", "{ply},{fen},{cp}", SCORES),
        ("FEN,Evaluation,Move", "{fen},{cp:+},e2e4", SCORES),
        ("fen,depth,score,mate", "{fen},1,{cp},", SCORES),
        ("fen,score,opening", "{fen},{cp},Sicilian", SCORES),
        ("fen,score,result", "{fen},{cp:.18e},{points:.18e}", BOTH),
        ("fen,value,result", "{fen},{cp},{points}", BOTH),
        ("fen,score,y", "{fen},{cp},{points}", BOTH),
        ("Stellung,Bewertung,Ergebnis", "{fen},{cp},{points}", BOTH),
        ("Positions, scores and results", "{fen},{cp},{points}", BOTH),
        ("My game data", "{fen} {cp} {points}", BOTH),
        ("fen,ScoreSideToMove,result (side to move)", "{fen},{stm_cp},{stm_points}", BOTH),
        ("fen,relative_eval,result_for_player", "{fen},{stm_cp},{stm_points}", BOTH),
        ("fen,stmscore,result_white_pov", "{fen},{stm_cp},{points}", BOTH),
        ("fen,white_relative_score,result_relative_to_white", "{fen},{cp},{points}", BOTH),
        ("fen,score,move_result", "{fen},{cp},{points}", BOTH),
        ("board stm_score stm_result", "{fen} {stm_cp} {stm_points}", BOTH),
        ("fen,side_to_move,score,result", "{fen},w,{cp},{points}", BOTH),
        ("fen,score_black", "{fen},{cp}", [(WHITE, -25, None), (BLACK, -30, None)]),
        ("", "{fen},{cp}", SCORES),
        ("", "{fen} | {points}", RESULTS),
        ("", "{fen}; {game};", RESULTS),
        ("", '{fen} "{game}"', RESULTS),
        ("", "{epd} [{points}]", RESULTS),
        ("", "{fen} [{points}] {cp}", BOTH),
        ("", "{epd} [{points}] {cp}", BOTH),
        ("", '{fen} c9 "{game}";', RESULTS),
        ("", '{epd} bm e4; id "a; b"; c2 "{points:.3f}";', RESULTS),
        ("", "{epd} acd 12; ce {stm_cp};", SCORES),
        ("", '{epd} ce {stm_cp}; c9 "{game}"; hmvc 0; fmvn 1;', BOTH),
        ("", '{{"fen": "{fen}", "score": {cp}, "result": "{game}", "pv": [1]}}', BOTH),
        ("[", '{{"ply": {ply}, "stm_result": {stm_points}, "FEN": "{fen}"}},', RESULTS),
    ],
)
def test_the_names_and_the_cells_tell_the_columns(tmp_path, header, row, expected):
    assert labelled(saved(tmp_path, text(header, row))) == expected


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("fen,result,n", "{fen},{points},{ply}", "names no score column; if 'n' is one, call it score"),
        ("fen,score,flag", "{fen},{cp},1", "names no result column; if 'flag' is one"),
        ("fen,ply,depth", "{fen},{ply},1", "names no score column and no result column"),
        ("fen,pov_score,result", "{fen},{cp},{points}", "leaves open whose the scores are; pass --scores-for"),
        ("fen,score_nstm", "{fen},{cp}", "leaves open whose the scores are"),
        ("fen,ntm_result", "{fen},{points}", "leaves open whose the results are"),
        ("fen,stm_wdl_score", "{fen},{stm_points}", "'stm_wdl_score' could be the score or the result"),
        ("fen,cp,result,is_mate", "{fen},{cp},{points},maybe", "'maybe' in the column is_mate says neither"),
        ("", '{{"fen": "' + WHITE + '", "knodes": 9, "cp": {cp}}}', "a line for each variation"),
        ("", "{fen},{ply}", "could be a score or a result; add a header"),
        ("", "{fen},5,{ply}", "leaves open whose they are; pass --results-for"),
        ("", "{epd} {cp} {points}", "a row needs a FEN"),
        ("", '{epd} bm e4; id "x";', "no header that names fen"),
        ("fen,score", "{fen},1.23E+03", "not a plain whole number"),
        ("fen,cp,is_mate", "{fen},,0", "the score '' is not"),
        ("fen,score", "{fen},#3", "no row has a score other than mate"),
        (
            "[",
            '{{\n"fen": "{fen}",\n"score": 1\n}},',
            "this is JSON, which is read only with a whole object on each line",
        ),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, header, row, cause):
    with pytest.raises(DataError, match=cause):
        labelled(saved(tmp_path, text(header, row)))


def test_the_flags_settle_what_the_header_leaves_open(tmp_path):
    path = saved(tmp_path, f"{WHITE},25,1\n{BLACK},30,0\n{BLACK},30,2\n")
    assert labelled(path, scores_for="mover", results_for="mover") == [*BOTH, (BLACK, 30, 1)]
    assert labelled(saved(tmp_path, text("fen,white_score", "{fen},{cp}")), scores_for="mover") == SCORES
    with pytest.raises(DataError, match="--scores-for must be one of white, mover"):
        labelled(path, scores_for="black")


@pytest.mark.parametrize(
    ("header", "row", "mates"),
    [
        ("fen,eval", "{fen},{cp}", ["#+1", "#-12", "M3", "-M3", "mate -3"]),
        ("fen,cp,mate", "{fen},{cp},", [",3", ",-1", ",0"]),
        ("fen,mate,cp", "{fen},,{cp}", ["3,", "-1"]),
        ("fen,cp,is_mate", "{fen},{cp},False", ["3,True", "32000,1"]),
        ("fen,cp,is_mate", "{fen},{cp},f", ["3,t"]),
        ("fen,cp,is_mate", "{fen},{cp},N", ["3,Y"]),
        ("fen,cp,mate", "{fen},{cp},N/A", ["N/A,2.0", ",#-2"]),
    ],
)
def test_mates_are_left_out(tmp_path, header, row, mates):
    assert labelled(saved(tmp_path, text(header, row) + "".join(f"{WHITE},{mate}\n" for mate in mates))) == SCORES


def lichess_line(fen, *evaluations):
    evals = [{"pvs": [pv, {"cp": 999}], "knodes": 1, "depth": depth} for depth, pv in evaluations]
    return json.dumps({"fen": fen[:-4], "evals": evals}) + "\n"


LICHESS = (
    lichess_line(WHITE, (40, {"mate": 3}), (20, {"cp": 900}))
    + lichess_line(WHITE, (20, {"cp": 11}), (30, {"cp": 25}))
    + lichess_line(BLACK, (30, {"cp": -30}), (20, {"mate": -9}))
)


@pytest.mark.parametrize("slash", ["/", "\\/"])
def test_lichess_gives_the_best_line_of_the_deepest_search(tmp_path, slash):
    assert labelled(saved(tmp_path, LICHESS.replace("/", slash))) == SCORES


def test_lichess_as_json_is_found_in_a_folder(tmp_path):
    saved(tmp_path, '{"fen": "startpos"}', "notes.json")
    path = saved(tmp_path, LICHESS, "evaluations.json")
    assert expand([tmp_path]) == [path]


@pytest.mark.parametrize("chunk_bytes", [97, 1 << 18])
def test_lichess_as_a_table_gives_each_position_once(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(Csv, "chunk_bytes", chunk_bytes)
    mated = "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1"
    rows = [
        (WHITE, "25,"),
        (WHITE, "11,"),
        (WHITE, "5,"),
        (mated, ",1"),
        (mated, "500,"),
        (BLACK, "-30,"),
        (BLACK, "9,"),
    ]
    table = (
        "fen,line,depth,knodes,cp,mate\n" + "".join(f"{fen[:-4]},e2e4 e7e5,30,9,{cells}\n" for fen, cells in rows) * 9
    )
    assert labelled(saved(tmp_path, table)) == SCORES * 9


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LICHESS + LICHESS[:70], "line 4: expected a whole JSON object"),
        (LICHESS + '{"fen": "x", "evals": [{}]}', "line 4: evals should hold pvs"),
        (LICHESS + '{"a":' + "[" * 9000, "line 4: expected a whole JSON object"),
        (text("", '{epd} c9 "{game}";') + f"{WHITE[:-4]} bm e4;", "line 3: the line has no c9"),
        (
            text("", "{epd} ce {stm_cp};") * 2 + text("", '{epd} ce {stm_cp}; c9 "{game}";'),
            "line 1: .* has no c9",
        ),
    ],
    ids=range(5),
)
def test_a_bad_line_is_named(tmp_path, content, cause):
    path = saved(tmp_path, content)
    assert DataFile(path).format.name in ("jsonl", "epd")
    with pytest.raises(DataError, match=cause):
        labelled(path)


@pytest.mark.parametrize(
    "content",
    [
        LICHESS,
        text("", '{epd} ce {stm_cp}; c9 "{game}";'),
        text("", '{{"fen": "{fen}", "cp": {cp}, "mate": null}}'),
        text("fen,knodes,cp,mate", "{fen},9,{cp},"),
        text("", "{fen} [{points}]"),
    ],
    ids=range(5),
)
def test_mutants(tmp_path, content):
    assert check_mutants(tmp_path, content.encode(), 80) > 20
