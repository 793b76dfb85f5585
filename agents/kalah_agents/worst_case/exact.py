"""A policy's exact worst case, asking it only where some opponent can lead it and it can err."""

from typing import NamedTuple

import numpy as np

from kalah_agents.players.agent import Agent, Doubles
from kalah_agents.worst_case import passes
from kalah_agents.worst_case.graph import GameGraph
from kalah_agents.worst_case.listing import Counts
from kalah_agents.worst_case.policy import Policy
from kalah_env import Board, Positions
from kalah_env.engine.batch import Ints
from kalah_env.progress import progress_bar
from kalah_env.usage import count_search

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
        self._chances = np.zeros(graph._listing.successors.shape)
        self._actions = self._perfect.actions.copy()
        self._scratch = np.empty(len(graph))  # Fresh memory of this size is slow to get.
        self._games: dict[int, passes.Game] = {}

    @property
    def response(self) -> Agent:
        """It responds to the seats whose `payoff` was asked for, and elsewhere plays perfectly."""
        return BestResponse(self.graph, self._actions, f"best response to {self.policy.agent.name}")

    def payoff(self, seat: int, progress: bool) -> float:
        """What the policy can expect in `seat`."""
        listing, met = self.graph._listing, self._explore(seat, progress)
        self._games[seat] = listing.successors, listing.player, met, self._chances, 2 >> seat
        values = self._scratch
        values[:] = self._perfect.values
        passes.back_up(*self._games[seat], values, self._actions)
        return (1 - 2 * seat) * float(values[self._starts] @ self._weights) + 0.0  # No "-0.0".

    def weaknesses(self, count: int) -> tuple[Weakness, ...]:
        """The `count` positions with the highest reach times loss, once `payoff` has run."""
        listing, perfect = self.graph._listing, self._perfect
        turns, reaches = map(np.concatenate, zip(*map(self._turns, self._games), strict=True))
        changes = perfect.values[listing.successors[turns]] - perfect.values[turns, None]
        losses = np.abs((self._chances[turns] * changes).sum(axis=1))
        found = np.flatnonzero(reaches * losses > _NEGLIGIBLE)
        found = found[np.argsort(-(reaches * losses)[found], kind="stable")[:count]]
        columns = (
            listing.positions(turns[found]),
            (reaches[found] / len(self._games)).tolist(),
            losses[found].tolist(),
            map(tuple, self._chances[turns[found]].tolist()),
            perfect.actions[turns[found]].tolist(),
        )
        return tuple(map(Weakness, *columns))

    def _turns(self, seat: int) -> tuple[Ints, Doubles]:
        """The policy's turns in games against the response, and the chance of each."""
        reach = self._scratch
        reach[:] = 0
        reach[self._starts] = self._weights
        passes.flow(*self._games[seat], self._actions, reach)
        turns = np.flatnonzero((reach > 0) & (self.graph._listing.player == seat))
        return turns, reach[turns]

    def _explore(self, seat: int, progress: bool) -> Ints:
        """Fill in the policy's chances, and return the positions whose value depends on them."""
        graph, listing = self.graph, self.graph._listing
        waiting, met = np.zeros((2, len(graph)), np.bool_)
        waiting[self._starts] = waiting[graph.index(graph.starts)] = True
        questions = np.empty(len(graph), np.int64)
        known = listing.successors, listing.player, seat, self._perfect.at_risk, self._chances
        with progress_bar("Asking", None, progress, unit=" positions", unit_scale=True) as bar:
            while count := passes.explore(*known, waiting, met, questions):
                graph._ask(self.policy, questions[:count], self._chances, bar.update)
                if count >= _SAMPLE and self._meets_nearly_all(questions[:_SAMPLE]):
                    at_risk = self._perfect.at_risk & (1 << seat) > 0
                    rest = np.flatnonzero(at_risk & ~met & (listing.player == seat))
                    graph._ask(self.policy, rest, self._chances, bar.update)
                    met = at_risk
                    break
        self.policy.confirm()
        return np.flatnonzero(met)

    def _meets_nearly_all(self, turns: Ints) -> bool:
        """Whether asking everywhere is quicker than finding out where it is needed.

        It is if every move has a chance, unless lines end early because the outcome is settled.
        """
        is_legal = self.graph._listing.successors[turns] >= 0
        return self._payoff == "margin" and np.array_equal(self._chances[turns] > 0, is_legal)
