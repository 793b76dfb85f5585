import functools
import json
import random
import zlib

import numpy as np
import pytest

from kalah_agents import Suite, exploit, make_agent
from kalah_agents.suites.suite import SolvedPositions
from kalah_agents.worst_case.certificate import certify, early_starts, hold_rate
from kalah_agents.worst_case.strategy import Strategy
from kalah_env import Board, Positions, Rules
from tests import reference
from tests.reference import DATA, TRAP

SMALL = Rules(3, 3)
BOARDS = [
    Rules(*size, c)
    for size in ((2, 2), (2, 5), (3, 1), (3, 2), (4, 1))
    for c in ("empty", "standard")
]


def seeded_move(cells, player, capture, seed):
    """Perfect play with mistakes that depend on the seed, the stores and the seat."""
    margins = reference.move_margins(cells, player, capture)
    legal = [pit for pit, margin in enumerate(margins) if margin is not None]
    luck = zlib.crc32(repr((cells, player, seed)).encode())
    if luck % 8 < seed % 4:
        return legal[(luck >> 8) % len(legal)]
    return max(legal, key=margins.__getitem__)


def seeded_policy(seed):
    return lambda board: seeded_move(board.cells, board.player, board.rules.capture, seed)


def worst_margin(start, seat, seed):
    capture, half = start.rules.capture, start.rules.pits + 1

    @functools.cache
    def worst(cells, player):
        legal = [pit for pit in range(half - 1) if cells[player * half + pit]]
        if not legal:
            return (cells[half - 1] - cells[-1]) * (1 - 2 * seat)
        pits = [seeded_move(cells, player, capture, seed)] if player == seat else legal
        return min(worst(*reference.play(cells, player, pit, capture)) for pit in pits)

    return worst(start.cells, start.player)


