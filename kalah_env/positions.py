"""Many positions in one array: what agents answer in a batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kalah_env.board import Board, board_of, checked_board
from kalah_env.checks import IllegalMoveError, optional_seed, whole_number
from kalah_env.engine import batch
from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, PLAYER, Bools, Floats, Ints
from kalah_env.rules import Rules, rules_or_default
from kalah_env.usage import count_search, count_simulated

MAX_GAMES = 1 << 24
MAX_OPENING_SOWINGS = 200

Seed = int | np.random.Generator | None


class Positions:
    """An immutable batch of n positions under the same rules.

    A number as index gives a `Board`; a slice or an array gives `Positions`.

    Args:
        boards: At least one `Board`.

    >>> positions = Positions([Board(), Board()]).play([2, 3])
    >>> positions.player.tolist(), positions.observation.shape
    ([0, 1], (2, 14))
    """

    __slots__ = ("packed", "rules")
    rules: Rules
    """The rules of every position."""
    packed: Ints
    """The engine's form, shape (5, n) (internal)."""

    def __init__(self, boards: Iterable[Board]) -> None:
        boards = list(boards)
        if not boards:
            raise ValueError("Positions needs at least one board")
        self.rules = checked_board(boards[0]).rules
        states = [checked_board(board, self.rules).packed for board in boards]
        self.packed = np.array(states, dtype=np.int64).T.copy()

    @classmethod
    def openings(
        cls,
        count: int,
        rules: Rules | None = None,
        sowings: int | tuple[int, int] = 0,
        seed: Seed = None,
    ) -> Positions:
        """Unfinished games after some random moves.

        Args:
            count: The number of games.
            rules: By default, Kalah(6,4).
            sowings: The moves in each game: a number, or a range with both ends.
            seed: A number or a NumPy generator, for the same games again.
        """
        start = Board(rules_or_default(rules))
        games = np.empty((5, whole_number("the number of games", count, 1, MAX_GAMES)), np.int64)
        games.T[:] = start.packed
        fewest, most = sowing_range(sowings)
        if most:
            rng = generator(seed)
            lengths = rng.integers(fewest, most + 1, count)
            batch.open_randomly(start.rules.packed, games, lengths, draw_key(rng))
        return positions_of(start.rules, games)

    @classmethod
    def from_observations(
        cls, observations: ArrayLike, rules: Rules | None = None, player: ArrayLike = 0
    ) -> Positions:
        """The positions whose `observation` is given.

        Args:
            observations: Plain seed counts from the mover's side, shape (n, 2 * pits + 2), as an
                array or a tensor.
            rules: By default, Kalah(6,4).
            player: Who moves, one for all or one per game. An observation does not say.

        >>> print(Positions.from_observations([[1, 0, 2, 2, 1, 2]], Rules(2, 2))[0])
        1,0/2/2,1/2 S
        """
        rules = rules_or_default(rules)
        cells = _seed_counts(observations, rules)
        players = np.asarray(player)
        if players.shape not in ((), (len(cells),)) or not np.isin(players, (0, 1)).all():
            raise ValueError(f"player must be 0 or 1, once or for each of {len(cells)} games")
        return _positions_from(cells, rules, players)

    @property
    def player(self) -> NDArray[np.int8]:
        """Who moves, shape (n,): 0 is South, 1 is North."""
        return np.array(self.packed[PLAYER], np.int8)

    @property
    def is_over(self) -> Bools:
        """Which games have ended, shape (n,)."""
        return np.asarray(self.packed[OWN] == 0)

    @property
    def observation(self) -> Floats:
        """Each mover's own pits, own store, other pits and other store: (n, 2 * pits + 2)."""
        count, pits = len(self), self.rules.pits
        cells, mask = np.empty((count, 2 * pits + 2), np.float32), np.empty((count, pits), np.bool_)
        batch.observe(pits, self.packed, cells, mask, 0, count, count)
        return cells

    @property
    def action_mask(self) -> Bools:
        """Each mover's non-empty pits, shape (n, pits)."""
        rows = np.ascontiguousarray(self.packed[OWN]).view(np.uint8).reshape(-1, 8)
        return rows[:, : self.rules.pits] > 0

    def margin(self, player: ArrayLike) -> Ints:
        """The store of `player` (one for all, or one per game) minus the opponent's: shape (n,)."""
        lead = self.packed[OWN_STORE] - self.packed[OTHER_STORE]
        return np.asarray(np.where(self.packed[PLAYER] == player, lead, -lead))

    def play(self, actions: ArrayLike) -> Positions:
        """The positions after one legal action in each game: `actions` has shape (n,)."""
        count_simulated(len(self))
        return after_moves(self, actions)

    def __len__(self) -> int:
        return int(self.packed.shape[1])

    @overload
    def __getitem__(self, index: int) -> Board: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> Positions: ...
    def __getitem__(self, index: int | slice | NDArray[Any]) -> Board | Positions:
        chosen = self.packed[:, index]
        if chosen.ndim == 1:
            return board_of(self.rules, tuple(chosen.tolist()))
        if chosen.ndim != 2:
            raise ValueError("index Positions with a number, a slice or a one-dimensional array")
        return positions_of(self.rules, np.ascontiguousarray(chosen))

    def __iter__(self) -> Iterator[Board]:
        return (board_of(self.rules, tuple(state)) for state in self.packed.T.tolist())

    def __repr__(self) -> str:
        return f"<{len(self)} positions of {self.rules}>"


