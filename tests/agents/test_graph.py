"""The game as arrays, against a plain recursion over the reference rules."""

import functools
import json
import pickle
import random
import zlib

import numpy as np
import pytest

from kalah_agents import Agent, AgentError, GameGraph, exploitability, make_agent, play_match
from kalah_agents.worst_case.graph import is_small
from kalah_env import Board, Positions, Rules, counting
from tests import reference
from tests.reference import DATA, TRAP

TINY = Rules(3, 2)
BOARDS = [
    Rules(*size, capture)
    for size in ((1, 3), (2, 2), (2, 3), (2, 5), (3, 1), (3, 2), (4, 1))
    for capture in ("empty", "standard")
]


class Seeded(Agent):
    """Probabilities from a hash. The seed says if they read the stores, and how many are 0."""

    def __init__(self, number):
        super().__init__(number)
        self.number = number

    def row(self, cells, player):
        pits = len(cells) // 2 - 1
        seen = cells if self.number % 2 else cells[:pits] + cells[pits + 1 : -1]
        luck = zlib.crc32(repr((seen, player, self.number)).encode())
        own = cells[player * (pits + 1) :][:pits]
        weights = [1 + (luck >> 5 * pit) % 31 if own[pit] else 0 for pit in range(pits)]
        least = max(weights) * (self.number % 3) / 2
        weights = [weight if weight >= least else 0 for weight in weights]
        return [weight / sum(weights) for weight in weights]

    def probabilities_batch(self, positions):
        return np.array([self.row(board.cells, board.player) for board in positions])

    def choose(self, positions):
        rows = self.probabilities_batch(positions)
        return np.array([self._random.choices(range(len(row)), row)[0] for row in rows])


def moves(cells, player, capture):
    half = len(cells) // 2
    legal = [pit for pit in range(half - 1) if cells[player * half + pit]]
    return {pit: reference.play(cells, player, pit, capture) for pit in legal}


def recursion(rules, south, north, payoff):
    """South's value as a function of (cells, player)."""

    @functools.cache
    def value(cells, player):
        after = {pit: value(*each) for pit, each in moves(cells, player, rules.capture).items()}
        if not after:
            margin = cells[rules.pits] - cells[-1]
            return margin if payoff == "margin" else (margin > 0) - (margin < 0)
        if (policy := (south, north)[player]) is None:
            return (max, min)[player](after.values())
        row = policy.row(cells, player)
        return sum(row[pit] * each for pit, each in after.items())

    return value


def openings(rules, sowings):
    found = [((Board(rules).cells, 0), 1.0)]
    for _ in range(sowings):
        found = [
            (after if any(after[0][: rules.pits]) else before, chance / len(options))
            for before, chance in found
            for options in [moves(*before, rules.capture).values()]
            for after in options
        ]
    return found


@pytest.mark.parametrize("share", [slice(1), pytest.param(slice(1, 12), marks=pytest.mark.slow)])
@pytest.mark.parametrize("payoff", ["outcome", "margin"])
@pytest.mark.parametrize("rules", BOARDS, ids=str)
def test_values_equal_a_plain_recursion(rules, payoff, share):
    """In all, 336 policies."""
    graph = GameGraph(rules)
    states = [(board.cells, board.player) for board in graph.positions]
    first = 13 * (2 * BOARDS.index(rules) + (payoff == "margin"))
    for number in range(first, first + 12)[share]:
        policy, sowings = Seeded(number), number % 5
        as_south = recursion(rules, policy, None, payoff)
        as_north = recursion(rules, None, policy, payoff)
        gain = sum(p * (as_north(*s) - as_south(*s)) / 2 for s, p in openings(rules, sowings))
        found = exploitability(policy, rules, sowings, payoff)
        assert (found.value, found.exact) == (pytest.approx(gain, abs=1e-12), True)
        seats = [(policy, None), (None, policy), (policy, Seeded(number + 1))][number % 4 % 3]
        value = recursion(rules, *seats, payoff)
        wanted = [value(*state) for state in states]
        np.testing.assert_allclose(graph.values(*seats, payoff), wanted, rtol=0, atol=1e-12)


