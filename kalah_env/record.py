"""Game records that people can type and read."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import SupportsIndex

import charset_normalizer

from kalah_env.board import Board, Move, checked_board
from kalah_env.checks import IllegalMoveError, whole_number
from kalah_env.files import PathLike, write_atomically
from kalah_env.notation.games import RECORD_VERSION, Game, first_line, read_games
from kalah_env.notation.moves import Numbering, first_number, readings
from kalah_env.rules import Rules, rules_or_default

MAX_RECORD_BYTES = 100_000

_OPENSPIEL_START = Board(Rules(capture="standard"))
# One word that cannot be moves, or a line that ends in a suffix or in a folder's file.
_FILE_NAME = re.compile(
    r"(?=.*(?:[^\W\da-hA-H]|[a-hA-H]\d+$))(?!.*(?:#|//))(?:[^\s,;:={(]+|.*\.[^\W\d]{2,4}|.*[/\\]\w\w+)"
)


class NoSuchRecordError(FileNotFoundError, ValueError):
    """Text that is neither moves nor the name of a file."""


@dataclass(frozen=True, init=False)
class GameRecord:
    """A start, the legal moves played from it, and optionally the players' names.

    Args:
        moves: Actions, counted from 0, or pit letters. They are kept as `actions`.
        start: The position before the first move; by default the start of Kalah(6,4).
        south: South's name.
        north: North's name.

    >>> record = GameRecord.parse("1. 3-6  2. 9")
    >>> record.letters, record.actions
    (('c', 'f', 'B'), (2, 5, 1))
    """

    actions: tuple[int, ...]
    start: Board
    south: str
    north: str

    def __init__(
        self,
        moves: Iterable[Move] = (),
        start: Board | None = None,
        south: str = "",
        north: str = "",
    ) -> None:
        board = start = Board() if start is None else checked_board(start)
        actions = []
        for number, move in enumerate(moves, 1):
            try:
                actions.append(board.action(move))
            except IllegalMoveError as error:
                raise IllegalMoveError(f"move {number} ({move}): {error}") from None
            board = board.play(actions[-1])
        south, north = (" ".join(str(name).split()) for name in (south, north))
        vars(self).update(actions=tuple(actions), start=start, south=south, north=north)

    @cached_property
    def boards(self) -> tuple[Board, ...]:
        """The start and the position after each move."""
        boards = [self.start]
        for action in self.actions:
            boards.append(boards[-1].play(action))
        return tuple(boards)

    @property
    def final(self) -> Board:
        """The position after the last move."""
        return self.boards[-1]

    @property
    def letters(self) -> tuple[str, ...]:
        """The moves as pit letters: lower case for South, upper case for North."""
        return tuple(map(Board.letter, self.boards, self.actions))

    @classmethod
    def parse(
        cls, text: str | bytes, rules: Rules | None = None, *, numbering: Numbering | None = None
    ) -> GameRecord:
        """Read one game: moves such as `c f B` or `3 6 9`, after an optional title and headers.

        Args:
            text: The record, or a file's bytes in UTF-8, UTF-16 or Windows-1252.
            rules: The rules, where the record names none.
            numbering: How pits are numbered: "actions" (each side from 0), "pits" (each side
                from 1), "board" (South 1-6, North 8-13) or "cells" (South 0-5, North 7-12).
                It is needed only if two of them give legal games.
        """
        first, *others = _games_in(text, rules, numbering)
        if others:
            raise ValueError(
                f"the record seems to hold {1 + len(others)} games, the second from line "
                f"{first_line(others[0])}. Choose one with --game N, or read them with "
                "GameRecord.parse_all or load_all. If it is one game, remove the blank line, "
                "heading or result that parts its moves"
            )
        return cls._of(first)

    @classmethod
    def parse_all(
        cls, text: str | bytes, rules: Rules | None = None, *, numbering: Numbering | None = None
    ) -> list[GameRecord]:
        """Read games parted by blank lines, headings or results. The arguments are `parse`'s.

        >>> [record.letters for record in GameRecord.parse_all("c f B\\n\\nd A")]
        [('c', 'f', 'B'), ('d', 'A')]
        """
        return [cls._of(game) for game in _games_in(text, rules, numbering)]

    @classmethod
    def load(
        cls, path: PathLike, rules: Rules | None = None, *, numbering: Numbering | None = None
    ) -> GameRecord:
        """`parse` the file at `path`."""
        return cls.parse(read_record_file(path), rules, numbering=numbering)

    @classmethod
    def load_all(
        cls, path: PathLike, rules: Rules | None = None, *, numbering: Numbering | None = None
    ) -> list[GameRecord]:
        """`parse_all` the file at `path`."""
        return cls.parse_all(read_record_file(path), rules, numbering=numbering)

    def save(self, path: PathLike) -> None:
        """Write `str(record)` to `path` as UTF-8, in place of any file that is there."""
        write_atomically(path, str(self))

    @classmethod
    def from_openspiel(cls, actions: Iterable[SupportsIndex]) -> GameRecord:
        """The game of OpenSpiel's `mancala` whose `state.history()` is `actions`.

        Its rules are Kalah(6,4) with standard capture.

        >>> GameRecord.from_openspiel([3, 6, 9]).letters
        ('c', 'f', 'B')
        """
        numbers = " ".join(str(whole_number("an OpenSpiel action", a, 1, 13)) for a in actions)
        (reading,) = readings([(1, numbers)], _OPENSPIEL_START, "board")
        if reading.error:
            raise IllegalMoveError(reading.error.removeprefix("line 1, "))
        return cls(reading.actions, _OPENSPIEL_START)

    def to_openspiel(self) -> list[int]:
        """The actions that play this game in OpenSpiel's `mancala`; an error if none can.

        >>> GameRecord("cfB").to_openspiel()
        [3, 6, 9]
        """
        theirs, numbers = _OPENSPIEL_START, []
        if str(self.start) != str(theirs):
            raise ValueError(f"OpenSpiel's games start from {theirs}, not from {self.start}")
        for action, after in zip(self.actions, self.boards[1:], strict=True):
            numbers.append(first_number(theirs, "board") + action)
            theirs = theirs.play(action)
            if theirs.cells != after.cells:
                raise ValueError(
                    f"move {len(numbers)} captures a lone seed, which OpenSpiel's rule leaves; "
                    "play with capture='standard'"
                )
        return numbers

    @classmethod
    def _of(cls, game: Game) -> GameRecord:
        names = game.header.get("south", ""), game.header.get("north", "")
        return cls(game.actions(), game.start, *names)

    def __str__(self) -> str:
        rules = self.start.rules
        seeds = f" seeds={rules.seeds}" if rules.seeds else ""  # An uneven total is the start's.
        header = {
            "kalah-record": RECORD_VERSION,
            "rules": f"pits={rules.pits}{seeds} capture={rules.capture}",
            "start": self.start,
            "south": self.south,
            "north": self.north,
        }
        lines = [f"{key}: {value}" for key, value in header.items() if value]
        lines += textwrap.wrap(" ".join(self.letters), 79)
        return "\n".join([*lines, f"# {self.final.status()}", ""])


RecordLike = GameRecord | PathLike
"""A record, its text, or the name of its file."""


def as_record(game: RecordLike, rules: Rules | None = None) -> GameRecord:
    """The record that `game` is, spells or names. `rules` hold where it names none."""
    return game if isinstance(game, GameRecord) else GameRecord.parse(record_text(game), rules)


def record_text(source: PathLike) -> str | bytes:
    """What the file `source` holds, or `source` itself if it is not the name of a file."""
    if isinstance(source, os.PathLike):
        return read_record_file(source)
    if not isinstance(source, str):
        raise TypeError(f"expected a GameRecord, its text or a path, not {type(source).__name__}")
    # Unlike Path's, these functions take text that is too long to be a name.
    exists = source.strip(".") and os.path.exists(os.path.expanduser(source))  # noqa: PTH110, PTH111
    is_name = exists or (len(source) < 1000 and _FILE_NAME.fullmatch(source))
    return read_record_file(source) if is_name else source


def read_record_file(path: PathLike) -> bytes:
    """The file's bytes, or enough of them to show that it is too long."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(MAX_RECORD_BYTES + 1)
    except FileNotFoundError:
        raise NoSuchRecordError(f"No such file: {path}") from None


def _games_in(text: str | bytes, rules: Rules | None, numbering: Numbering | None) -> list[Game]:
    if not isinstance(text, str | bytes):
        raise TypeError(f"a record must be a string, not {type(text).__name__}")
    if len(text) > MAX_RECORD_BYTES:
        unit = "characters" if isinstance(text, str) else "bytes"
        raise ValueError(f"a record may have at most {MAX_RECORD_BYTES:,} {unit}")
    if isinstance(text, bytes):
        decoded = charset_normalizer.from_bytes(
            text, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100
        ).best()
        text = "\0" if decoded is None else str(decoded)
        if "\0" in text:
            raise ValueError("the record is not plain text; save it as UTF-8")
    return read_games(text, rules and rules_or_default(rules), numbering)
