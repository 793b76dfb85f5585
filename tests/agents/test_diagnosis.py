"""Why an agent fails: the report card's details, comparisons, and exploitability while training."""

import json
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from kalah_agents import (
    GameGraph,
    Grader,
    Suite,
    TreeSearch,
    compare,
    encode,
    evaluate,
    exploitability,
    feature_count,
    make_agent,
    plot_report_card,
    read_metrics,
)
from kalah_agents.measure import monitoring as spacing
from kalah_agents.models.network import Network
from kalah_agents.players.networks import SamplingAgent
from kalah_env import Board, Rules
from tests import reference

TINY = Rules(3, 2)


def first_pit(board):
    return board.legal_actions[0]


def last_pit(board):
    return board.legal_actions[-1]


def margins_of(board):
    return reference.move_margins(board.cells, board.player, "empty")


def test_the_tiny_suite_has_exact_margins():
    suite = Suite.shipped(TINY)
    assert (len(suite.test), len(suite.validation)) == (180, 91)
    for solved in (suite.test, suite.validation):
        wanted = [[-1000 if m is None else m for m in margins_of(b)] for b in solved.positions]
        assert solved.margins.tolist() == wanted


def test_rows_give_each_position_and_add_up_to_the_grades():
    card = evaluate(first_pit, 0, rules=TINY)
    rows = json.loads(json.dumps(card.rows()))
    for row in rows:
        board = Board.parse(row["position"], TINY)
        margins = margins_of(board)
        best = max(m for m in margins if m is not None)
        assert (row["played"], row["played_margin"]) == (pit := first_pit(board), margins[pit])
        assert row["best_margin"] == margins[row["best"]] == best == row["regret"] + margins[pit]
    groups = {"drawn": [0], "won by 1–2": [1, 2], "won by 3–6": [3, 4, 5, 6]}
    for name, bests in groups.items():
        blunders = [r["blunder"] for r in rows if r["critical"] and r["best_margin"] in bests]
        assert card.by_closeness[name].blunder_rate.value == pytest.approx(np.mean(blunders))
    assert sum(grade.positions for grade in card.by_closeness.values()) == len(rows) == 180
    assert card.calibration is None


@pytest.mark.parametrize("kind", ["outcome", "margin"])
def test_a_model_s_values_are_compared_with_the_exact_ones(kind):
    graph = GameGraph(TINY)
    players = graph.positions.player
    exact = graph.values(payoff=kind) * (1 - 2 * players)
    exact -= graph.positions.margin(players) * (kind == "margin")

    def halved(positions):
        return np.zeros((len(positions), 3)), exact[graph.index(positions)] / 2

    card = evaluate(TreeSearch(halved, 1, kind, rules=TINY), 0, exploitability=False)
    found = card.calibration
    assert (found.kind, found.exact.tolist()) == (kind, (2 * found.predicted).tolist())
    assert found.error.value == pytest.approx(np.abs(found.exact).mean() / 2)
    assert found.bias.value == pytest.approx(-found.exact.mean() / 2)
    assert card.rows()[0]["exact_value"] == found.exact[0]
    assert json.loads(json.dumps(card.to_dict()))["calibration"]["kind"] == kind
    assert plot_report_card(card).axes[-1].get_title() == "Calibration"


def test_the_values_of_a_bare_module_are_graded_only_as_told():
    class Constant(torch.nn.Module):
        def __init__(self, value):
            super().__init__()
            self.value = value

        def forward(self, seen):
            return seen[:, :3], torch.full((len(seen), 1), self.value)

    def calibration(module, **options):
        return evaluate(module, 0, rules=TINY, positions=9, **options).calibration

    assert calibration(Constant(0.5)) is None
    assert calibration(Constant(0.5), value="margin").kind == "margin"
    assert calibration(torch.nn.Linear(8, 3), value="outcome") is None


def test_a_plot_has_no_empty_panel():
    titles = [
        panel.get_title() for panel in plot_report_card(evaluate("random", 0, rules=TINY)).axes
    ]
    assert titles == ["Blunder rate", "Regret, seeds a move"]
    assert (
        len(plot_report_card(evaluate("random", 2, rules=Rules(2, 2), ladder="random")).axes) == 1
    )
    with pytest.raises(ValueError, match="no games and no graded positions"):
        plot_report_card(evaluate("random", 0, rules=Rules(2, 2)))


def test_the_card_of_a_small_board_has_the_exploitability_or_says_why_not():
    card = evaluate("greedy", 0, rules=TINY)
    assert card.exploitability.value == exploitability("greedy", TINY).value
    assert f"{card.exploitability.value:.3f}, exactly" in str(card)
    assert evaluate("greedy", 0, rules=TINY, positions=9).exploitability is None
    assert evaluate("greedy", 0, positions=9).exploitability is None
    unknown = evaluate(lambda board: random.choice(board.legal_actions), 0, rules=TINY)
    assert (unknown.exploitability, "does not give its probabilities" in str(unknown)) == (
        None,
        True,
    )


