"""A whole small game as arrays."""

import functools
import math
from collections.abc import Iterable
from typing import Any, Literal, overload

import numpy as np

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.players.agent import Doubles
from kalah_agents.worst_case import passes
from kalah_agents.worst_case.listing import (
    Advance,
    Counts,
    Indices,
    Listing,
    boards_in,
    list_positions,
)
from kalah_agents.worst_case.policy import Policy, checked_chances
from kalah_env import Board, Positions, Rules
from kalah_env.checks import one_of, whole_number
from kalah_env.engine.batch import Ints
from kalah_env.positions import MAX_OPENING_SOWINGS
from kalah_env.progress import progress_bar
from kalah_env.usage import count_oracle, count_simulated

Payoff = Literal["outcome", "margin"]
PAYOFFS = ("outcome", "margin")
Boards = Board | Positions | Iterable[Board]

PERFECT_PLAY = "a GameGraph's perfect play"
_POSITIONS_AT_ONCE = 4096

_LATEST: dict[tuple[Rules, bytes], tuple[Listing, dict[str, passes.PerfectPlay]]] = {}
"""The arrays of the last two graphs, as a training run asks for the same one again and again."""


def size_of(rules: Rules) -> int:
    """The ways to lay up to all of the seeds in the pits: a quick guide to a graph's cost."""
    return math.comb(rules.total_seeds + 2 * rules.pits, rules.total_seeds)


def is_small(rules: Rules) -> bool:
    """Whether the game is no larger than Kalah(4,3), whose graph takes a few seconds."""
    return size_of(rules) <= size_of(Rules(4, 3))


