"""One position."""

from __future__ import annotations

import operator
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, SupportsIndex

from kalah_env.checks import IllegalMoveError, whole_number
from kalah_env.engine import sowing
from kalah_env.engine.sowing import State
from kalah_env.pictures import draw_png, draw_svg, draw_text
from kalah_env.rules import LETTERS, MAX_SEEDS, SIDES, Rules, rules_or_default
from kalah_env.usage import TOTAL

Move = SupportsIndex | str

_ROW = r"(\d{1,3}(?:[,; ]+\d{1,3})*)"
_OURS = re.compile(
    rf"{_ROW} ?/ ?(\d{{1,3}}) ?/ ?{_ROW} ?/ ?(\d{{1,3}})[,;/ ]*(s|n|south|north)", re.I | re.A
)
_PROTOCOL = re.compile(rf"[<\u2039] ?{_ROW} ?[>\u203a]", re.A)


@dataclass(frozen=True)
class Sowing:
    """What a move does. Cells are indices into `Board.cells`.

    Attributes:
        origin: The cell that was lifted.
        path: The cell that each seed fell into, in order.
        captured: The seeds captured, the last one sown included.
        extra_turn: Whether the mover moves again.
        result: The position after the move.
    """

    origin: int
    path: tuple[int, ...]
    captured: int
    extra_turn: bool
    result: Board


