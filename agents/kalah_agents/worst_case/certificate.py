"""Proving that an agent reaches a goal against every reply: from one start, or from many."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.matches import rules_of
from kalah_agents.players.agent import Agent, blamed_on
from kalah_agents.reporting.tables import Table, Tabular
from kalah_agents.solver.shallow import minimax_values, seeds_in_play
from kalah_agents.statistics import Estimate, rate
from kalah_agents.suites.suite import SolvedPositions, Suite, split_name, suite_and_rules, suite_for
from kalah_agents.worst_case.policy import refuse_memory
from kalah_agents.worst_case.strategy import LEAST_MARGIN, Strategy
from kalah_agents.worst_case.walk import BYTES_PER_POSITION, Walk, only, walk
from kalah_env import Board, GameRecord, Positions, Rules
from kalah_env.board import checked_board
from kalah_env.checks import one_of, whole_number
from kalah_env.engine.batch import Bools, Ints
from kalah_env.files import PathLike
from kalah_env.progress import progress_bar
from kalah_env.rules import SIDES, seat_number, seated

MAX_BUDGET = 50_000_000

_CLAIMS = {"win": "wins", "draw": "at least draws"}
MAX_STARTS = 10_000
_MOST_BANKED = 1 / 4
_GOALS: dict[str, Literal["win", "draw"]] = {"won": "win", "drawn": "draw"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Proof(Tabular):
    """What `certify` found. Test `holds`, as the proof itself has no truth value."""

    agent: str
    """The agent's name."""
    seat: int
    """0 for South and 1 for North."""
    goal: str
    """Either "win" or "draw", which means at least a draw."""
    start: Board
    """Where the games begin."""
    holds: bool | None
    """True if proved, False if refuted, and None if the budget ran out."""
    positions: int
    """How many different undecided positions were visited."""
    record: GameRecord | None = None
    """If it is refuted, a whole game in which the agent misses the goal."""
    batches_differ: bool = False
    """Whether a batch got another answer than `act` gives. The result is about `act`."""
    deterministic: bool = True
    """False if the agent does not say so. A proof is then about the answers that it gave."""
    _answers: list[tuple[Positions, Ints]]

    @cached_property
    def strategy(self) -> Strategy | None:
        """The moves that were proved, to save or verify; None unless the proof holds."""
        if not self.holds:
            return None
        moves = {
            str(board): board.letter(action)
            for positions, actions in self._answers
            for board, action in zip(positions, actions.tolist(), strict=True)
        }
        return Strategy(self.start, self.seat, self.goal, moves, self.agent)

    def __bool__(self) -> bool:
        raise TypeError("a Proof has no truth value; test its `holds`: True, False or None")

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready values."""
        return super().to_dict() | {"rules": asdict(self.start.rules)}

    def sections(self) -> list[str]:
        """The verdict, and the refuting game if there is one."""
        who = f"{self.agent} as {SIDES[self.seat]}"
        where = f"from {self.start} in {self.start.rules}"
        claim, count = _CLAIMS[self.goal], f"{self.positions:,} positions"
        if self.record is not None:
            margin = self.record.final.margin(self.seat)
            result = f"loses by {-margin}" if margin else "only draws"
            parts = [f"Refuted after {count}: {who} {result} here.", str(self.record).strip()]
        elif self.holds:
            parts = [f"Proved: {who} {claim} against every reply, {where} ({count})."]
        else:
            parts = [
                f"Undecided: the budget ran out after {count}, none of which refutes that {who} "
                f"{claim} {where}. Raise the budget or the memory."
            ]
        if self.holds and not self.deterministic:
            parts.append(
                "The agent does not say that it is deterministic, so this proof is about the "
                "answers that it gave. If it is random now and then, it may still lose."
            )
        if self.batches_differ:
            parts.append(
                "The agent answers some positions differently in a batch, as rounding can cause. "
                "This result is about its answers to one position at a time."
            )
        return parts


def certify(
    agent: AgentLike,
    seat: int | str = "south",
    goal: Literal["win", "draw"] = "win",
    start: Board | None = None,
    *,
    rules: Rules | None = None,
    budget: int = 3_000_000,
    memory_mb: int = 750,
    progress: bool = True,
) -> Proof:
    """Prove that `agent` reaches `goal` against every reply, or find a game in which it does not.

    The agent is asked in batches. As a network can round differently there, every answer that the
    result rests on is then confirmed by `agent.act`, unless `agent.batch_invariant` is True.

    Args:
        agent: Anything that `make_agent` takes, if its move depends on the position alone.
        seat: Where it sits: "south" or "north".
        goal: "win", or "draw" for at least a draw.
        start: An unfinished position; by default the start of the game.
        rules: The game, if neither `start` nor the agent implies it.
        budget: The most positions to keep. Past it the result is undecided.
        memory_mb: The most megabytes to keep them in, likewise.
        progress: Whether to show a bar once it takes long.

    Raises:
        ValueError: The agent is random, has a clock or remembers the game.

    >>> proof = certify(lambda board: board.legal_actions[-1], rules=Rules(3, 2))
    >>> proof.holds, proof.record.final.status()
    (False, 'North wins 8–4')
    """
    player, seat = make_agent(agent, rules=rules), seat_number(seat)
    aim = one_of("goal", goal, LEAST_MARGIN)
    room = (whole_number("memory_mb", memory_mb, 1, 1 << 20) << 20) // BYTES_PER_POSITION
    budget = min(whole_number("budget", budget, 1, MAX_BUDGET), room)
    start = start_for(player, start, rules)
    refuse_memory(player)
    if player._admits_chance:
        raise _refusal(player, "is random or has a clock")
    for is_alone in (False, True):
        policy = partial(_moves, player, is_alone)
        with progress_bar("Proving", None, progress, unit=" positions", unit_scale=True) as bar:
            found = walk(policy, seat, start, LEAST_MARGIN[aim], budget, bar.update)
        record = None
        if found.holds is False:
            record = finished_game(player, seat, start, found.line, "refutation")
        if _is_confirmed(player, seat, found, record, progress):
            return Proof(
                agent=player.name,
                seat=seat,
                goal=aim,
                start=start,
                holds=found.holds,
                positions=found.positions,
                record=record,
                batches_differ=is_alone,
                deterministic=player.deterministic,
                _answers=found.answers if found.holds else [],
            )
        del found  # Two walks must not be in memory at once.
    raise _refusal(player, "is random, as it gave two answers to one position")


def start_for(agent: Agent, start: Board | None, rules: Rules | None) -> Board:
    """`start`, checked against the agent and the rules, or else the start of their game."""
    start = Board(rules_of(rules, agent)) if start is None else start
    rules_of(checked_board(start, rules, live=True).rules, agent)
    return start


def _refusal(agent: Agent, reason: str) -> ValueError:
    return ValueError(
        f"agent {agent.name!r} {reason}, and a proof is about one fixed move in each position. "
        "Give a search a depth in place of a time. For a random agent, use `exploit`"
    )


def _moves(agent: Agent, is_alone: bool, positions: Positions) -> Bools:
    actions = _answer_alone(agent, positions) if is_alone else agent._answer(positions)
    return only(actions, positions)


def _answer_alone(agent: Agent, positions: Positions) -> Ints:
    return np.array([_act(agent, board) for board in positions], np.int64)


def _act(agent: Agent, board: Board) -> int:
    with blamed_on(agent.name, board):
        return board.action(agent.act(board))


def finished_game(agent: Agent, seat: int, start: Board, line: list[int], rival: str) -> GameRecord:
    """The game in which `agent` goes on from `line` against a short search, named `rival`."""
    actions, board = list(line), GameRecord(line, start).final
    while not board.is_over:
        if board.player == seat:
            actions.append(_act(agent, board))
        else:
            actions.append(int(minimax_values(Positions([board]), 4).argmax()))
        board = board.play(actions[-1])
    return GameRecord(actions, start, *seated(seat, agent.name, rival))


def _is_confirmed(
    agent: Agent, seat: int, found: Walk, record: GameRecord | None, progress: bool
) -> bool:
    """Whether `agent.act` repeats every answer that the result rests on."""
    if getattr(agent, "batch_invariant", False) is True or found.holds is None:
        return True
    if record is not None:
        moves = zip(record.boards, record.actions, strict=False)
        return all(board.player != seat or _act(agent, board) == move for board, move in moves)
    total = sum(actions.size for _, actions in found.answers)
    with progress_bar("Confirming", total, progress, unit=" positions", unit_scale=True) as bar:
        for positions, actions in found.answers:
            if not np.array_equal(_answer_alone(agent, positions), actions):
                return False
            bar.update(actions.size)
    return True


class Held(NamedTuple):
    """How the proofs from some starts ended."""

    held: int
    """Starts from which the agent is proved to keep the result."""
    refuted: int
    """Starts from which some reply takes it away."""
    undecided: int
    """Starts whose proof ran out of budget."""

    @property
    def rate(self) -> Estimate | None:
        """The share of all starts that is proved held, with its 95% interval."""
        return rate(np.arange(sum(self)) < self.held)

    def to_dict(self) -> dict[str, Any]:
        """The counts and the rate, for JSON."""
        return self._asdict() | {"rate": self.rate and self.rate.to_dict()}


@dataclass(frozen=True, repr=False)
class HoldRate(Tabular):
    """What `hold_rate` found."""

    agent: str
    """The agent's name."""
    split: str
    """The part of the suite that the starts are from."""
    won: Held
    """Starts that perfect play wins, and that the agent must win."""
    drawn: Held
    """Starts that perfect play draws, and that the agent must not lose."""

    def sections(self) -> list[Table | str]:
        """One table, with a row for each kind of start."""
        rows = [
            (kind, *held, "-" if held.rate is None else format(held.rate, ".0%"))
            for kind, held in (("won", self.won), ("drawn", self.drawn))
        ]
        title = f"Early {self.split} starts held against every reply [95% interval]"
        return [Table(title, ("starts", *Held._fields, "hold rate"), rows)]