@pytest.mark.parametrize("line", (DATA / "random-policy.jsonl").read_text().splitlines())
def test_the_random_policy_has_its_reference_values(line):
    known = json.loads(line)
    rules = Rules(known["pits"], known["seeds"], known["capture"])
    graph = GameGraph(rules)
    for payoff in ("outcome", "margin"):
        found = {
            "both_random": graph.values("random", "random", payoff)[0],
            "best_south": graph.values(None, "random", payoff)[0],
            "best_north": graph.values("random", None, payoff)[0],
            "exploitability": exploitability("random", rules, 0, payoff).value,
        }
        assert found == pytest.approx(known[payoff], abs=1e-6)


@pytest.mark.parametrize(
    "starts",
    [
        [Board(TINY)],
        [TRAP, TRAP.swapped(), TRAP],
        [Board.parse("0,0,0,0,0,0,1,2/120/0,0,0,0,0,1,0,2/129 N")],
        [Board.parse("1,2/200/2,1/49 S"), Board.parse("1,2/30/2,1/219 S")],
        [Board(Rules(1, 127))],
    ],
    ids=lambda starts: str(starts[0]),
)
def test_it_lists_exactly_what_can_follow_in_order(starts):
    graph, capture = GameGraph(starts), starts[0].rules.capture
    states = [(board.cells, board.player) for board in graph.positions]
    met = set(graph.index(starts).tolist())
    for index, (state, children) in enumerate(zip(states, graph.successors.tolist(), strict=True)):
        assert index in met
        after = {pit: states[child] for pit, child in enumerate(children) if child >= 0}
        assert after == moves(*state, capture)
        met.update(children)
    assert graph.index(graph.positions).tolist() == list(range(len(graph)))
    assert len(set(states)) == len(graph)


def test_late_positions_of_a_large_game_have_their_solved_margins():
    graph = GameGraph(TRAP)
    row = graph.action_values(payoff="margin")[graph.index(TRAP)]
    np.testing.assert_equal(row, [np.nan, np.nan, np.nan, -2, 4, np.nan])
    assert exploitability("minimax:depth=12", starts=[TRAP, TRAP.swapped()]).value == 0
    with pytest.raises(ValueError, match="cannot follow"):
        graph.index(Board())


@pytest.mark.parametrize("south", [None, Seeded(4)])
def test_reach_weighs_the_ends_to_the_value_of_the_starts(south):
    graph, north = GameGraph(TINY), Seeded(3)
    reach, ends = graph.reach(south, north, "margin", starts=3), graph.positions.is_over
    value = recursion(TINY, south, north, "margin")
    assert reach[ends].sum() == pytest.approx(1)
    assert (reach * graph.positions.margin(0))[ends].sum() == pytest.approx(
        sum(chance * value(*state) for state, chance in openings(TINY, 3))
    )


def test_starts_are_distributed_as_random_openings_are():
    graph = GameGraph(Rules(2, 2))
    indices, chances = graph._start_chances(6)
    drawn = graph.index(Positions.openings(20_000, graph.rules, 6, seed=0))
    assert np.bincount(drawn, minlength=len(graph))[indices] / 20_000 == pytest.approx(
        chances, abs=0.015
    )


@pytest.mark.parametrize("payoff", ["outcome", "margin"])
@pytest.mark.parametrize("agent", ["random", "greedy"])
def test_asking_only_where_it_matters_changes_no_value(agent, payoff):
    graph = GameGraph(Rules(3, 3))
    gains = (graph.values(None, agent, payoff) - graph.values(agent, None, payoff)) / 2
    starts = Positions.openings(40, graph.rules, 2, seed=0)
    assert exploitability(agent, graph.rules, 0, payoff).value == pytest.approx(gains[0])
    found = exploitability(agent, starts=starts, payoff=payoff)
    assert found.value == pytest.approx(gains[graph.index(starts)].mean())


def test_an_array_plays_as_its_agent_does():
    graph = GameGraph(TINY)
    table = graph.probabilities("greedy")
    assert (graph.values(table, None) == graph.values("greedy", None)).all()
    with pytest.raises(ValueError, match=r"shape \(2442, 3\)"):
        graph.values(table[1:])
    table[0] = 0.5
    with pytest.raises(ValueError, match=r"2,2,2/0/2,2,2/0 S: they do not sum to 1"):
        graph.values(table)


