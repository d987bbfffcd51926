"""The built-in search's Elo against Stockfish at 1,000 nodes a move. It runs on a CPU, and takes 6 GiB.

    python -m benchmarks.strength NET NODES GAMES [SEED]

NET should be the engine's own. The games run in an arena for two nets, in which the engine moves for the second.
"""

import sys
from contextlib import ExitStack

import numpy as np
import torch

import nnue
from data_loader.position.fen import from_board
from nnue.engine import elo
from nnue.engine.match import Standing
from nnue.engine.openings import read_book
from nnue.engine.settings import EngineSettings, OpeningSettings
from nnue.engine.uci import Engine, legal_move
from nnue.play.arena import TWIN_PACE, Arena, Played, Rules
from nnue.play.evaluator import Evaluator
from nnue.play.games import Games
from nnue.play.limits import Limits
from nnue.play.match import game_of
from nnue.play.state import GAME, MOVE, PAWN_SCORE, TRANSCRIPT, WAIT, WON

ENGINE_SEARCH, SLOTS = "go nodes 1000", 48


class ArenaWithEngines(Arena):
    """Each slot has an engine of its own, which keeps its tables through a game as the built-in search does."""

    def __init__(self, evaluator, rules, engines):
        super().__init__([evaluator, evaluator], rules, len(engines), TWIN_PACE._replace(rounds=1))
        self._engines, self._last_games = engines, {}

    def run(self):
        super().run()
        games = self._slots["games"].numpy().view(GAME)[:, 0]
        for slot in np.flatnonzero((games["phase"] == WAIT) & ((games["seat"] ^ games["number"]) & 1 == 1)):
            games[["move", "score", "phase"]][slot] = *self._engines_move(slot, games[slot]), MOVE

    def _engines_move(self, slot, game):
        engine, transcript = self._engines[slot], self._slots["transcripts"][slot].numpy().view(TRANSCRIPT)
        if self._last_games.get(slot) != game["number"]:
            self._last_games[slot] = game["number"]
            engine.ask("ucinewgame")
        so_far = game_of(Played(0, transcript["start"], transcript["plies"][0, : game["plies"]], 0, 0))
        board = so_far.start.copy()
        for move in so_far.moves:
            board.push(move)
        position = f"fen {so_far.start.fen()} moves {' '.join(map(str, so_far.moves))}"
        text, score = engine.search(position, ENGINE_SEARCH)
        value = np.sign(score.value) * WON if score.mate else np.clip(score.value * PAWN_SCORE // 100, -WON, WON)
        return from_board(board, legal_move(engine, board, text))["move"], value


def main(net, nodes, count, seed=0):
    evaluator, rules = Evaluator(nnue.read_net(net), torch.device("cpu")), Rules(Limits.of(nodes=nodes), seed)
    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(EngineSettings(option=("Hash=1",)))) for _ in range(SLOTS)]
        games = Games(ArenaWithEngines(evaluator, rules, engines), read_book(OpeningSettings()))
        played, standing = map(game_of, games.in_order(lambda: count - games.begun)), Standing()
        for pair in zip(played, played, strict=True):
            standing.add(pair)
    print(f"{nodes:,} nodes, {standing.games:,} games, pairs {standing.pairs}: {elo.estimate(standing.pairs)}")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
