"""Reports say what their figures show, in sentences that fit the case."""

import dataclasses
import itertools
import json
import time
from pathlib import Path

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from kalah_agents import Estimate, run_tournament
from kalah_agents.reporting.page import _places
from kalah_agents.reporting.plots import Intervals, label
from kalah_agents.reporting.tables import Table
from kalah_agents.statistics import surely_differ
from kalah_train import TASKS, BenchmarkResult, SweepSummary, load_baselines
from kalah_train.runs.trainer import Meter

pytestmark = pytest.mark.usefixtures("brief")
QUICK = {"games": 2, "positions": 0, "workers": 1}


def first_pit(board):
    return board.legal_actions[0]


@pytest.mark.parametrize("sizes", [(1, 5), (2, 2), (3, 3), (3, 5), (4, 4), (5, 5)])
def test_equal_recipes_are_called_different_at_most_one_time_in_twenty(sizes):
    """Exact: between equal recipes, every order of the runs is as likely."""
    ranks = set(range(sum(sizes)))
    orders = itertools.combinations(ranks, sizes[0])
    share = np.mean([surely_differ(first, list(ranks - set(first))) for first in orders])
    assert share <= 0.05
    assert (share > 0) == (sum(sizes) >= 8)


def sweep_of(**regrets):
    about = {"pits": 6, "seeds": 4, "capture": "empty"}
    runs = [
        about | {"recipe": recipe, "regret": regret, "score_depth_4": regret / 10}
        for recipe, each in regrets.items()
        for regret in each
    ]
    return SweepSummary(Path(), tuple(runs), ())


def test_three_runs_that_beat_three_settle_nothing():
    assert "do not settle" in sweep_of(a=[0, 1, 2], b=[3, 4, 5]).verdict()


def test_games_are_not_ranked_against_each_other():
    first, second = sweep_of(a=[1], b=[2]).runs
    assert SweepSummary(Path(), (first, second | {"capture": "standard"}), ()).best == ("a", "b")


def test_a_tie_is_called_one_and_an_interval_that_rules_nothing_out_is_not_shown():
    summary = sweep_of(a=[1, 3, 6, 9], b=[2, 4, 5, 7], c=[5.0, 5.1, 5.2])
    assert summary.verdict().startswith("a and b, by regret on validation, are tied.")
    cells = [row[2] for row in summary.sections()[0].rows]
    assert cells == ["0.450 [too few runs]", "0.450 [too few runs]", "0.510 [0.485, 0.535]"]


def test_a_tick_at_zero_has_no_sign_and_a_label_runs_from_left_to_right():
    ticks = _places(Intervals("", {"a": Estimate(0, -60, 90)}, "+.0f"))["ticks"]
    assert list(ticks) == ["-50", "0", "+50"]
    assert (label("1. שלום 2"), label("1. peace")) == ("\u200e1. שלום 2", "1. peace")


def test_users_text_stays_text_in_a_paper():
    table = Table("50% & more", ["name", "x"], [["[a]_b|<i>](x)", "1–2"]])
    assert r"\caption{50\% \& more}" in table.latex()
    assert r"{[}a{]}\_b\textbar{}\ensuremath{<}i\ensuremath{>}{]}(x) & 1--2 \\" in table.latex()
    assert table.markdown().endswith(r"| [a]\_b\|&lt;i>\](x) | 1–2 |")


@pytest.mark.parametrize("scale", [1e-4, 0.01, 0.5])
def test_ticks_are_right_at_any_scale(scale):
    ticks = _places(Intervals("", {"a": Estimate(scale, scale / 2, 1.6 * scale)}, ".0%"))["ticks"]
    values = np.array([float(text[:-1]) / 100 for text in ticks])
    low, span = scale / 2 - 0.066 * scale, 1.1 * scale * 1.12
    assert len(ticks) > 1
    np.testing.assert_allclose(100 * (values - low) / span, list(ticks.values()), atol=0.1)


def test_a_tournaments_headline_fits_a_tie_a_lone_survivor_and_unplayed_pairings(tmp_path):
    tie = run_tournament({"a": first_pit, "b": first_pit}, tmp_path, anchor="a", **QUICK)
    assert tie.verdict().startswith("a and b share first place.")
    assert "1 opening, once" in (tmp_path / "report.html").read_text(encoding="utf-8")
    partial = run_tournament(["random"], tmp_path, workers=1)
    assert partial.verdict().startswith("Provisional")
    alone = run_tournament({"a": lambda _: 1 / 0, "b": "random"}, anchor="a", **QUICK)
    assert alone.unranked["b"].startswith("It has finished no games")


def test_a_name_cannot_turn_the_page_round(tmp_path):
    run_tournament({"evil\u202e": "pretrained"}, tmp_path, **QUICK)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("evil\ufffd" in page, "\u202e" in page) == (True, False)


def test_an_entry_is_named_by_what_differs_and_each_class_gets_a_sentence(tmp_path):
    td = load_baselines("kalah-4x3-v2")["td"]
    runs = tuple(run | {"cpu_seconds": 0.44} for run in td.runs)
    entry = dataclasses.replace(td, settings=td.settings | {"trace": 0.7}, runs=runs)
    result = BenchmarkResult(tmp_path, TASKS["kalah-4x3-v2"], "test", entry, {"td": td}, ())
    assert "rate of td (trace=0.7) is" in result.verdict()
    assert "With search, it is not told apart from baseline td" in result.verdict()
    assert "With one look, it is" in result.verdict()
    assert " 0.44 " in str(result)
    one = dataclasses.replace(result, entry=dataclasses.replace(entry, runs=runs[:1]))
    assert "inf" not in str(one)


def test_compiling_is_not_charged_to_a_run(monkeypatch):
    now, meter = [0.0], Meter()
    monkeypatch.setattr(time, "process_time", lambda: now[0])
    with meter.measuring():
        with global_compiler_lock:
            now[0] += 6
        now[0] += 0.5
    assert meter.cpu_seconds == 0.5


def test_a_sweep_takes_the_rules_flags_and_shows_the_steps_trained(kalah):
    flags = "--pits", 3, "--seeds", 2, "--steps", 8, "--runs", 1, "--eval-games", 2, "--workers", 1
    status, output, _ = kalah("sweep", "td", "--out", "s", "--set", "groups=16", *flags, "--json")
    (run,) = json.loads(output)["runs"]
    assert (status, run["pits"], run["trained_steps"] > 8) == (0, 3, True)
    assert f"{run['trained_steps']:,}. A run" in Path("s/report.html").read_text(encoding="utf-8")