def test_the_best_response_gains_the_figure_in_real_games():
    found = exploitability("greedy", TINY, payoff="margin")
    response = pickle.loads(pickle.dumps(found.best_response))
    match = play_match(response, "greedy", 1000)
    assert match.margins.mean() == pytest.approx(found.value, abs=0.3)
    graph = GameGraph(TINY)
    gained = graph.values(response, "greedy", "margin")
    assert gained[0] == pytest.approx(graph.values(None, "greedy", "margin")[0])


@pytest.mark.parametrize("exact", [True, False])
def test_the_exploited_positions_are_where_a_policy_must_improve(exact):
    graph, mended = GameGraph(TINY), {}
    perfect = make_agent("minimax:depth=20", 0)

    def policy(board):
        return mended.get(board, board.legal_actions[0])

    for _ in range(30):
        found = exploitability(policy, TINY, 2, exact=exact, games=40, budget=100_000)
        assert bool(len(found.exploited_positions)) == (found.value > 0)
        if not found.value:
            break
        assert len(set(found.exploited_positions)) == len(found.exploited_positions)
        mended.update({board: perfect.act(board) for board in found.exploited_positions})
    assert found.value == 0
    assert 0 < len(mended) < len(graph) / 5


def test_weaknesses_are_ranked_by_reach_times_loss():
    graph, policy = GameGraph(TINY), Seeded(3)
    perfect, table = graph.values(payoff="margin"), graph.probabilities(policy)
    loss = np.abs(perfect - np.nansum(table * graph.action_values(payoff="margin"), axis=1))
    reaches = graph.reach(policy, None, "margin", 2), graph.reach(None, policy, "margin", 2)
    reach = np.where(graph.positions.player, reaches[1], reaches[0]) / 2 * ~graph.positions.is_over
    found = exploitability(policy, TINY, 2, "margin", weaknesses=8)
    assert [w.reach * w.loss for w in found.weaknesses] == pytest.approx(
        np.sort(reach * loss)[::-1][:8]
    )
    for board, share, _, chances, best in found.weaknesses:
        index = graph.index(board)
        assert (share, *chances) == pytest.approx((reach[index], *table[index]))
        assert perfect[graph.index(board.play(best))] == perfect[index]
    assert str(found.weaknesses[0].board) in str(found)
    assert json.loads(json.dumps(found.to_dict()))["value"] == found.value
    assert exploitability("minimax:depth=20", TINY).weaknesses == ()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([-0.5, 1.5, 0], "negative"),
        ([np.nan, 1, 0], "not a number"),
        ([0.3, 0.3, 0], "do not sum to 1"),
        ([0.4, 0.4, 0.2], "empty pit"),
    ],
)
def test_bad_probabilities_are_named_with_their_position(row, message):
    place = next(b for b in GameGraph(TINY).positions if b.legal_actions == (0, 1))

    class Broken(Seeded):
        def row(self, cells, player):
            return row if Board.from_cells(cells, player) == place else super().row(cells, player)

    with pytest.raises(AgentError, match=f"{place}: .*{message}"):
        GameGraph(TINY).values(Broken(0), Broken(0))


def test_agents_whose_probabilities_are_unknown_get_no_exact_figure():
    class Remembering(Seeded):
        def new_game(self): ...

    class Boasting(Seeded):
        def choose(self, positions):
            return self.probabilities_batch(positions).argmax(axis=1)

    class Timed(Agent):
        _timed = True

        def choose(self, positions):
            return positions.action_mask.argmax(axis=1)

    def coin(board):
        return board.legal_actions[-1 if random.random() < 0.02 else 0]

    for exact in (None, False):
        with pytest.raises(ValueError, match="remembers"):
            exploitability(Remembering(0), TINY, exact=exact)
    with pytest.raises(AgentError, match="does not play by the probabilities"):
        exploitability(Boasting(0), TINY)
    for agent in coin, Timed():
        with pytest.raises(ValueError, match=r"random|clock"):
            exploitability(agent, TINY, exact=True)
        with pytest.raises(ValueError, match="For exact values"):
            GameGraph(TINY).values(agent)
        assert "lower bound" in str(exploitability(agent, TINY, budget=1000, games=20))


