"""No result claims more than was proved."""

import contextlib
import functools
import json
import random

import pytest

from kalah_agents import Strategy, certify, exploit, make_agent
from kalah_env import Board, Rules
from tests import reference
from tests.reference import TRAP

TINY = Rules(3, 2)
FLAGS = "--pits", 3, "--seeds", 2, "--solve-seconds", 0
quick_exploit = functools.partial(exploit, rules=TINY, solve_seconds=None, progress=False)


def perfect(board):
    margins = reference.move_margins(board.cells, board.player, "empty")
    return max(board.legal_actions, key=margins.__getitem__)


class Slipping:
    """Perfect, but for a random move now and then."""

    def __init__(self, seed, rate=0.01):
        self.random, self.rate = random.Random(seed), rate

    def act(self, board):
        slips = self.random.random() < self.rate
        return self.random.choice(board.legal_actions) if slips else perfect(board)


class Stating(Slipping):
    def probabilities(self, board):
        share = self.rate / len(board.legal_actions)
        return [
            share * (pit in board.legal_actions) + (1 - self.rate) * (pit == perfect(board))
            for pit in range(3)
        ]


def test_an_agent_that_remembers_is_refused_even_if_it_says_it_is_deterministic():
    class Counting:
        deterministic = True
        act = staticmethod(perfect)

        def new_game(self): ...

    for claim in (certify, exploit):
        with pytest.raises(ValueError, match="remembers"):
            claim(Counting(), rules=TINY)


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize("policy", ["greedy", Stating(0, 0.3)], ids=["greedy", "sampling"])
def test_a_random_policy_gets_its_exact_worst_game_and_expectation(policy, seat):
    agent = make_agent(policy)

    @functools.cache
    def worst_and_mean(board):
        if board.is_over:
            return board.margin(seat), board.margin(seat)
        after = {pit: worst_and_mean(board.play(pit)) for pit in board.legal_actions}
        if board.player != seat:
            return tuple(map(min, zip(*after.values(), strict=True)))
        row = agent.probabilities_batch([board])[0]
        worst = min(worst for pit, (worst, _) in after.items() if row[pit])
        return worst, sum(row[pit] * mean for pit, (_, mean) in after.items())

    worst, mean = worst_and_mean(Board(TINY))
    for seed in (0, 1):
        found = quick_exploit(agent, seat, seed=seed)
        assert (found.margin, found.exhaustive, found.beatable) == (worst, True, worst < 0)
        assert found.expected_margin == pytest.approx(mean)
        assert f"{mean:+.2f} seeds on average" in str(found)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_proved_of_a_bot_that_is_random_now_and_then(seed):
    with contextlib.suppress(ValueError):  # It is refused if a slip is noticed.
        proof = certify(Slipping(seed), rules=TINY)
        assert proof.holds is False or "answers that it gave" in str(proof)
    found = quick_exploit(Slipping(seed))
    assert (found.exhaustive, found.beatable is False) == (False, False)
    assert "nothing is proved" in str(found)


def test_a_proof_of_a_bot_that_does_not_say_what_it_is_says_what_it_is_about():
    proof, found = certify(perfect, rules=TINY), quick_exploit(perfect)
    assert (proof.holds, found.exhaustive, found.beatable) == (True, True, False)
    assert "answers that it gave" in str(proof)
    assert "answers that it gave" in str(found)


def test_a_strategy_takes_names_and_verify_states_the_whole_claim(kalah):
    proved = certify(perfect, "north", start=TRAP.swapped()).strategy
    Strategy(proved.start, "north", "Win", proved.moves).save("s.json")
    claim = json.loads(kalah("verify", "s.json", "--json")[1])
    assert (claim["seat"], claim["goal"], claim["start"]) == (1, "win", str(TRAP.swapped()))
    assert claim["rules"] == {"pits": 6, "seeds": 4, "capture": "empty"}
    with pytest.raises(ValueError, match="unknown goal"):
        Strategy(TRAP, 0, "lose", {})


def test_the_command_gives_the_exploitability_unless_a_seat_is_named(kalah):
    options = "--openings", 0, "--payoff", "margin", "--json"
    found = json.loads(kalah("exploit", "random", *FLAGS, *options)[1])
    assert found["exploitability"]["value"] == pytest.approx(4.875)
    assert found["expected_margin"] == pytest.approx(-4.944444)
    assert "Where it loses most" in kalah("exploit", "random", *FLAGS)[1]
    assert "Exploitability" not in kalah("exploit", "random", "--seat", "north", *FLAGS)[1]
    assert "unknown payoff" in kalah("exploit", "random", "--payoff", "score", *FLAGS)[2]
