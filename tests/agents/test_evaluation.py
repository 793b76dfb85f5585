import functools
import json

import numpy as np
import pytest

from kalah_agents import (
    AgentError,
    Solver,
    Suite,
    analyze,
    evaluate,
    exploit,
    make_agent,
    make_suite,
    play_match,
)
from kalah_agents.measure.comparison import compare
from kalah_agents.measure.grades import Answers
from kalah_agents.solver.shallow import ILLEGAL
from kalah_agents.statistics import paired_score
from kalah_agents.suites.suite import SolvedPositions
from kalah_cli.measure import compare as compare_command
from kalah_env import Board, GameRecord, Positions, Rules
from tests.reference import DATA, TRAP

SMALL = Rules(4, 3)


def first_pit(board):
    return board.legal_actions[0]


def store_watcher(board):
    return board.legal_actions[board.scores[0] % len(board.legal_actions)]


def test_a_match_is_paired_repeatable_and_replayable():
    match = play_match("minimax:depth=3", "greedy", 120, seed=4)
    assert match.to_dict() == play_match("minimax:depth=3", "greedy", 120, seed=4).to_dict()
    assert match.moves != play_match("minimax:depth=3", "greedy", 120, seed=5).moves
    assert match.score == pytest.approx((match.wins + match.draws / 2) / 120)
    assert 0.5 < match.interval[0] < match.score < match.interval[1]
    assert np.add(match.tally(0), match.tally(1)).tolist() == list(match.tally())
    for game in range(120):
        record = match.record(game)
        assert record.start == match.record(game ^ 1).start
        assert record.final.is_over
        assert record.final.margin(game % 2) == match.margins[game]


def test_a_deterministic_agent_scores_a_half_against_itself():
    assert play_match("pretrained", "pretrained", 200).score == 0.5
    assert play_match(first_pit, first_pit, 50, openings=0).distinct_games == 1


def test_repeated_games_and_openings_count_once():
    two, many = (play_match(first_pit, store_watcher, games, openings=0) for games in (2, 1000))
    assert (many.distinct_games, many.estimate) == (2, two.estimate)
    assert "Only 2 of the games are distinct" in str(many)
    boards = list(Positions.openings(30, sowings=6, seed=0))
    once, often = (play_match(first_pit, store_watcher, n, openings=boards) for n in (60, 600))
    assert often.estimate == pytest.approx(once.estimate)
    assert "the 30 distinct openings of these 300 pairs" in str(often)
    low, high = play_match("random", "random", 400, openings=0).interval
    assert high - low < 0.15  # From one start, games that differ are evidence.


def test_a_paired_difference_is_sharper_than_two_intervals():
    def careless(board):
        return first_pit(board) if sum(board.scores) % 10 == 0 else careful.act(board)

    careful = make_agent("pretrained-ppo")
    result = compare(careless, careful, split="validation", positions=1500)
    (first, second), gap = result.grades, result.differences["blunder_rate"]
    assert gap.value == pytest.approx(first.blunder_rate.value - second.blunder_rate.value)
    assert first.blunder_rate.low < second.blunder_rate.high
    assert gap.low > 0
    assert "pretrained-ppo blunders less" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["split"] == "validation"


def test_the_compare_command():
    result = compare_command("pretrained", "random", positions=200)
    assert result.to_dict()["differences"]["regret"]["high"] < 0
    with pytest.raises(ValueError, match="no solved positions"):
        compare("greedy", "random", rules=Rules(2, 2))


def test_drawn_openings_come_from_the_suite():
    match = play_match("random", "random", 40, openings="drawn")
    assert set(match.openings) < set(Suite.load().drawn_openings)


@pytest.mark.parametrize("chances", [(0.05, 0.9, 0.05), (0.3, 0.4, 0.3), (0.01, 0.09, 0.9)])
def test_score_intervals_cover_the_truth(chances):
    samples = np.random.default_rng(0).choice([0, 0.5, 1], (2000, 200), p=chances)
    truth = chances[1] / 2 + chances[2]
    covered = [low <= truth <= high for _, low, high in map(paired_score, samples)]
    assert 0.93 <= np.mean(covered) <= 0.98


def test_a_failing_agent_is_named_with_its_position():
    class Batched:
        def act_batch(self, positions):
            return np.zeros(len(positions), int)

    with pytest.raises(AgentError, match=r"'Batched' failed in \d.* [SN]: .*empty"):
        play_match(Batched(), "random", 10)