def test_using_a_graph_counts_as_simulating_and_perfect_play_as_an_oracle():
    graph = GameGraph(TINY)
    for use, is_oracle in [
        (lambda: graph.successors, False),
        (lambda: graph.values("random", None), False),
        (lambda: graph.action_values(), True),
        (lambda: exploitability("random", TINY).best_response, False),
        (lambda: exploitability("random", TINY).exploited_positions, False),
        (lambda: exploitability("random", TINY).weaknesses, True),
    ]:
        with counting() as used:
            use()
        assert (used.simulated >= len(graph), bool(used.oracles)) == (True, is_oracle)


def test_a_game_past_the_limit_is_refused_with_what_fits(monkeypatch):
    with pytest.raises(ValueError, match=r"Kalah\(6,4\).* too large.*\(4,3\)"):
        GameGraph(Rules())
    monkeypatch.setattr("kalah_agents.worst_case.listing.MAX_SLOTS", 5000)
    with pytest.raises(ValueError, match="too large"):
        GameGraph(Rules(3, 3, "standard"))


@pytest.mark.parametrize("payoff", ["outcome", "margin"])
@pytest.mark.parametrize("agent", ["minimax:depth=2", Seeded(2)], ids=["minimax", "seeded"])
def test_a_wide_adversary_is_a_best_response(agent, payoff):
    truth = exploitability(agent, TINY, payoff=payoff).value
    bound = exploitability(agent, TINY, payoff=payoff, exact=False, games=400)
    assert bound.interval[0] <= truth <= bound.interval[1]
    assert (bound.exact, bound.match.games, bound.to_dict()["games"]) == (False, 400, 400)
    graph, adversary = GameGraph(TINY), bound.best_response
    gained = graph.values(adversary, agent, payoff)
    assert gained == pytest.approx(graph.values(None, agent, payoff), abs=1e-4)


def test_the_lower_bound_keeps_to_its_budget_and_its_seed():
    class Counting(Agent):
        asked, inner = 0, make_agent("random")

        def choose(self, positions):
            return self.inner.choose(positions)

        def seed(self, seed):
            self.inner.seed(seed)

        def probabilities_batch(self, positions):
            self.asked += len(positions)
            return self.inner.probabilities_batch(positions)

    agent, options = Counting(), {"budget": 30_000, "games": 8, "payoff": "margin"}
    first = exploitability(agent, **options)
    assert 3000 < agent.asked < 30_000
    assert first.to_dict() == exploitability(agent, exact=False, **options).to_dict() | {
        "why_not_exact": "the game is too large to list"
    }
    assert first.value == -first.match.margins.mean() > 10
    assert first.best_response.act(TRAP) == first.best_response.act(TRAP.swapped()) == 4


def test_the_adversary_is_a_fixed_yardstick():
    """Benchmark results rest on its games. Against this policy, none of its sums is rounded."""
    bound = exploitability(
        lambda board: board.legal_actions[-1], payoff="margin", exact=False, games=6, budget=12_000
    )
    assert bound.match.margins.tolist() == [-28, -30, -20, -30, -32, -24]


@pytest.mark.slow
@pytest.mark.parametrize("capture", ["empty", "standard"])
@pytest.mark.parametrize("size", [(2, 30), (3, 6), (4, 3), (5, 1), (6, 1)])
def test_the_stated_sizes_fit(size, capture):
    rules = Rules(*size, capture)
    assert (is_small(rules), is_small(Rules(rules.pits, rules.seeds + 1))) == (True, False)
    assert len(GameGraph(rules)) > 1000


@pytest.mark.slow
def test_kalah_4_3_has_its_reference_figures():
    rules = Rules(4, 3)
    graph = GameGraph(rules)
    assert (len(graph), graph._start_chances(4)[0].size) == (4_582_462, 158)
    found = [
        exploitability("random", rules, n, p).value for p in ("outcome", "margin") for n in (0, 4)
    ]
    assert found == pytest.approx([0.993, 0.953, 13.637, 10.94], rel=5e-4)
