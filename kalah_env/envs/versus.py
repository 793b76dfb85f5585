"""One learner against opponents, in one game or many: the core of every single-agent view."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kalah_env.board import Board, board_of
from kalah_env.checks import MAX_SEED, one_of, positive_number, whole_number
from kalah_env.engine import batch
from kalah_env.engine import versus as engine
from kalah_env.engine.batch import OWN, PLAYER, Bools, Bytes, Floats, Ints
from kalah_env.engine.versus import FORFEITED, MIX, OPPONENT, RANDOM, SEAT, STREAM
from kalah_env.envs.common import Scoring
from kalah_env.positions import (
    MAX_GAMES,
    Positions,
    after_moves,
    checked_actions,
    draw_key,
    generator,
    positions_of,
    sowing_range,
)
from kalah_env.rules import Rules, seat_number
from kalah_env.usage import count_opponent, count_sowings

_SEATS = ("south", "north", "random")
_RESTART_ATTEMPTS = 200
_USUAL_STARTS = np.zeros((PLAYER + 1, 0), np.int64)

NO_GAMES = np.zeros(0, np.int64)


class Opponent(NamedTuple):
    """One member of a mix."""

    agent: Any
    """None for the random opponent, which the engine plays by itself."""
    compiled: bool
    """Whether the agent plays its turns in a kernel, from each game's own random stream."""
    share: int
    """The share of its mix up to and including it, out of 2**32."""
    setting: Any
    """The whole mix, as it was given."""

    def take_turns(self, rules: Rules, games: Ints, waiting: Ints) -> int:
        """Play its whole turn, in place, in the games `waiting`, and count the sowings."""
        if self.compiled:
            sowings = int(self.agent.compiled_turns(rules, games, waiting))
            count_opponent(self.agent.name, sowings)
            return sowings
        states, sowings = games[: PLAYER + 1], 0
        while waiting.size:
            before = positions_of(rules, states.take(waiting, axis=1))
            after = after_moves(before, self.agent._answer(before)).packed
            states[:, waiting] = after
            sowings += waiting.size
            waiting = waiting[after[PLAYER] == before.packed[PLAYER]]
        return sowings