class GameGraph:
    """All n positions that can follow a start, finished ones included, as arrays.

    The stores and the mover are part of a position. Each position comes before its successors.

    The methods take a policy for each seat: anything that `make_agent` takes, an array of
    probabilities of shape (n, pits), or None for a best response to the other seat. With None in
    both seats, play is perfect. The `payoff` is "outcome" (1 if South wins, 0 for a draw, -1 if it
    loses) or "margin" (South's final lead in seeds).

    Args:
        start: The rules, for a whole game; or boards, such as late positions of a large game.
        progress: Whether long work shows a bar.

    Raises:
        ValueError: The game is too large. The message says what fits.

    >>> graph = GameGraph(Rules(3, 2))
    >>> len(graph), graph.index(Board(Rules(3, 2)))
    (2442, 0)
    >>> graph.action_values(south=None, north="random")[0].round(2).tolist()
    [0.42, 1.0, 0.78]
    """

    rules: Rules
    """The rules of every position."""
    starts: Positions
    """The positions that it was made from."""

    def __init__(self, start: Rules | Boards, *, progress: bool = True) -> None:
        if (starts := boards_in(Board(start) if isinstance(start, Rules) else start)) is None:
            raise TypeError(f"a graph starts from Rules or boards, not {type(start).__name__}")
        self.starts, self.rules, self._progress = starts, starts.rules, progress
        if not len(self.starts):
            raise ValueError("a graph needs at least one start")
        key = self.rules, self.starts.packed.tobytes()
        if (arrays := _LATEST.pop(key, None)) is None:
            with progress_bar("Listing", None, progress, unit=" boards", unit_scale=True) as bar:
                arrays = list_positions(self.starts, bar.update), {}
        _LATEST[key] = arrays
        for older in list(_LATEST)[:-2]:
            _LATEST.pop(older, None)
        self._listing, self._perfect = arrays
        count_simulated(len(self))  # Also if the arrays were kept, so that counts repeat.

    def __len__(self) -> int:
        return self._listing.player.size

    def __repr__(self) -> str:
        return f"<graph of {len(self):,} positions of {self.rules}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return GameGraph, (self.starts,)  # Listing it again is quicker than sending it.

    @functools.cached_property
    def positions(self) -> Positions:
        """All n positions. They take 40 bytes each, so they are made on first use."""
        return self._listing.positions(np.arange(len(self)))

    @property
    def successors(self) -> Indices:
        """The index of the position after each action, shape (n, pits); -1 for an empty pit."""
        count_simulated(len(self))
        view = self._listing.successors.view()
        view.flags.writeable = False  # Kernels trust these numbers.
        return view

    @overload
    def index(self, positions: Board) -> int: ...
    @overload
    def index(self, positions: Positions | Iterable[Board]) -> Ints: ...
    def index(self, positions: Boards) -> int | Ints:
        """Where `positions` stand in the graph: a number for a `Board`, or else shape (k,)."""
        if (wanted := boards_in(positions)) is None:
            raise TypeError(f"only boards have an index, not {type(positions).__name__}")
        if wanted.rules != self.rules:
            raise ValueError(f"this graph is of {self.rules}, not {wanted.rules}")
        found = self._listing.find(wanted)
        if (found < 0).any():
            raise ValueError(f"{wanted[int(found.argmin())]} cannot follow this graph's start")
        return int(found[0]) if isinstance(positions, Board) else found

    def probabilities(self, agent: AgentLike) -> Doubles:
        """The chance that `agent` plays each action, shape (n, pits); 0 in finished positions."""
        chances = np.zeros(self._listing.successors.shape)
        self._fill(chances, agent, np.arange(self._listing.unfinished))
        return chances

    def values(
        self, south: AgentLike = None, north: AgentLike = None, payoff: Payoff = "outcome"
    ) -> Doubles:
        """South's expected payoff from each position, shape (n,)."""
        return self._solve(south, north, payoff)[0]

    def action_values(
        self, south: AgentLike = None, north: AgentLike = None, payoff: Payoff = "outcome"
    ) -> Doubles:
        """South's expected payoff after each action, shape (n, pits); NaN for an empty pit."""
        return np.append(self.values(south, north, payoff), np.nan)[self.successors]

    def reach(
        self,
        south: AgentLike = None,
        north: AgentLike = None,
        payoff: Payoff = "outcome",
        starts: int | Boards = 0,
    ) -> Doubles:
        """The chance that a game passes through each position, shape (n,).

        Games begin at `starts`: boards, or that many random sowings after the graph's own starts.
        Of equally good moves, a best response plays the last.
        """
        reach, (indices, weights) = np.zeros(len(self)), self._start_chances(starts)
        reach[indices] = weights
        _, game, actions = self._solve(south, north, payoff)
        passes.flow(*game, actions, reach)
        return reach

    def _solve(self, south: Any, north: Any, payoff: str) -> tuple[Doubles, passes.Game, Counts]:
        """The values, what the passes need to know of the game, and the responders' actions."""
        listing, values = self._listing, self._perfect_play(payoff).values.astype(np.float64)
        chances, responders = np.zeros(self._listing.successors.shape), 0
        for seat, policy in enumerate((south, north)):
            if policy is None:
                responders |= 1 << seat
            else:
                turns = np.flatnonzero(listing.player[: listing.unfinished] == seat)
                self._fill(chances, policy, turns)
        unfinished, actions = np.arange(listing.unfinished), np.zeros(len(self), np.uint8)
        rows = np.arange(len(self), dtype=np.int32)
        game = listing.successors, listing.player, unfinished, rows, chances, responders
        passes.back_up(*game, values, actions)
        count_simulated(len(self))
        if south is None and north is None:
            count_oracle(PERFECT_PLAY)
        return values, game, actions

    def _perfect_play(self, payoff: str) -> passes.PerfectPlay:
        if (payoff := one_of("payoff", payoff, PAYOFFS)) not in self._perfect:
            self._perfect[payoff] = passes.perfect_play(self._listing, payoff)
        return self._perfect[payoff]

    def _fill(self, chances: Doubles, policy: Any, turns: Ints) -> None:
        """Write the probabilities of an agent or an array to the rows `turns`."""
        if isinstance(policy, list) or hasattr(policy, "__array__"):
            rows = np.asarray(policy.detach().cpu() if hasattr(policy, "detach") else policy)
            if rows.shape != chances.shape:
                raise ValueError(f"probabilities need shape {chances.shape}, not {rows.shape}")
            positions = self._listing.positions(turns)
            chances[turns] = checked_chances(rows[turns], positions, "the array")
            return
        asked = Policy(make_agent(policy, rules=self.rules))
        with progress_bar("Asking", turns.size, self._progress, unit_scale=True) as bar:
            self._ask(asked, turns, turns.astype(np.int32), chances, bar.update)
        asked.confirm()

    def _ask(
        self, policy: Policy, turns: Ints, rows: Indices, chances: Doubles, advance: Advance
    ) -> None:
        """Write the policy's probabilities in `turns` to those `rows` of `chances`."""
        for first in range(0, turns.size, _POSITIONS_AT_ONCE):
            part = slice(first, first + _POSITIONS_AT_ONCE)
            passes.store_rows(policy(self._listing.positions(turns[part])), rows[part], chances)
            advance(rows[part].size)

    def _start_chances(self, starts: int | Boards) -> tuple[Ints, Doubles]:
        """The indices of the different starts, and the chance of each."""
        if (boards := boards_in(starts)) is None:
            boards, sowings = self.starts, whole_number("starts", starts, 0, MAX_OPENING_SOWINGS)
        else:
            sowings = 0
        indices, counts = np.unique(self.index(boards), return_counts=True)
        weights, unfinished = counts / counts.sum(), self._listing.unfinished
        for _ in range(sowings):
            children = self._listing.successors[indices].astype(np.int64)
            children[indices >= unfinished, 0] = unfinished
            rows, pits = np.nonzero(children >= 0)
            after = children[rows, pits]
            # As in `Positions.openings`, a sowing that would end the game is left out.
            after = np.where(after < unfinished, after, indices[rows])
            indices, places = np.unique(after, return_inverse=True)
            weights = np.bincount(places, (weights / np.bincount(rows))[rows])
        return indices, weights
