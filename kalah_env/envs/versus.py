"""One learner against built-in opponents in many games: the core of every single-agent view."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kalah_env.board import Board
from kalah_env.checks import one_of, positive_number, whole_number
from kalah_env.engine.batch import OWN, PLAYER, Bools, Floats, Ints
from kalah_env.envs.common import Scoring
from kalah_env.positions import (
    MAX_GAMES,
    Positions,
    checked_actions,
    draw_key,
    lifts_empty_pit,
    observe,
    positions_of,
    sowing_range,
)
from kalah_env.rules import Rules, seat_number

_SEATS = ("south", "north", "random")
_RESTART_ATTEMPTS = 200


class Outcome(NamedTuple):
    reward: Floats
    terminated: Bools
    illegal: Bools


class Versus:
    """Between calls, every unfinished game has the learner to move."""

    def __init__(
        self,
        count: int,
        opponent: Any = "random",
        seat: str | int = "random",
        opening_sowings: int | tuple[int, int] = 0,
        pits: int = 6,
        seeds: int = 4,
        capture: str = "empty",
        reward: str = "outcome",
        illegal_move: str = "forfeit",
    ) -> None:
        count = whole_number("num_envs", count, 1, MAX_GAMES)
        self.rules = Rules(pits, seeds, capture)
        self._scoring = Scoring(reward, illegal_move)
        self._sowings = sowing_range(opening_sowings)
        at_random = isinstance(seat, str) and one_of("seat", seat, _SEATS) == "random"
        self._seat = None if at_random else seat_number(seat)
        self._rng = np.random.default_rng()
        self._games = Positions.openings(count, self.rules).packed
        self._paid = np.zeros(count, np.int64)
        self._opponent_of = np.zeros(count, np.int64)
        self.seats = np.zeros(count, np.int64)
        self.set_opponent(opponent)
        self._started = False

    @property
    def positions(self) -> Positions:
        return positions_of(self.rules, self._games.copy())

    def set_opponent(self, opponent: Any) -> None:
        """One opponent, a list of equally likely ones, or a mapping from opponents to weights."""
        if isinstance(opponent, Mapping):
            mix = [(spec, positive_number("a weight", share)) for spec, share in opponent.items()]
        else:
            specs = opponent if isinstance(opponent, list | tuple) else [opponent]
            mix = [(spec, 1.0) for spec in specs]
        if not mix:
            raise ValueError("the mix of opponents is empty")
        from kalah_agents.players.spec import make_agent  # The one import that runs upwards.

        self._opponents = [
            make_agent(spec, seed=draw_key(self._rng), rules=self.rules) for spec, _ in mix
        ]
        shares = np.cumsum([share for _, share in mix])
        self._thresholds = shares[:-1] / shares[-1]
        self._opponent_of %= len(mix)

    def reset(self, rng: np.random.Generator, board: Board | None = None) -> None:
        self._rng = rng
        for opponent in self._opponents:
            opponent.seed(draw_key(rng))
        self.restart(np.arange(self.seats.size), board)
        self._started = True

    def restart(self, games: Ints, board: Board | None = None) -> None:
        """Begin these games anew, with the opponent's opening chain already played."""
        rng = self._rng
        for _ in range(_RESTART_ATTEMPTS):
            count = games.size
            if not count:
                return
            if board is None:
                starts = Positions.openings(count, self.rules, self._sowings, rng)
            else:
                starts = Positions([board])
            self._games[:, games] = starts.packed
            self._paid[games] = 0
            self.seats[games] = rng.integers(2, size=count) if self._seat is None else self._seat
            self._opponent_of[games] = np.searchsorted(self._thresholds, rng.random(count))
            self._answer(games)
            games = games[self._games[OWN, games] == 0]
        self._started = False
        raise ValueError(
            "the opponent ends the game before the learner's first move; change the seat or start"
        )

    def step(self, actions: ArrayLike) -> Outcome:
        """The learner's sowing, then the opponent's whole chain. Ended games await `restart`."""
        if not self._started:
            raise ValueError("call reset() before step()")
        scoring = self._scoring
        pits, forfeits = checked_actions(
            self.rules, self._games, actions, allow_empty=scoring.forfeits
        )
        illegal = lifts_empty_pit(self._games, pits)
        before = positions_of(self.rules, self._games)
        movers = np.flatnonzero(~illegal)
        if forfeits:
            scoring.warn_of_forfeit(f"The learner in game {illegal.argmax()}")
            self._games[:, movers] = before[movers].play(pits[movers]).packed
        else:
            self._games = before.play(pits).packed
        self._answer(movers)

        after = positions_of(self.rules, self._games)
        terminated = after.is_over | illegal
        margin = np.where(illegal, -self.rules.total_seeds, after.margin(self.seats))
        earned = margin if scoring.dense else np.sign(margin) * terminated
        due, self._paid = earned - self._paid, earned
        return Outcome(due.astype(np.float32), terminated, illegal)

    def observe(self, games: Ints | None = None) -> tuple[Floats, Bools]:
        """Observations and masks from the learner's side, finished games included."""
        state = self._games if games is None else self._games.take(games, axis=1)
        cells, mask = observe(self.rules, state)
        turned = state[PLAYER] != (self.seats if games is None else self.seats[games])
        if turned.any():
            cells[turned] = np.roll(cells[turned], self.rules.pits + 1, axis=1)
        return cells, mask

    def _answer(self, games: Ints) -> None:
        state = self._games
        games = games[(state[PLAYER, games] != self.seats[games]) & (state[OWN, games] != 0)]
        for index, opponent in enumerate(self._opponents):
            waiting = games[self._opponent_of[games] == index]
            while waiting.size:
                before = positions_of(self.rules, state.take(waiting, axis=1))
                after = before.play(opponent.act_batch(before)).packed
                state[:, waiting] = after
                waiting = waiting[after[PLAYER] == before.packed[PLAYER]]
