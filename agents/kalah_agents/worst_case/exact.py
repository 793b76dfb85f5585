"""A policy's exact worst case, asking it only where some opponent can lead it and it can err."""

from typing import NamedTuple

import numpy as np

from kalah_agents.models.encoding import PITS_ONLY
from kalah_agents.players.agent import Agent, Doubles
from kalah_agents.players.networks import NetworkAgent, SamplingAgent
from kalah_agents.worst_case import passes
from kalah_agents.worst_case.graph import GameGraph
from kalah_agents.worst_case.listing import Advance, Counts
from kalah_agents.worst_case.policy import Policy
from kalah_env import Board, Positions
from kalah_env.engine.batch import Ints
from kalah_env.progress import progress_bar
from kalah_env.usage import count_search

OPENING_SOWINGS = 4
"""Games start after this many random sowings, unless the user says otherwise."""
_NEGLIGIBLE = 1e-12
_SAMPLE = 256


class Weakness(NamedTuple):
    """A position where a policy gives something away to its best response."""

    board: Board
    """The position, with the policy to move."""
    reach: float
    """The share of its games against the best response that come here."""
    loss: float
    """The payoff that its choice gives away on average, if play is perfect from there on."""
    probabilities: tuple[float, ...]
    """Its chance of playing each action."""
    best: int
    """An action that gives nothing away."""


class BestResponse(Agent):
    """Looks its move up in a table of a graph's positions."""

    deterministic = batch_invariant = _searches = _ours = True

    def __init__(self, graph: GameGraph, actions: Counts, name: str) -> None:
        super().__init__()
        self.rules, self.name, self._graph, self._actions = graph.rules, name, graph, actions

    def choose(self, positions: Positions) -> Ints:
        count_search("best response", len(positions))
        return np.asarray(self._actions[self._graph.index(positions)], np.int64)


class WorstCase:
    """A policy against its best response, in games from `sowings` after the graph's starts."""

    def __init__(self, graph: GameGraph, policy: Policy, sowings: int, payoff: str) -> None:
        self.graph, self.policy, self._payoff = graph, policy, payoff
        self._starts, self._weights = graph._start_chances(sowings)
        self._perfect = graph._perfect_play(payoff)
        self._rows = graph._listing.arrangement
        if not _ignores_stores(policy.agent):
            self._rows = np.arange(len(graph), dtype=np.int32)
        self._chances = np.zeros((self._rows[-1] + 1, graph.rules.pits))
        self._known = np.zeros(len(self._chances), np.bool_)
        self._actions = self._perfect.actions.copy()
        self._scratch = np.empty(len(graph))  # Fresh memory of this size is slow to get.
        self._games: dict[int, passes.Game] = {}

    @property
    def response(self) -> Agent:
        """It responds to the seats whose `payoff` was asked for, and elsewhere plays perfectly."""
        return BestResponse(self.graph, self._actions, f"best response to {self.policy.agent.name}")

    def payoff(self, seat: int, progress: bool) -> float:
        """What the policy can expect in `seat`."""
        if seat not in self._games:
            listing, met = self.graph._listing, self._explore(seat, progress)
            policy = self._rows, self._chances
            self._games[seat] = listing.successors, listing.player, met, *policy, 2 >> seat
        values = self._scratch
        values[:] = self._perfect.values
        passes.back_up(*self._games[seat], values, self._actions)
        return (1 - 2 * seat) * float(values[self._starts] @ self._weights) + 0.0  # No "-0.0".

    def gain(self, progress: bool) -> tuple[float, tuple[float, float]]:
        """What the best response gains, and the policy's `payoff` in each seat."""
        by_seat = self.payoff(0, progress), self.payoff(1, progress)
        return max(0.0, -sum(by_seat) / 2), by_seat  # Rounding can leave a trace below 0.

    def make_greedy(self) -> None:
        """Once `gain` has run, go over to the policy's likeliest moves, without asking again."""
        self._chances[:] = self._chances.argmax(axis=1)[:, None] == np.arange(self.graph.rules.pits)

    @property
    def starts(self) -> Positions:
        """The different positions where its games begin."""
        return self.graph._listing.positions(self._starts)

    def weaknesses(self, count: int) -> tuple[Weakness, ...]:
        """The `count` positions with the highest reach times loss, once `payoff` has run."""
        listing, perfect = self.graph._listing, self._perfect
        turns, reaches = map(np.concatenate, zip(*map(self._turns, self._games), strict=True))
        changes = perfect.values[listing.successors[turns]] - perfect.values[turns, None]
        chances = self._chances[self._rows[turns]]
        losses = np.abs((chances * changes).sum(axis=1))
        found = np.flatnonzero(reaches * losses > _NEGLIGIBLE)
        found = found[np.argsort(-(reaches * losses)[found], kind="stable")[:count]]
        columns = (
            listing.positions(turns[found]),
            (reaches[found] / len(self._games)).tolist(),
            losses[found].tolist(),
            map(tuple, chances[found].tolist()),
            perfect.actions[turns[found]].tolist(),
        )
        return tuple(map(Weakness, *columns))

    def _turns(self, seat: int) -> tuple[Ints, Doubles]:
        """The policy's turns in games against the response, and the chance of each."""
        reach = self._scratch
        reach[:] = 0
        reach[self._starts] = self._weights
        passes.flow(*self._games[seat], self._actions, reach)
        met = self._games[seat][2]
        turns = met[(reach[met] > 0) & (self.graph._listing.player[met] == seat)]
        return turns, reach[turns]

    def _explore(self, seat: int, progress: bool) -> Ints:
        """Fill in the policy's chances, and return the positions whose value depends on them."""
        graph, listing = self.graph, self.graph._listing
        waiting, met = np.zeros((2, len(graph)), np.bool_)
        waiting[self._starts] = waiting[graph.index(graph.starts)] = True
        questions = np.empty(len(graph), np.int64)
        game = listing.successors, listing.player, seat, self._perfect.at_risk
        policy = self._rows, self._chances, self._known
        with progress_bar("Asking", None, progress, unit=" positions", unit_scale=True) as bar:
            while count := passes.explore(*game, *policy, waiting, met, questions):
                self._ask(questions[:count], bar.update)
                if count >= _SAMPLE and self._meets_nearly_all(questions[:_SAMPLE]):
                    met = self._perfect.at_risk & (1 << seat) > 0
                    self._ask(np.flatnonzero(met & (listing.player == seat)), bar.update)
                    break
        self.policy.confirm()
        return np.flatnonzero(met)

    def _ask(self, turns: Ints, advance: Advance) -> None:
        """Ask once for each unknown row of `turns`. They are sorted, so equal rows are adjacent."""
        rows = self._rows[turns]
        is_new = ~self._known[rows] & (np.diff(rows, prepend=-1) != 0)
        self.graph._ask(self.policy, turns[is_new], rows[is_new], self._chances, advance)
        self._known[rows] = True

    def _meets_nearly_all(self, turns: Ints) -> bool:
        """Whether asking everywhere is quicker than finding out where it is needed.

        It is if every move has a chance, unless lines end early because the outcome is settled.
        """
        is_legal = self.graph._listing.successors[turns] >= 0
        is_played = self._chances[self._rows[turns]] > 0
        return self._payoff == "margin" and np.array_equal(is_played, is_legal)


def _ignores_stores(agent: Agent) -> bool:
    """Whether one answer serves all positions with the same pits, as the mover sees them."""
    greedy = agent.greedy if type(agent) is SamplingAgent else agent
    return type(greedy) is NetworkAgent and greedy.network.encoding == PITS_ONLY