class Board:
    """An immutable position. `Board(rules)` is the start of a game, by default of Kalah(6,4).

    >>> board = Board().play("c").play(5)
    >>> print(board)
    4,4,0,5,5,0/2/5,5,5,5,4,4/0 N
    >>> board.player, board.scores
    (1, (2, 0))
    """

    __slots__ = ("_rules", "_state")

    def __init__(self, rules: Rules | None = None) -> None:
        self._rules = rules = rules_or_default(rules)
        if not rules.seeds:
            raise ValueError(
                f"{rules} has no starting position, as its seeds cannot be dealt evenly; "
                "it can only be played from a position that you give"
            )
        row = _pack([rules.seeds] * rules.pits)
        self._state: State = (row, row, 0, 0, 0)

    @classmethod
    def from_cells(cls, cells: Iterable[int], player: int = 0, rules: Rules | None = None) -> Board:
        """A position from its seed counts. One with an empty row is swept.

        Args:
            cells: South's pits and store, then North's, in sowing order: `2 * pits + 2` counts.
            player: The mover: 0 for South, 1 for North.
            rules: The game that it must belong to. By default the size follows from the cells,
                which may hold any total up to 255, and the capture rule is "empty".
        """
        counts = [whole_number("a cell's seed count", cell, 0, MAX_SEEDS) for cell in cells]
        player = whole_number("player", player, 0, 1)
        if len(counts) % 2 or len(counts) < 4:
            raise ValueError(f"{len(counts)} cells cannot be two equal rows of pits and two stores")
        rules = rules_or_default(rules or Rules.for_total(sum(counts), len(counts) // 2 - 1))
        half = rules.pits + 1
        if len(counts) != 2 * half:
            raise ValueError(f"{rules} has {2 * half} cells, stores included, not {len(counts)}")
        if sum(counts) != rules.total_seeds:
            raise ValueError(
                f"{rules} has {rules.total_seeds} seeds, but this position has {sum(counts)}"
            )
        south, north = counts[:half], counts[half:]
        own, other = (north, south) if player else (south, north)
        if any(own[:-1]) and any(other[:-1]):
            return board_of(rules, (_pack(own[:-1]), _pack(other[:-1]), own[-1], other[-1], player))
        return board_of(rules, (0, 0, sum(own), sum(other), player))

    @classmethod
    def parse(cls, text: str, rules: Rules | None = None) -> Board:
        """Read a position, as `str(board)` or the Kalah Game Protocol writes it.

        Args:
            text: `South's pits/South's store/North's pits/North's store mover`, or the protocol's
                `<pits a side,South's store,North's store,pits...>`, in which South is to move.
            rules: As in `from_cells`. Neither form names a capture rule.

        >>> Board.parse("<3,0,0,3,1,0,1,1,1>")
        Board.parse('3,1,0/0/1,1,1/0 S')
        """
        return cls.from_cells(*_read_position(text), rules)

    @property
    def rules(self) -> Rules:
        """The game that this position belongs to."""
        return self._rules

    @property
    def packed(self) -> State:
        """The engine's form of this position (internal)."""
        return self._state

    @property
    def player(self) -> int:
        """Who moves: 0 is South, 1 is North."""
        return self._state[4]

    @property
    def cells(self) -> tuple[int, ...]:
        """South's pits, South's store, North's pits, North's store."""
        return tuple(view_of(self, 0))

    @property
    def legal_actions(self) -> tuple[int, ...]:
        """The mover's non-empty pits, counted from 0."""
        own = self._state[0]
        return tuple([pit for pit in range(self._rules.pits) if own >> 8 * pit & 255])

    @property
    def is_over(self) -> bool:
        """Whether the game has ended; every seed is then in a store."""
        return self._state[0] == 0

    @property
    def scores(self) -> tuple[int, int]:
        """The seeds in (South's, North's) store."""
        _, _, own, other, player = self._state
        return (other, own) if player else (own, other)

    @property
    def winner(self) -> int | None:
        """The player who won; None for a draw or an unfinished game."""
        south, north = self.scores
        return int(north > south) if self.is_over and south != north else None

    def margin(self, player: int) -> int:
        """The store of `player` minus the opponent's."""
        south, north = self.scores
        return north - south if player else south - north

    def letter(self, action: SupportsIndex) -> str:
        """The name of one of the mover's pits: lower case for South, upper case for North."""
        return LETTERS[self.player][pit_number(action, self._rules.pits)]

    def action(self, move: Move) -> int:
        """The action for a pit number or letter. Raises `IllegalMoveError` unless it is legal."""
        if not (own := self._state[0]):
            raise IllegalMoveError("the game is over")
        pit = self._pit_named(move) if isinstance(move, str) else pit_number(move, self._rules.pits)
        if not own >> 8 * pit & 255:
            legal = ", ".join(f"{self.letter(each)} ({each})" for each in self.legal_actions)
            raise IllegalMoveError(f"pit {self.letter(pit)} ({pit}) is empty; choose from {legal}")
        return pit

    def play(self, move: Move) -> Board:
        """The position after `move`: an action, counted from 0, or a pit's letter."""
        rules = self._rules
        TOTAL.simulated += 1  # Not through `count_simulated`, as a call would show in its time.
        return board_of(rules, sowing.play(rules.packed, self._state, self.action(move)))

    def explain(self, move: Move) -> Sowing:
        """Where the seeds of `move` fall, what it captures and whether it earns another move.

        >>> sowing = Board().explain("c")
        >>> sowing.path, sowing.extra_turn
        ((3, 4, 5, 6), True)
        """
        pit, half = self.action(move), self._rules.pits + 1
        origin = self.player * half + pit
        track = [(self.player * half + cell) % (2 * half) for cell in range(2 * half - 1)]
        path = tuple(track[(pit + 1 + seed) % len(track)] for seed in range(self.cells[origin]))
        captured = sowing.sow(self._rules.packed, self._state[0], self._state[1], pit)[3]
        result = self.play(pit)
        return Sowing(origin, path, captured, result.player == self.player, result)

    def swapped(self) -> Board:
        """The same position with the seats exchanged."""
        return board_of(self._rules, (*self._state[:4], 1 - self.player))

    def status(self) -> str:
        """Whose move it is, or the result, in words."""
        if not self.is_over:
            return f"{SIDES[self.player]} to move"
        verdict = "Draw" if self.winner is None else f"{SIDES[self.winner]} wins"
        return f"{verdict} {max(self.scores)}–{min(self.scores)}"

    def picture(self) -> str:
        """The board as lines of text."""
        return draw_text(self.cells, self.status())

    def svg(self) -> str:
        """The board as an SVG picture, which is how Jupyter shows it."""
        return draw_svg(self.cells, self.status())

    _repr_svg_ = svg

    def _repr_png_(self) -> bytes:
        """Jupyter shows no SVG from a notebook that it does not trust yet, but it shows this."""
        return draw_png(self.cells, self.status())

    def _pit_named(self, letter: str) -> int:
        letters = list(LETTERS[self.player][: self._rules.pits])
        if letter.strip() in letters:
            return letters.index(letter.strip())
        is_theirs = letter.strip().swapcase() in letters
        what = f"{SIDES[1 - self.player]}'s pit" if is_theirs else "not a pit"
        raise IllegalMoveError(
            f"{reprlib.repr(letter)} is {what}; {SIDES[self.player]} is to move, "
            f"from {letters[0]} to {letters[-1]}"
        )

    def __str__(self) -> str:
        cells, half = list(map(str, self.cells)), self._rules.pits + 1
        south, north = (
            f"{','.join(side[:-1])}/{side[-1]}" for side in (cells[:half], cells[half:])
        )
        return f"{south}/{north} {'SN'[self.player]}"

    def __repr__(self) -> str:
        rules = "" if self._rules.capture == "empty" else f", {self._rules!r}"
        return f"Board.parse({str(self)!r}{rules})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Board):
            return NotImplemented
        return self._state == other._state and self._rules == other._rules

    def __hash__(self) -> int:
        return hash(self._state)

    def __reduce__(self) -> tuple[Any, ...]:
        return Board.from_cells, (self.cells, self.player, self._rules)


def board_of(rules: Rules, state: State) -> Board:
    """Wrap a state that came from the engine."""
    board = object.__new__(Board)
    board._rules, board._state = rules, state
    return board


def view_of(board: Board, player: int) -> bytes:
    """The cells from one player's side: own pits, own store, other pits, other store."""
    own, other, own_store, other_store, mover = board._state
    if player != mover:
        own, other, own_store, other_store = other, own, other_store, own_store
    pits = board._rules.pits
    return b"%b%c%b%c" % (
        own.to_bytes(8, "little", signed=True)[:pits],
        own_store,
        other.to_bytes(8, "little", signed=True)[:pits],
        other_store,
    )


def pit_number(action: Any, pits: int) -> int:
    """Check that `action` is the number of a pit, empty or not."""
    try:
        if isinstance(action, bool):
            raise TypeError
        pit = operator.index(action)
    except TypeError:
        raise TypeError(
            f"an action is a pit number from 0 to {pits - 1}, not {reprlib.repr(action)}"
        ) from None
    if not 0 <= pit < pits:
        raise IllegalMoveError(f"there is no pit {pit}; actions go from 0 to {pits - 1}")
    return pit


def checked_board(board: object, rules: Rules | None = None, *, live: bool = False) -> Board:
    """Check that `board` is a Board, of these rules if given, and unfinished if `live`."""
    if not isinstance(board, Board):
        raise TypeError(f"expected a Board, not {type(board).__name__}; Board.parse reads text")
    if rules is not None and board.rules != rules:
        raise ValueError(f"expected a board of {rules}, but this one is {board.rules}")
    if live and board.is_over:
        raise ValueError(f"the game is over in {board}")
    return board


def _pack(pits: list[int]) -> int:
    return int.from_bytes(bytes(pits).ljust(8, b"\0"), "little", signed=True)


def _read_position(text: str) -> tuple[list[int], int]:
    """The cells, in the order of `Board.cells`, and the mover."""
    if not isinstance(text, str):
        raise TypeError(f"a position's text must be a string, not {type(text).__name__}")
    plain = " ".join(unicodedata.normalize("NFKC", text).split()).strip("\ufeff\"'` ")
    if found := _OURS.fullmatch(plain):
        south, north = _numbers(found[1]), _numbers(found[3])
        if len(south) != len(north):
            raise ValueError(f"South has {len(south)} pits but North has {len(north)}")
        return [*south, int(found[2]), *north, int(found[4])], "sn".index(found[5][0].lower())
    if _PROTOCOL.fullmatch(plain):  # Its rows are in sowing order too: github.com/KWARC/kalah-game.
        pits, *counts = _numbers(plain)
        if len(counts) != 2 * pits + 2:
            raise ValueError(
                f"a Kalah Game Protocol position with {pits} pits a side has {2 * pits + 3} "
                f"numbers (the size, two stores and the pits), not {len(counts) + 1}"
            )
        return [*counts[2 : 2 + pits], counts[0], *counts[2 + pits :], counts[1]], 0
    raise ValueError(
        f"cannot read the position {text[:80]!r}. Write it like '4,4,4,4,4,4/0/4,4,4,4,4,4/0 S'. "
        "That is South's pits/South's store/North's pits/North's store, and then S or N for who "
        "is to move. The Kalah Game Protocol's form also works: "
        "<pits a side,South's store,North's store,South's pits,North's pits>"
    )


def _numbers(row: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", row)]
