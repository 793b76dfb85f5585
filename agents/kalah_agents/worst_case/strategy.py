"""A proved strategy as a file, and its checker, which needs nothing but the rules."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from kalah_env import Board, Rules
from kalah_env.checks import one_of
from kalah_env.files import PathLike, check_version, read_json, write_atomically
from kalah_env.progress import progress_bar
from kalah_env.rules import SIDES, seat_number

STRATEGY_VERSION = 1

LEAST_MARGIN = {"win": 1, "draw": 0}
"""The final margin that each goal asks for."""


@dataclass(frozen=True)
class Strategy:
    """A move for every position that one seat can meet, and the result that it claims.

    >>> start = Board.parse("0,0,0,1,2,0/21/0,2,1,0,0,0/21 S")
    >>> Strategy(start, seat=0, goal="win", moves={}).verify()
    Traceback (most recent call last):
    ValueError: the strategy has no move for 0,0,0,1,2,0/21/0,2,1,0,0,0/21 S
    """

    start: Board
    """Where the game begins."""
    seat: int
    """Who follows the strategy: 0 for South and 1 for North. Their names are taken too."""
    goal: str
    """What it claims against every reply: "win", or at least a "draw"."""
    moves: Mapping[str, str] = field(repr=False)
    """Each position's text, and the letter of the pit to sow."""
    agent: str = ""
    """Whose moves these are."""

    def __post_init__(self) -> None:
        vars(self).update(seat=seat_number(self.seat), goal=one_of("goal", self.goal, LEAST_MARGIN))

    def verify(self, progress: bool = False) -> int:
        """Play the moves against every reply, and return how many positions that took.

        It shares no code with `certify` but the rules, and asks no agent. `progress` shows a bar.

        Raises:
            ValueError: A move is missing or illegal, or some line misses the goal.
        """
        total, needed = self.start.rules.total_seeds, LEAST_MARGIN[self.goal]
        checked: set[Board] = set()
        waiting = [self.start]
        with progress_bar("Checking", None, progress, unit=" positions", unit_scale=True) as bar:
            while waiting:
                board = waiting.pop()
                banked, lost = board.scores[self.seat], board.scores[1 - self.seat]
                if banked - (total - banked) >= needed or board in checked:  # Stores never shrink.
                    continue
                if (total - lost) - lost < needed:
                    raise ValueError(f"the strategy reaches {board}, where it cannot {self.goal}")
                checked.add(board)
                bar.update()
                if board.player != self.seat:
                    waiting.extend(map(board.play, board.legal_actions))
                elif str(board) in self.moves:
                    waiting.append(board.play(self.moves[str(board)]))
                else:
                    raise ValueError(f"the strategy has no move for {board}")
        return len(checked)

    def save(self, path: PathLike) -> None:
        """Write it to `path` as JSON, with one move a line."""
        content = {
            "format_version": STRATEGY_VERSION,
            "agent": self.agent,
            "rules": asdict(self.start.rules),
            "start": str(self.start),
            "seat": SIDES[self.seat].lower(),
            "goal": self.goal,
            "moves": dict(self.moves),
        }
        write_atomically(path, json.dumps(content, indent=0) + "\n")

    @classmethod
    def load(cls, path: PathLike) -> Strategy:
        """The strategy in the file at `path`. It is only a claim until `verify` has passed."""
        try:
            content = read_json(path)
            check_version(path, content["format_version"], STRATEGY_VERSION)
            return cls(
                Board.parse(content["start"], Rules(**content["rules"])),
                content["seat"],
                content["goal"],
                {position: letter.strip() for position, letter in content["moves"].items()},
                str(content["agent"]),
            )
        except (KeyError, TypeError, AttributeError):
            raise ValueError(
                f"{path} is not a strategy file; `kalah certify --save` makes one"
            ) from None