@pytest.mark.parametrize("stride", [3, pytest.param(1, marks=pytest.mark.slow)])
def test_certify_equals_brute_force_for_many_policies(stride):
    verdicts = []
    for seed in range(0, 200, stride):
        rules, policy = BOARDS[seed // 4 % len(BOARDS)], seeded_policy(seed)
        policy.deterministic = True
        start = Board(rules) if seed < 100 else reference.scattered_boards(rules, 1, seed)[0]
        for seat in (0, 1):
            worst = worst_margin(start, seat, seed)
            for goal, needed in (("win", 1), ("draw", 0)):
                proof = certify(policy, seat, goal, start, progress=False)
                assert proof.holds == (worst >= needed)
                verdicts.append((seat, goal, proof.holds))
                if proof.holds:
                    assert (proof.record, proof.strategy.verify()) == (None, proof.positions)
                    continue
                cells, player = start.cells, start.player
                for pit in proof.record.actions:
                    assert player != seat or pit == seeded_move(cells, player, rules.capture, seed)
                    cells, player = reference.play(cells, player, pit, rules.capture)
                assert cells[rules.pits] + cells[-1] == rules.total_seeds
                assert worst <= (cells[rules.pits] - cells[-1]) * (1 - 2 * seat) < needed
    assert len(set(verdicts)) == 8
    assert min(map(verdicts.count, set(verdicts))) > 20 // stride - 2


def test_a_strategy_with_any_losing_move_fails_the_checker(tmp_path):
    path, rules = tmp_path / "strategy.json", Rules(3, 2)
    certify(seeded_policy(0), rules=rules).strategy.save(path)
    assert Strategy.load(path).verify() > 5
    content, changed = json.loads(path.read_text()), 0
    for position in content["moves"]:
        board = Board.parse(position, rules)
        for pit, margin in enumerate(reference.move_margins(board.cells, 0, "empty")):
            if margin is None or margin <= 0:
                moves = content["moves"] | {position: "abc"[pit]}
                path.write_text(json.dumps(content | {"moves": moves}))
                with pytest.raises(ValueError, match=r"cannot win|no move for|empty"):
                    Strategy.load(path).verify()
                changed += margin is not None
    assert changed > 2


def test_the_checker_needs_no_missing_move_to_see_a_lost_line():
    start = Board.parse("1,0,1/3/0,1,1/5 S")
    everything = {}
    waiting = [start]
    while waiting:
        board = waiting.pop()
        if not board.is_over:
            everything[str(board)] = board.letter(board.legal_actions[0])
            waiting += map(board.play, board.legal_actions)
    with pytest.raises(ValueError, match="cannot win"):
        Strategy(start, 0, "win", everything).verify()


def test_strategy_version_1_opens_and_other_files_are_refused():
    assert Strategy.load(DATA / "strategy-v1.json").verify() > 5
    with pytest.raises(ValueError, match="not a strategy"):
        Strategy.load(DATA / "suite-v1.json")


@pytest.mark.parametrize("limit", [{"budget": 500}, {"memory_mb": 1}])
def test_past_a_budget_it_is_undecided(limit):
    proof = certify("pretrained", goal="draw", **limit)
    assert (proof.holds, proof.record, proof.strategy) == (None, None, None)
    assert 0 < proof.positions <= limit.get("budget", 4200)
    assert "Undecided" in str(proof)
    with pytest.raises(TypeError, match="holds"):
        bool(proof)


class Remembering:
    def new_game(self): ...

    def act(self, board):
        return board.legal_actions[0]


def undeclared_coin(board):
    return random.choice(board.legal_actions)


@pytest.mark.parametrize(
    "agent", ["random", "minimax:depth=2", "search:ms=1", undeclared_coin, Remembering]
)
def test_agents_that_are_no_function_of_the_position_are_refused(agent):
    with pytest.raises(ValueError, match=r"random|remembers"):
        certify(agent)


@pytest.mark.parametrize("good_alone", [False, True])
def test_the_proof_is_about_single_answers_when_a_batch_differs(good_alone):
    class Rounding:
        def act_batch(self, positions):
            is_good = (len(positions) == 1) == good_alone or positions[0] == Board(SMALL)
            return [seeded_policy(0)(b) if is_good else b.legal_actions[0] for b in positions]

    proof = certify(Rounding(), rules=SMALL)
    assert (proof.holds, proof.batches_differ) == (good_alone, True)


def test_one_hidden_difference_undoes_a_proof():
    proved = certify(seeded_policy(0), rules=SMALL)
    fatal = next(
        (board, margins.index(min(m for m in margins if m is not None)))
        for board in (Board.parse(text, SMALL) for text in reversed(proved.strategy.moves))
        for margins in [reference.move_margins(board.cells, 0, "empty")]
        if min(m for m in margins if m is not None) < 0
    )

    class Rounding:
        deterministic = True

        def act_batch(self, positions):
            if list(positions) == [fatal[0]]:
                return [fatal[1]]
            return list(map(seeded_policy(0), positions))

    proof = certify(Rounding(), rules=SMALL)
    assert proof.holds is False
    assert fatal[0] in proof.record.boards


@pytest.mark.parametrize("seed", [0, 3])
def test_hold_rate_counts_proofs_from_early_starts(seed):
    openings = Positions.openings(200, Rules(3, 2), (0, 3), seed=0)
    boards = list(dict.fromkeys(openings))
    margins = [reference.move_margins(board.cells, board.player, "empty") for board in boards]
    table = np.array([[-1000 if m is None else m for m in row] for row in margins])
    solved = SolvedPositions(Positions(boards), table)
    found = hold_rate(seeded_policy(seed), suite=Suite(0, solved, solved[:1], ()))
    for (kind, starts), needed in zip(early_starts(solved, 30).items(), (1, 0), strict=True):
        held = sum(worst_margin(board, board.player, seed) >= needed for board in starts)
        assert starts
        assert getattr(found, kind) == (held, len(starts) - held, 0)
    assert (found.to_dict()["won"]["rate"]["value"] == 1) == (seed == 0)


def test_the_shipped_starts_are_early_and_have_their_values():
    solved = Suite.load().test
    values = dict(zip(solved.positions, solved.margins.max(axis=1), strict=True))
    for kind, boards in early_starts(solved, 30).items():
        assert len(boards) == 30
        assert {np.sign(values[board]) for board in boards} == {kind == "won"}
        assert max(sum(board.scores) for board in boards) <= 12


@pytest.mark.parametrize("seat", [0, 1])
def test_exploit_states_the_value_and_whether_it_can_be_beaten(seat):
    found = exploit("perfect", seat, TRAP)
    value = 4 - 8 * seat
    assert (found.value.exact, found.margin, found.beatable) == (value, value, bool(seat))
    assert f"The start is worth {value:+}; this policy ends at {value:+}." in str(found)


def test_exploit_on_a_budget_says_what_is_known():
    found = exploit(make_agent("pretrained-ppo"), budget=20_000)
    assert (found.to_dict()["value"], found.beatable) == (10, True)
    assert exploit("perfect", rules=SMALL, budget=2, solve_seconds=None).beatable is None