def test_the_three_measures_by_hand():
    rows = [(4, -2), (4, 2), (0, -6), (-2, -8)]
    margins = np.array([[ILLEGAL] * 3 + [*row, ILLEGAL] for row in rows])
    answers = Answers(SolvedPositions(Positions([TRAP] * 4), margins), np.array([4, 4, 3, 4]))
    grade = answers.grade()
    assert (grade.optimal_rate.value, grade.regret.value) == (0.25, (6 + 2 + 6) / 4)
    assert (grade.critical, grade.blunder_rate.value) == (2, 0.5)
    assert [mistake.played_margin for mistake in answers.worst_mistakes(9)] == [-2, -8, 2]


def test_the_report_card_matches_outside_figures_for_minimax():
    card = evaluate("minimax:depth=4", games=20, ladder=["random"])
    assert card.overall.optimal_rate.value == pytest.approx(0.70, abs=0.02)
    assert card.overall.regret.value == pytest.approx(1.9, abs=0.15)
    assert card.overall.blunder_rate.value == pytest.approx(0.16, abs=0.02)
    for groups in (card.by_stage, card.by_kind):
        assert sum(grade.positions for grade in groups.values()) == card.overall.positions
    assert json.loads(json.dumps(card.to_dict()))["ladder"]["random"]["games"] == 20


def test_names_stay_text_in_notebooks():
    agent = make_agent("random")
    agent.name = "<b>x</b>"
    assert "<b>x" not in evaluate(agent, games=2, positions=5)._repr_html_()


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_suite_for_other_rules_is_repeatable_and_grades_perfect_as_perfect(workers, tmp_path):
    for name, count in (("1.json", 1), ("2.json", workers)):
        suite = make_suite(SMALL, positions=120, validation=30, openings=5, workers=count)
        suite.save(tmp_path / name)
    assert (tmp_path / "1.json").read_text() == (tmp_path / "2.json").read_text()
    card = evaluate("perfect", 0, rules=SMALL, suite=tmp_path / "1.json", exploitability=False)
    assert (card.overall.positions, card.overall.regret.value, card.mistakes) == (120, 0, ())
    assert [Solver(SMALL).value(board) for board in suite.drawn_openings] == [0] * 5
    assert evaluate("random", 2, rules=Rules(4, 2)).overall is None
    with pytest.raises(ValueError, match="the suite is for"):
        evaluate("random", rules=Rules(), suite=suite)


def test_a_figure_of_a_run_says_which_checkpoint_it_is_of():
    agent = make_agent("greedy")
    agent._steps = 12_000
    for found in (play_match(agent, "random", 2), compare(agent, "random", positions=9)):
        assert "greedy at step 12,000" in str(found)
        assert "12000" in json.dumps(found.to_dict()["steps"])


def test_suite_version_1_opens():
    suite = Suite.load(DATA / "suite-v1.json")
    card = evaluate("perfect", 0, rules=SMALL, suite=suite, exploitability=False)
    assert card.overall.optimal_rate.value == 1


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize("policy", [first_pit, store_watcher, "search:nodes=30"])
@pytest.mark.parametrize(
    "rules", [Rules(3, 4), pytest.param(SMALL, marks=pytest.mark.slow)], ids=str
)
def test_exploit_equals_brute_force(rules, policy, seat, monkeypatch):
    monkeypatch.setenv("KALAH_ENDGAME_SEEDS", "4")
    agent = make_agent(policy)

    @functools.cache
    def worst(board):
        if board.is_over:
            return board.margin(seat)
        actions = [agent.act(board)] if board.player == seat else board.legal_actions
        return min(worst(board.play(action)) for action in actions)

    found = exploit(agent, seat, rules=rules)
    assert (found.margin, found.exhaustive) == (worst(Board(rules)), True)
    assert found.record.final.margin(seat) == found.margin
    for board, action in zip(found.record.boards, found.record.actions, strict=False):
        assert board.player != seat or agent.act(board) == action


def test_exploit_on_a_budget_gives_a_bound_and_beats_ppo():
    found = exploit("pretrained-ppo", "south", budget=20_000)
    assert (found.exhaustive, found.record.final.winner) == (False, 1)
    assert "bound" in str(found)
    assert exploit(first_pit, budget=1).record.final.is_over


def test_analysis_prices_each_move():
    analysis = analyze(GameRecord("d", TRAP))
    (move,) = analysis.moves
    assert (move.cost, move.best, move.changes_result) == (6, 4, True)
    assert analysis.south_values == (4, -2)
    assert analyze(GameRecord("D", TRAP.swapped())).south_values == (-4, 2)

    record, solver = play_match("random", "random", 2, rules=SMALL).record(0), Solver(SMALL)
    for move in analyze(record).moves:
        values = solver.action_values(move.board)
        assert (values[move.played], values[move.best]) == (move.played_margin, move.best_margin)
