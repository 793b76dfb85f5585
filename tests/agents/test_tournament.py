import contextlib
import csv
import json
import signal
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from kalah_agents import load_tournament, run_tournament
from kalah_agents.statistics import Estimate
from kalah_agents.tournament.ratings import ELO_PER_LOGIT, fit_ratings
from kalah_env import Board, GameRecord
from tests.reference import DATA

FIELD = ["random", "minimax:depth=2", "mcts:sims=5"]
pytestmark = pytest.mark.usefixtures("brief")
QUICK = {"games": 24, "positions": 20, "workers": 1}


def games_in(folder):
    frame = pd.read_json(folder / "games.jsonl", lines=True)
    frame = frame.drop(columns=["south_seconds", "north_seconds", "crc"])
    return frame.sort_values(["south", "north", "opening"]).to_dict("records")


def ratings(standings):
    return {entry.name: entry.rating for entry in standings.entries}


def test_the_order_of_entry_changes_no_game(tmp_path):
    field = [*FIELD, DATA.parents[1] / "agents/kalah_agents/data/pretrained-ppo.safetensors"]
    one = run_tournament(field, tmp_path / "one", **QUICK)
    two = run_tournament(field[::-1], tmp_path / "two", **QUICK)
    assert games_in(tmp_path / "one") == games_in(tmp_path / "two")
    assert ratings(one) == ratings(two) == ratings(load_tournament(tmp_path / "two"))
    assert ratings(one)["minimax:depth=2"] == (0, 0, 0)
    assert one.entries[-1].name == "random"
    for game in games_in(tmp_path / "one"):
        final = GameRecord(game["moves"], Board.parse(game["start"])).final
        assert (final.is_over, final.margin(0)) == (True, game["south_margin"])


def test_resuming_plays_only_what_is_missing(tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    run_tournament([*FIELD, "greedy"], whole, **QUICK)
    run_tournament(FIELD, cut, **QUICK)
    journal = cut / "games.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    kept = b"".join(lines[:57])
    journal.write_bytes(kept + lines[57][:30])
    run_tournament(FIELD, cut, **QUICK)
    before_adding = journal.read_bytes()
    run_tournament([*FIELD, "greedy"], cut, **QUICK)
    assert before_adding.startswith(kept)
    assert journal.read_bytes().startswith(before_adding)
    assert games_in(cut) == games_in(whole)


def test_a_ctrl_c_that_a_bot_swallows_stops_it_and_stores_no_game(tmp_path):
    def swallows(board):
        with contextlib.suppress(BaseException):
            if sum(board.scores) > 30:
                signal.raise_signal(signal.SIGINT)
        return board.legal_actions[0]

    with pytest.raises(KeyboardInterrupt):
        run_tournament([swallows], tmp_path, **QUICK | {"positions": 0})
    assert not (tmp_path / "games.jsonl").exists()
    assert json.loads((tmp_path / "tournament.json").read_text())["faults"] == {}


def test_ties_share_a_rank_and_opposite_cells_sum_to_1():
    field = dict.fromkeys("abc", lambda board: board.legal_actions[0])
    alone = run_tournament(field, games=2, positions=0, workers=1, anchor="a")
    assert list(alone.ranked()) == ["1. a", "1. b", "1. c"]
    assert alone.verdict().startswith("a, b and c share first place.")
    for points in range(401):
        for pairing, score in (("a", "b"), points / 400), (("b", "a"), 1 - points / 400):
            alone.cross_table[pairing] = Estimate(score, 0, 1)
        rows = alone.tables()[1].rows
        assert Decimal(rows[0][2]) + Decimal(rows[1][1]) == 1


def test_games_of_other_shipped_weights_are_not_mixed_in(tmp_path, monkeypatch):
    size = {"games": 2, "positions": 0, "workers": 1}
    run_tournament(["pretrained"], tmp_path, **size)
    monkeypatch.setattr("kalah_agents.models.network.Network.tensors", lambda _: {})
    with pytest.raises(ValueError, match="'pretrained' has changed"):
        run_tournament(["pretrained"], tmp_path, **size)


def test_a_folder_is_never_mixed_up(tmp_path):
    run_tournament({"a": "random", "b": "minimax:depth=1"}, tmp_path, **QUICK)
    with pytest.raises(ValueError, match="seed 0, not 1"):
        run_tournament(FIELD, tmp_path, seed=1, **QUICK)
    with pytest.raises(ValueError, match="'a' has changed"):
        run_tournament({"a": "greedy", "b": "minimax:depth=1"}, tmp_path, **QUICK)
    with pytest.raises(FileExistsError, match="holds other files"):
        run_tournament(FIELD, tmp_path.parent, **QUICK)
    with pytest.raises(ValueError, match="entered twice"):
        run_tournament(["random", "Random"], **QUICK)


def test_failing_agents_are_reported_and_the_rest_finish():
    field = {"raises": lambda board: 1 / 0, "cheats": lambda board: 0, "random": "random"}
    standings = run_tournament(field, **QUICK)
    assert set(standings.cross_table) == {
        ("random", "minimax:depth=4"),
        ("minimax:depth=4", "random"),
    }
    assert ratings(standings)["raises"] is None
    text = "\n".join(standings.failures)
    assert "agent 'raises' failed in " in text
    assert "ZeroDivisionError" in text
    assert "agent 'cheats' failed in " in text


def test_names_stay_text_in_the_page_and_the_csv(tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", r"$\x$"]
    run_tournament(dict.fromkeys(names, "random"), tmp_path, **QUICK)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "http" not in page.split("base64")[0]
    with (tmp_path / "standings.csv").open() as file:
        assert "'=1+1" in [row["name"] for row in csv.DictReader(file)]
    stored = json.loads((tmp_path / "standings.json").read_text())
    assert set(names) < {row["name"] for row in stored["standings"]}


def test_ratings_are_finite_with_a_winless_agent_and_ignore_order():
    rng = np.random.default_rng(0)
    scores = {(0, 1): rng.integers(3, size=50) / 2, (0, 2): np.ones(50), (1, 2): np.ones(50)}
    fitted = fit_ratings(3, scores, 0, seed=0)
    assert np.isfinite(fitted).all()
    assert fitted[2].value < -600
    order = rng.permutation(50)
    assert fit_ratings(3, {k: v[order] for k, v in reversed(scores.items())}, 0, seed=0) == fitted


def test_rating_intervals_cover_known_strengths(monkeypatch):
    monkeypatch.setattr("kalah_agents.tournament.ratings._RESAMPLES", 250)
    truth, rng, covered = np.array([0, 120, -200, 300]), np.random.default_rng(0), []
    for trial in range(120):
        scores = {
            (a, b): rng.binomial(2, expit((truth[a] - truth[b]) / ELO_PER_LOGIT), 100) / 2
            for a in range(4)
            for b in range(a + 1, 4)
        }
        fitted = fit_ratings(4, scores, 0, seed=trial)
        covered += [fitted[i].low <= truth[i] <= fitted[i].high for i in (1, 2, 3)]
    assert 0.92 <= np.mean(covered) <= 0.98