def _seed_counts(observations: Any, rules: Rules, used: Bools | None = None) -> NDArray[np.uint8]:
    """The observations as bytes: all of them, or those that are `used`."""
    if hasattr(observations, "detach"):
        observations = observations.detach().cpu().float()
    given, width = np.asarray(observations), 2 * rules.pits + 2
    if given.dtype.kind not in "iuf":
        raise TypeError(f"observations must be an array of numbers, not of {given.dtype}")
    if given.ndim != 2 or given.shape[1] != width:
        raise ValueError(f"observations of {rules} have shape (n, {width}), not {given.shape}")
    cells = given if used is None else given[used]
    are_counts = ((cells >= 0) & (cells == np.floor(cells))).all(axis=1)
    are_right = are_counts & (cells.sum(axis=1, dtype=float) == rules.total_seeds)
    if not are_right.all():
        row = are_right.argmin() if used is None else np.flatnonzero(used)[are_right.argmin()]
        raise ValueError(
            f"observation {row} is {given[row].tolist()}, but those of {rules} are whole seed "
            f"counts that add up to {rules.total_seeds}. Was it scaled or encoded?"
        )
    return cells.astype(np.uint8)


def _positions_from(cells: NDArray[np.uint8], rules: Rules, players: ArrayLike) -> Positions:
    sides = cells.reshape(len(cells), 2, rules.pits + 1)
    rows = np.zeros((2, len(cells), 8), np.uint8)
    rows[:, :, : rules.pits] = sides[:, :, :-1].swapaxes(0, 1)
    games = np.empty((5, len(cells)), np.int64)
    games[[OWN, OTHER]] = rows.view(np.int64)[:, :, 0]
    games[[OWN_STORE, OTHER_STORE]], games[PLAYER] = sides[:, :, -1].T, players
    if (ended := (games[OWN] == 0) | (games[OTHER] == 0)).any():
        games[OWN_STORE, ended], games[OTHER_STORE, ended] = sides[ended].sum(axis=2).T
        games[OWN, ended] = games[OTHER, ended] = 0
    return positions_of(rules, games)


def used_starts(starts: Any, used: Bools, rules: Rules) -> Positions:
    """The rows that are `used` of `Positions` or observations, checked to be unfinished games."""
    if len(starts) != len(used):
        raise ValueError(f"expected {len(used)} starts, one a game, not {len(starts)}")
    if isinstance(starts, Positions):
        chosen = starts[used]
    else:
        chosen = _positions_from(_seed_counts(starts, rules, used), rules, 0)
    if (over := chosen.is_over).any():
        raise ValueError(f"the start for game {np.flatnonzero(used)[over][0]} is a finished game")
    return live_positions(chosen, rules)