def test_compare_lists_the_positions_that_differ():
    found = compare(first_pit, last_pit, rules=TINY)
    gaps = {
        board: margins_of(board)[first_pit(board)] - margins_of(board)[last_pit(board)]
        for board in Suite.shipped(TINY).test.positions
    }
    for listed, sign in ((found.better, 1), (found.worse, -1)):
        wanted = {board: gap for board, gap in gaps.items() if sign * gap > 0}
        assert {each.board: each.margins[0] - each.margins[1] for each in listed} == wanted
        keeps_result = [np.sign(each.margins[0]) == np.sign(each.margins[1]) for each in listed]
        assert keeps_result == sorted(keeps_result)
        assert str(listed[0].board) in str(found)
    assert len(json.loads(json.dumps(found.to_dict()))["worse"]) == len(found.worse)


@pytest.mark.parametrize(("every", "wanted"), [(None, [0, 1, 2]), (2, [0, 2]), (0, [])])
def test_a_grader_spaces_out_the_exploitability(every, wanted, tmp_path):
    grader = Grader(tmp_path, TINY, games=0, exploitability_every=every)
    rows = [grader.log("greedy", steps) for steps in range(3)]
    found = {row["steps"]: row["exploitability"] for row in rows if "exploitability" in row}
    assert found == dict.fromkeys(wanted, exploitability("greedy", TINY).value)
    with pytest.raises(ValueError, match="measured for you"):
        grader.log("greedy", 3, exploitability=7)


@pytest.mark.parametrize("encoding", ["pits-v1", "pits-stores-v1"])
def test_a_network_is_asked_once_for_both_exploitabilities(encoding, tmp_path, monkeypatch):
    rng, graph, asked = np.random.default_rng(0), GameGraph(Rules(3, 3)), []
    # Sums of eighths are exact, so no batch rounds them another way.
    weight = rng.integers(-8, 9, (feature_count(graph.rules, encoding), 3)).astype(np.float32) / 8
    agent = make_agent(Network(graph.rules, encoding, ((weight, np.zeros(3, np.float32)),)))
    policies = {"exploitability": agent, "sampled_exploitability": SamplingAgent(agent, 1.0)}
    wanted = {}
    for name, policy in policies.items():
        gains = (graph.values(None, policy) - graph.values(policy, None)) / 2
        starts, chances = graph._start_chances(4)
        wanted[name] = pytest.approx(gains[starts] @ chances, abs=1e-6)
        assert exploitability(policy).value == wanted[name]
    Grader(tmp_path, games=0).log(agent, 0)
    assert {name: read_metrics(tmp_path)[0][name] for name in wanted} == wanted

    def logits(positions, original=agent.logits):
        asked.extend(map(bytes, encode(positions, encoding)))
        return original(positions)

    monkeypatch.setattr(agent, "logits", logits)
    spacing.Exploitabilities(graph.rules, 1).measure(agent)
    # The two seats can meet the same position, if a network reads the stores.
    assert max(Counter(asked).values()) <= (1 if encoding == "pits-v1" else 2)


def test_by_default_the_exploitability_keeps_to_its_share_of_the_time(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def taking_three_seconds(*arguments, **options):
        clock.now += 3
        return {"exploitability": 0.5}

    monkeypatch.setattr(spacing, "_ALWAYS_MEASURED", 0)
    monkeypatch.setattr(spacing, "_GRAPH_SECONDS_PER_SIZE", 3 / 18_564)
    monkeypatch.setattr(spacing, "_exploitabilities", taking_three_seconds)
    monkeypatch.setattr(spacing, "time", SimpleNamespace(process_time=lambda: clock.now))
    measurer, agent, count = spacing.Exploitabilities(TINY, None), make_agent("random"), 0
    for _ in range(30):
        clock.now += 2
        count += "exploitability" in measurer.measure(agent)
        assert 3 * count <= clock.now / 5
    assert count >= 3


def test_a_grader_goes_on_when_there_is_no_exploitability(tmp_path):
    class Boasting:
        act = staticmethod(first_pit)

        def probabilities(self, board):
            return [(pit in board.legal_actions) / len(board.legal_actions) for pit in range(3)]

    with pytest.warns(UserWarning, match="does not play by the probabilities"):
        assert "exploitability" not in Grader(tmp_path / "a", TINY, games=0).log(Boasting(), 0)
    with pytest.raises(ValueError, match="too large"):
        Grader(tmp_path / "b", games=0, exploitability_every=1).log("random", 0)


def test_the_eval_command_can_leave_out_the_exploitability(kalah):
    words = "eval", "greedy", "--games", 0, "--pits", 3, "--seeds", 2, "--json"
    assert json.loads(kalah(*words)[1])["exploitability"]["exact"] is True
    assert json.loads(kalah(*words, "--no-exploitability")[1])["exploitability"] is None
    assert "unknown value" in kalah(*words, "--value", "seeds")[2]