def hold_rate(
    agent: AgentLike,
    *,
    rules: Rules | None = None,
    suite: Suite | PathLike | None = None,
    split: Literal["test", "validation"] = "test",
    starts: int = 30,
    budget: int = 1_000_000,
    progress: bool = True,
) -> HoldRate:
    """Run `certify` from a fixed set of won and drawn early positions, with the agent to move.

    The starts are the suite's first positions of each kind with at most a quarter of the seeds in
    the stores.

    Args:
        agent: Anything that `certify` takes.
        rules: The game, if neither the suite nor the agent implies it.
        suite: Solved positions, or their file; by default the shipped ones.
        split: "test" for reported figures, or "validation" for making choices.
        starts: How many won starts, and how many drawn ones, if the suite has that many.
        budget: The positions that each proof may keep.
        progress: Whether to show a bar once it takes long.
    """
    suite, rules = suite_and_rules(suite, rules)
    player = make_agent(agent, rules=rules)
    rules = rules_of(rules, player)
    if (solved := suite_for(rules, suite)) is None:
        raise ValueError(f"the hold rate needs a suite for {rules}; `kalah suite` makes one")
    part = split_name(split)
    chosen = early_starts(getattr(solved, part), whole_number("starts", starts, 1, MAX_STARTS))
    verdicts: dict[str, list[bool | None]] = {kind: [] for kind in chosen}
    cases = [(kind, board) for kind, boards in chosen.items() for board in boards]
    for kind, board in progress_bar("Holding", None, progress, iterable=cases, unit=" starts"):
        proof = certify(player, board.player, _GOALS[kind], board, budget=budget, progress=progress)
        verdicts[kind].append(proof.holds)
    won, drawn = (Held(*map(verdicts[kind].count, (True, False, None))) for kind in _GOALS)
    return HoldRate(agent=player.name, split=part, won=won, drawn=drawn)


def early_starts(solved: SolvedPositions, count: int) -> dict[str, list[Board]]:
    """The first `count` "won" and "drawn" positions with at most a quarter of the seeds banked."""
    positions, values = solved.positions, solved.margins.max(axis=1)
    is_early = seeds_in_play(positions) >= (1 - _MOST_BANKED) * positions.rules.total_seeds
    kinds = {"won": values > 0, "drawn": values == 0}
    return {
        kind: list(positions[np.flatnonzero(is_early & fits)[:count]])
        for kind, fits in kinds.items()
    }