def positions_of(rules: Rules, games: Ints) -> Positions:
    """Wrap an array that came from the engine."""
    positions = object.__new__(Positions)
    positions.rules, positions.packed = rules, games
    return positions


def after_moves(positions: Positions, actions: ArrayLike) -> Positions:
    """`Positions.play` for the moves of real games, which the caller counts as played."""
    pits, _ = checked_actions(positions.rules, positions.packed, actions, allow_empty=False)
    result = np.empty_like(positions.packed)
    batch.play_all(positions.rules.packed, positions.packed, pits, result)
    return positions_of(positions.rules, result)


def count_look_ahead(name: str, positions: Positions, depth: int) -> None:
    """Count a compiled search of these `positions`. At depth 1 it tries each legal move once."""
    if depth == 1:
        count_simulated(int(np.count_nonzero(positions.action_mask)))
    else:
        count_search(name, len(positions))


def live_positions(boards: Positions | Iterable[Board], rules: Rules | None = None) -> Positions:
    """Check that every game is unfinished, and of these rules if given."""
    positions = boards if isinstance(boards, Positions) else Positions(boards)
    if rules is not None and positions.rules != rules:
        raise ValueError(f"expected positions of {rules}, but these are {positions.rules}")
    if not positions.packed[OWN].all():
        raise ValueError(f"game {positions.is_over.argmax()} is already over")
    return positions


def checked_actions(
    rules: Rules,
    games: Ints,
    actions: ArrayLike,
    *,
    allow_empty: bool,
    count: int | None = None,
    ignored: Ints | None = None,
    share: Any = None,
) -> tuple[Ints, int]:
    """The actions as the engine wants them, and how many of them lift an empty pit.

    `count` is the number of games, if `games` is wider. The games numbered in `ignored` may have
    any action. `share` spreads a kernel over threads, and returns the result of each.
    """
    given, count = np.asarray(actions), count or games.shape[1]
    if given.dtype.kind not in "iu":
        raise TypeError(f"actions must be whole pit numbers, not an array of {given.dtype}")
    if given.shape != (count,):
        raise ValueError(f"expected {count} actions, one a game, not shape {given.shape}")
    own, pits = games[OWN], np.ascontiguousarray(given, np.int64)
    if ignored is not None and ignored.size:
        own, pits = own.copy(), pits.copy()
        own[ignored], pits[ignored] = 1, 0  # A seed in the first pit, which is then legal.
    if share is None:
        outside, empty = batch.count_refused(rules.pits, own, pits, 0, count)
    else:
        counts = share(batch.count_refused, rules.pits, own, pits)
        outside, empty = map(sum, zip(*counts, strict=True))
    if outside:
        game = int(np.argmax((pits < 0) | (pits >= rules.pits)))
        raise IllegalMoveError(
            f"game {game}: there is no pit {given[game]}; actions go from 0 to {rules.pits - 1}"
        )
    if empty and not allow_empty:
        game = int(np.argmax((own[:count] >> 8 * pits) & 255 == 0))
        board = positions_of(rules, games[: PLAYER + 1])[game]
        raise IllegalMoveError(
            f"game {game}: pit {pits[game]} is empty in {board}; "
            f"the legal actions are {list(board.legal_actions)}"
        )
    return pits, empty


def sowing_range(sowings: object) -> tuple[int, int]:
    """The fewest and most opening sowings, from a number or a pair."""
    is_range = isinstance(sowings, tuple | list) and len(sowings) == 2
    ends: Any = sowings if is_range else (sowings, sowings)
    fewest = whole_number("opening sowings", ends[0], 0, MAX_OPENING_SOWINGS)
    return fewest, whole_number("opening sowings", ends[1], fewest, MAX_OPENING_SOWINGS)


def generator(seed: Seed) -> np.random.Generator:
    """`seed` if it is a generator already, or else a new one from it."""
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(optional_seed(seed))


def draw_key(rng: np.random.Generator) -> int:
    """Random state to hand to a kernel."""
    return int(rng.bit_generator.random_raw()) >> 1