class Versus:
    """Between calls, every unfinished game has the learner to move.

    `which` is always an array of game numbers. `KalahGymEnv` describes the settings.
    """

    def __init__(
        self,
        count: int,
        rules: Rules,
        scoring: Scoring,
        opponent: Any,
        seat: str | int,
        opening_sowings: int | tuple[int, int],
        allow_pickle: bool,
    ) -> None:
        self.count = whole_number("num_envs", count, 1, MAX_GAMES)
        self.rules, self._scoring, self._allow_pickle = rules, scoring, allow_pickle
        self._setup = scoring.setup(rules, RANDOM, *sowing_range(opening_sowings))
        if not (isinstance(seat, str) and one_of("seat", seat, _SEATS) == "random"):
            self._setup[engine.FIXED_SEAT] = seat_number(seat)
        self.everyone = np.arange(self.count, dtype=np.int64)
        self._games = batch.new_games(engine.ROWS, self.count)
        self._games[: PLAYER + 1].T[:] = Board(rules).packed
        self._scratch = np.empty(self.count, np.int64)
        self._opponents: list[Opponent] = []
        self._ready = False
        self.seed(self.everyone, draw_key(generator(None)))
        self.set_opponent(opponent, self.everyone)

    @property
    def positions(self) -> Positions:
        """A copy of all games as they stand."""
        return positions_of(self.rules, self._games[: PLAYER + 1, : self.count].copy())

    @property
    def seats(self) -> Ints:
        """The learner's seat in each game. Later calls change this array."""
        return self._games[SEAT, : self.count]

    def board(self, game: int) -> Board:
        """The position of one game."""
        return board_of(self.rules, tuple(self._games[: PLAYER + 1, game].tolist()))

    def seat_and_forfeit(self, game: int) -> tuple[int, bool]:
        """The learner's seat in one game, and whether it has forfeited there."""
        return self._games.item(SEAT, game), self._games.item(FORFEITED, game) != 0

    def ended(self) -> Ints:
        """The games that await `restart`."""
        own, forfeited = self._games[OWN, : self.count], self._games[FORFEITED, : self.count]
        return numbers_of((own == 0) | (forfeited != 0))

    def opponent(self, game: int) -> Any:
        """The `opponent` setting of one game."""
        return self._opponents[self._games.item(MIX, game)].setting

    def set_opponent(self, opponent: Any, which: Ints, allow_pickle: bool = False) -> None:
        """Give these games a new mix, and an opponent from it."""
        mix = _read_mix(opponent, self.rules, allow_pickle or self._allow_pickle)
        games = self._games[:, : self.count]
        for agent in (each.agent for each in mix if each.agent is not None):
            if agent._remembers and self.count > 1:
                raise ValueError(
                    f"agent {agent.name!r} remembers its game, so it cannot play {self.count} at "
                    "once; give each single Kalah-v0 environment one of its own"
                )
        games[MIX, which], games[OPPONENT, which] = len(self._opponents), RANDOM
        # Keep only the mixes that some game still uses. Each ends where its share is whole.
        opponents = self._opponents + mix
        shares = np.array([each.share for each in opponents], np.int64)
        mix_of = np.cumsum(shares == 2**32) - (shares == 2**32)
        kept = np.isin(mix_of, mix_of[games[MIX]])
        columns = np.append(np.cumsum(kept) - 1, RANDOM)  # The last serves for an index of -1.
        games[MIX], games[OPPONENT] = columns[games[MIX]], columns[games[OPPONENT]]
        self._opponents = [each for each, keep in zip(opponents, kept, strict=True) if keep]
        self._agents = {i: each for i, each in enumerate(self._opponents) if each.agent is not None}
        entries = [column if column in self._agents else RANDOM for column in range(kept.sum())]
        self._roster = np.array([shares[kept], entries], np.int64)
        engine.draw_opponents(self._roster, self._games, which)
        if self._ready:
            self._seed_agents(mix, which)
            self._announce_games(which)

    def seed(self, which: Ints, seeds: int | Sequence[int | None]) -> None:
        """Seed these games, from a list with an entry for every game, or from `seeds + game`."""
        if isinstance(seeds, int):
            keys = (which + (seeds & MAX_SEED)) & MAX_SEED
        else:
            given = {game: seed for game in which.tolist() if (seed := seeds[game]) is not None}
            which = np.array(list(given), np.int64)
            keys = np.array([seed & MAX_SEED for seed in given.values()], np.int64)
        if which.size:
            engine.seed_streams(self._games, which, keys)
            self._sampler_seed = int(keys[0])
            self._sampler: np.random.Generator | None = None

    def reset(self, which: Ints, boards: Sequence[Board | None] = ()) -> None:
        """Begin these games anew, from `boards`: none, one for all, or one each."""
        if which.size == self.count:
            self._seed_agents(self._opponents, which)
        elif not self._ready:
            raise ValueError("reset all the games before resetting some of them")
        starts = _USUAL_STARTS
        if any(board is not None for board in boards):
            starts = np.empty((PLAYER + 1, which.size), np.int64)
            starts.T[:] = [(0,) * 5 if board is None else board.packed for board in boards]
        self.restart(which, starts)

    def restart(self, which: Ints, starts: Ints = _USUAL_STARTS) -> None:
        """Begin these games anew, with the opponent's first turn already played."""
        self._ready = False
        for _ in range(_RESTART_ATTEMPTS):
            arrays = self._setup, self._roster, self._games, which, starts, self._scratch
            count_sowings(engine.restart(*arrays))
            if self._agents:
                self._announce_games(which)
                self._answer()
            rows = self._games[OWN].take(which)
            if np.count_nonzero(rows) == rows.size:
                self._ready = True
                return
            which = which[rows == 0]
            starts = starts.compress(rows == 0, axis=1) if starts.size else starts
        raise ValueError(
            "the opponent ends the game before the learner's first move; change the seat or start"
        )

    def step(self, actions: ArrayLike, idle: Ints = NO_GAMES) -> tuple[Floats, Bools, Bools, Ints]:
        """Each learner's sowing and its opponent's whole turn.

        Returns each game's reward, end and forfeit, and then the numbers of the games that ended.
        The games `idle` await a restart: their actions are ignored, and they report nothing.
        """
        self._check_ready()
        games, count, allowed = self._games, self.count, self._scoring.forfeits
        pits, forfeits = checked_actions(
            self.rules, games, actions, allow_empty=allowed, count=count, ignored=idle
        )
        count_sowings(engine.sow_all(self._setup, games, pits, self._scratch))
        if self._agents:
            self._answer()
        rewards = np.empty(count, np.float32)
        ended, forfeited = np.empty(count, np.bool_), np.empty(count, np.bool_)
        found = engine.pay_all(self._setup, games, rewards, ended, forfeited, self._scratch)
        which = self._scratch[:found].copy()
        if idle.size:
            rewards[idle], ended[idle], forfeited[idle] = 0, False, False
            which = which[ended[which]]
        if forfeits:
            self._scoring.warn_of_forfeit(f"The learner in game {forfeited.argmax()}")
        return rewards, ended, forfeited, which

    def step_one(self, game: int, pit: int) -> tuple[Floats, Bytes, int, bool]:
        """`step` in one game alone: (observation, mask, reward, ended)."""
        self._check_ready()
        games, pits = self._games, self.rules.pits
        own = games.item(OWN, game)
        if not own or games.item(FORFEITED, game):
            raise ValueError("the game is over; call reset()")
        if not own >> 8 * pit & 255:
            if not self._scoring.forfeits:
                self.board(game).action(pit)  # Raises, naming the legal moves.
            self._scoring.warn_of_forfeit("The learner")
        cells, mask = np.empty(2 * pits + 2, np.float32), np.empty(pits, np.int8)
        arrays = self._setup, games, self._scratch, cells, mask
        sowings, waits, reward, ended = engine.step_one(*arrays, game, pit)
        count_sowings(sowings)
        if waits:
            self._take_turns(games.item(OPPONENT, game), self.everyone[game : game + 1].copy())
            _, _, reward, ended = engine.step_one(*arrays, game, -1)
        return cells, mask, reward, ended

    def observe_one(self, game: int) -> tuple[Floats, Bytes]:
        """The observation and mask of one game, from the learner's side."""
        pits = self.rules.pits
        cells, mask = np.empty(2 * pits + 2, np.float32), np.empty(pits, np.int8)
        engine.show(self._games, game, cells, mask)
        return cells, mask

    def observe(self, ended: Ints) -> tuple[Floats, Bools]:
        """The observations and masks of all games, of which those in `ended` have ended."""
        count, pits = self.count, self.rules.pits
        cells, masks = np.empty((count, 2 * pits + 2), np.float32), np.empty((count, pits), bool)
        batch.observe(pits, self._games, cells, masks, 0, count, count)
        if ended.size:
            engine.show_ended(self._games, ended, ended, cells)
            masks[ended] = False
        return cells, masks

    def observe_ended(self, which: Ints, *, in_place: bool) -> Floats:
        """A row for each of these games; or, `in_place`, among rows of zeros for the others."""
        rows, count = (which, self.count) if in_place else (self.everyone, which.size)
        cells = np.zeros((count, 2 * self.rules.pits + 2), np.float32)
        engine.show_ended(self._games, which, rows, cells)
        return cells

    def sample_actions(self) -> Ints:
        """A uniformly random legal action for each game; 0 where there is none."""
        self._sampler = self._sampler or generator(self._sampler_seed)
        actions = np.empty(self.count, np.int64)
        batch.sample(self._games, draw_key(self._sampler), actions, 0, self.count)
        return actions

    def state_dict(self) -> dict[str, Any]:
        """All that decides how the games go on, but for what an agent keeps in its own way."""
        self._check_ready()
        self._sampler = self._sampler or generator(self._sampler_seed)
        return {
            "games": self._games[:, : self.count].copy(),
            "sampler": self._sampler.bit_generator.state,
            "agents": [chance.getstate() for chance in self._agents_chance()],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Put back what `state_dict` gave for as many games, with the same opponents."""
        self._games[:, : self.count], self._sampler = state["games"], generator(0)
        self._sampler.bit_generator.state = state["sampler"]
        for chance, stored in zip(self._agents_chance(), state["agents"], strict=True):
            chance.setstate(stored)
        self._ready = True

    def _agents_chance(self) -> list[Any]:
        return [o.agent._random for o in self._agents.values() if hasattr(o.agent, "_random")]

    def _check_ready(self) -> None:
        if not self._ready:
            raise ValueError("call reset() before step(), and after an opponent has failed")

    def _answer(self) -> None:
        for column in self._agents:
            if found := engine.list_waiting(self._games, self.count, column, self._scratch):
                self._take_turns(column, self._scratch[:found])

    def _take_turns(self, column: int, waiting: Ints) -> None:
        ready, self._ready = self._ready, False  # If it fails, the learner is not to move.
        count_sowings(self._agents[column].take_turns(self.rules, self._games, waiting))
        self._ready = ready

    def _seed_agents(self, opponents: list[Opponent], which: Ints) -> None:
        """Agents that are asked through Python serve all games from random state of their own."""
        for index, (agent, compiled, *_) in enumerate(opponents):
            if agent is not None and not compiled and which.size:
                stream = self._games.item(STREAM, which.item(0))
                agent._reseed(int(np.random.SeedSequence([stream, index]).generate_state(1)[0]))

    def _announce_games(self, which: Ints) -> None:
        opponent = self._agents.get(self._games.item(OPPONENT, 0))
        if self.count == which.size == 1 and opponent and opponent.agent._remembers:
            opponent.agent._begin_game()


def numbers_of(flags: Bools) -> Ints:
    """The games that are flagged."""
    return flags.nonzero()[0].astype(np.int64, copy=False)


def _read_mix(opponent: Any, rules: Rules, allow_pickle: bool) -> list[Opponent]:
    """One opponent, a list of equally likely ones, or a mapping from opponents to weights."""
    if isinstance(opponent, Mapping):
        specs, weights = list(opponent), [positive_number("a weight", w) for w in opponent.values()]
    else:
        specs = list(opponent) if isinstance(opponent, list | tuple) else [opponent]
        weights = [1.0] * len(specs)
    if not specs:
        raise ValueError("the mix of opponents is empty")
    totals = np.cumsum(np.divide(weights, max(weights)))
    agents = [_agent(spec, rules, allow_pickle) for spec in specs]
    return [
        Opponent(agent, _is_compiled(agent), int(total / totals[-1] * 2**32), opponent)
        for agent, total in zip(agents, totals, strict=True)
    ]


def _agent(spec: Any, rules: Rules, allow_pickle: bool) -> Any:
    if isinstance(spec, str) and spec.strip().lower() == "random":
        return None
    from kalah_agents.loading.spec import make_agent  # The one import that runs upwards.

    agent = make_agent(spec, rules=rules, allow_pickle=allow_pickle)
    return None if type(agent) is type(make_agent("random")) else agent


def _is_compiled(agent: Any) -> bool:
    """Whether it has `compiled_turns`, and nothing has since changed how it chooses."""
    for layer in (agent, *type(agent).__mro__):
        names = getattr(layer, "__dict__", {}).keys()
        if "compiled_turns" in names or names & {"choose", "act", "act_batch", "_answer"}:
            return "compiled_turns" in names
    return False
