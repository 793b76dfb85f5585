"""Game records that people can type and read."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from kalah_env.board import Board, Move, checked_board
from kalah_env.checks import IllegalMoveError, one_of, suggestion
from kalah_env.files import PathLike, check_version, read_text, write_atomically
from kalah_env.rules import Rules, rules_or_default

RECORD_VERSION = 1
MAX_RECORD_BYTES = 100_000

_RULE_KEYS = ("pits", "seeds", "capture")
_KEYS = ("kalah-record", "rules", *_RULE_KEYS, "start", "south", "north")
_HEADER = re.compile(rf"({'|'.join(_KEYS)})\s*[:=](.*)", re.I | re.A)
_COMMENT = re.compile(r"\{[^{}]*\}|\([^()]*\)|(?:#|//|```|\Asep=).*")
_SEPARATORS = re.compile(r"""[\s,;|"'.:)>–-]+""")
_MOVES = re.compile(r"\d*([a-hA-H]*)[!?]*", re.A)


@dataclass(frozen=True, init=False)
class GameRecord:
    """A start, the legal moves played from it, and optionally the players' names."""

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
        return self.boards[-1]

    @property
    def letters(self) -> tuple[str, ...]:
        return tuple(map(Board.letter, self.boards, self.actions))

    @classmethod
    def parse(cls, text: str, rules: Rules | None = None) -> GameRecord:
        """Read moves such as `c f C`, after optional header lines. `rules` is the default."""
        if not isinstance(text, str):
            raise TypeError(f"a record must be a string, not {type(text).__name__}")
        if len(text) > MAX_RECORD_BYTES:
            raise ValueError(f"a record may have at most {MAX_RECORD_BYTES:,} characters")
        header, body = _split_header(text.lstrip("\ufeff"))
        start = _read_start(header, rules)
        letters = _read_letters(body)
        moves: list[Move] = list(letters)
        if letters.islower() or letters.isupper():  # One case throughout says nothing of turns.
            moves = [ord(letter) - ord("a") for letter in letters.lower()]
        return cls(moves, start, header.get("south", ""), header.get("north", ""))

    @classmethod
    def load(cls, path: PathLike, rules: Rules | None = None) -> GameRecord:
        return cls.parse(read_text(path, MAX_RECORD_BYTES), rules)

    def save(self, path: PathLike) -> None:
        write_atomically(path, str(self))

    def __str__(self) -> str:
        rules = self.start.rules
        header = {
            "kalah-record": RECORD_VERSION,
            "rules": f"pits={rules.pits} seeds={rules.seeds} capture={rules.capture}",
            "start": self.start,
            "south": self.south,
            "north": self.north,
        }
        lines = [f"{key}: {value}" for key, value in header.items() if value]
        lines += textwrap.wrap(" ".join(self.letters), 79)
        return "\n".join([*lines, f"# {self.final.status()}", ""])


def _split_header(text: str) -> tuple[dict[str, str], str]:
    header: dict[str, str] = {}
    body = []
    for line in text.splitlines():
        found = _HEADER.fullmatch(line.strip())
        body.append("" if found else line)
        if found:
            key, value = found[1].lower(), found[2].strip()
            if key not in ("south", "north"):
                value = _COMMENT.sub("", value).strip(" \t,;\"'")
            if header.setdefault(key, value) != value:
                raise ValueError(f"the record has two different '{key}' lines")
    check_version("this record", _number("kalah-record", header, 1), RECORD_VERSION)
    return header, "\n".join(body)


def _number(key: str, header: dict[str, str], default: int) -> int:
    if key in header and not re.fullmatch("[0-9]{1,9}", header[key]):
        raise ValueError(f"'{key}' must be a whole number, not {header[key][:20]!r}")
    return int(header.get(key, default))


def _read_start(header: dict[str, str], default: Rules | None) -> Board:
    settings = {key: value for key, value in header.items() if key in _RULE_KEYS}
    words = re.findall(r"[^\s,;=:]+", header.get("rules", ""))
    if len(words) % 2 or ("rules" in header and not words):
        raise ValueError("write the rules like 'rules: pits=6 seeds=4 capture=empty'")
    for key, value in zip(words[::2], words[1::2], strict=True):
        settings[one_of("rule", key, _RULE_KEYS)] = value
    if default is None and "start" in header:
        default = Board.parse(header["start"]).rules
    default = rules_or_default(default)
    rules = Rules(
        _number("pits", settings, default.pits),
        _number("seeds", settings, default.seeds),
        settings.get("capture", default.capture),
    )
    return Board.parse(header["start"], rules) if "start" in header else Board(rules)


def _read_letters(body: str) -> str:
    bare = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), body)
    lines = [(number, line) for number, line in enumerate(bare.splitlines(), 1) if _words(line)]
    if len(lines) > 1 and _is_title(lines[0][1]):
        del lines[0]
    letters = ""
    for number, line in lines:
        for word in _words(line):
            found = _MOVES.fullmatch(word)
            if found is None:
                raise ValueError(
                    f"line {number}: {word[:20]!r} is not a move. Moves are pit letters, comments "
                    f"start with #, and header lines with {', '.join(_KEYS[1:])}"
                )
            letters += found[1]
    if lines and not letters:
        raise ValueError("the record has numbers but no moves; write moves as pit letters")
    return letters


def _words(line: str) -> list[str]:
    return [word for word in _SEPARATORS.split(line) if word.lower() not in ("", "moves")]


def _is_title(line: str) -> bool:
    """Mostly real words. A line of moves with a typo, or a mistyped header, must not pass."""
    label, colon, _ = line.partition(":")
    if "=" in line or line.count("/") >= 3 or (colon and suggestion(label.strip(), _KEYS)):
        return False
    real = [word for word in _words(line) if len(word) > 1 and not _MOVES.fullmatch(word)]
    return len(real) > sum(len(word) == 1 and word.isalpha() for word in _words(line))
