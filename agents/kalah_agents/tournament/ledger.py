"""What a tournament's folder holds, read back."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_agents.jobs.folder import ResultFolder, Row, checked_row, read_rows
from kalah_agents.loading.spec import is_built_in
from kalah_agents.statistics import Estimate, evidence_units
from kalah_env import Rules
from kalah_env.files import PathLike

TOURNAMENT_VERSION = 3
HEADER_FILE, GAMES_FILE, GRADES_FILE = "tournament.json", "games.jsonl", "grades.jsonl"
GRADE_KEYS = {
    "agent": str,
    "limit": int | None,
    "positions": int,
    "critical": int,
    "blunder_rate": dict | None,
}
GAME_KEYS = {
    **dict.fromkeys(("south", "north", "start", "moves"), str),
    **dict.fromkeys(("opening", "south_margin"), int),
    **dict.fromkeys(("south_score", "south_seconds", "north_seconds"), int | float),
}
_FIRST_KEYS = {"rules": dict, "seed": int, "games": int, "anchor": str, "entrants": dict}
_KEYS: Row = {"openings": str | int, "positions": int | None, "move_seconds": float | None}
_KEYS |= {"specs": dict, "faults": dict, "files": dict, "grading": dict | None}

Pairing = tuple[str, str]


def open_folder(path: PathLike) -> ResultFolder:
    """The tournament folder at `path`, which may be new, with its header in today's form."""
    folder = ResultFolder(path, HEADER_FILE, TOURNAMENT_VERSION, _FIRST_KEYS)
    header, where = folder.header, folder.path / HEADER_FILE
    if header.get("format_version") == 1:
        names, failures = header["entrants"], header.pop("failures", [])
        header["specs"] = {
            name: kind if is_built_in(kind) else name for name, kind in names.items()
        }
        header["faults"] = {n: text for text in failures for n in names if f"agent {n!r} " in text}
        header |= {"move_seconds": None, "grading": None}
    if header:
        header.setdefault("forbid_built_ins", False)
        header.setdefault("files", {})
        checked_row(header, _KEYS, where)
        Rules(**checked_row(header["rules"], ("pits", "seeds", "capture"), f"'rules' in {where}"))
        checked_row(header["entrants"], [header["anchor"]], f"'entrants' in {where}")
    return folder


def rules_in(folder: ResultFolder) -> Rules | None:
    """The rules that `folder` was begun with, if it was."""
    return Rules(**folder.stored["rules"]) if folder.stored else None


def read_games(folder: ResultFolder) -> Iterator[Row]:
    """A row for each game in `folder`, in the order that they were stored."""

    def is_sound(row: Row) -> bool:
        return bool(row["opening"] >= 0 and row["south_score"] == score_of(row["south_margin"]))

    return read_rows(folder.path / GAMES_FILE, GAME_KEYS, is_sound)


def score_of(margin: int) -> float:
    """The points for a game that ended with this `margin`."""
    return 0.5 if margin == 0 else float(margin > 0)


def read_grades(folder: ResultFolder) -> dict[str, Row]:
    """Each agent's latest grade on the positions that the folder's settings name."""
    rows = folder.rows(GRADES_FILE, GRADE_KEYS)
    return {row["agent"]: row for row in rows if _is_current(row, folder.header)}


def _is_current(grade: Row, header: Row) -> bool:
    if (grading := header["grading"]) is None:
        return "suite" not in grade and grade["limit"] == header["positions"]
    if "suite" in grade:
        return (grade["suite"], grade["positions"]) == (grading["suite"], grading["positions"])
    # Version 1 did not name its suite, which only these counts can tell.
    return all(grade[count] == grading[count] for count in ("positions", "critical"))


def blunder_rate(grade: Row | None) -> Estimate | None:
    """The blunder rate in a stored `grade`."""
    if grade is None or grade["blunder_rate"] is None:
        return None
    where = f"the grade of {grade['agent']!r} in {GRADES_FILE}"
    return Estimate(**checked_row(grade["blunder_rate"], Estimate._fields, where))


def pairing_of(row: Row) -> Pairing:
    """The two agents of a game, in order of name."""
    return min(row["south"], row["north"]), max(row["south"], row["north"])


def _place(row: Row) -> tuple[Pairing, int]:
    """A game's pairing and its number there. The first agent is South in the even ones."""
    return pairing_of(row), 2 * row["opening"] + (row["north"] < row["south"])


class Ledger:
    """The games of `folder` within its settings, in a few bytes each however long the journal.

    Attributes:
        points: For each pairing, in order of name, the first agent's half-points in each game,
            shape (games,); -1 if it is yet to be played.
        starts: The position of each opening that has been played.
    """

    def __init__(self, folder: ResultFolder) -> None:
        self._games, self._journal = folder.header["games"], folder.path / GAMES_FILE
        self.points: dict[Pairing, NDArray[np.int8]] = defaultdict(
            lambda: np.full(self._games, -1, np.int8)
        )
        self.starts: dict[int, str] = {}
        self._checksums: dict[Pairing, NDArray[np.uint32]] = defaultdict(
            lambda: np.zeros(self._games, np.uint32)
        )
        self._seconds: dict[str, float] = defaultdict(float)
        self._moves: dict[str, int] = defaultdict(int)
        for row in read_games(folder):
            self.add(row)

    def lacks(self, row: Row) -> bool:
        """Whether the game in `row` is yet to be counted."""
        pairing, game = _place(row)
        return bool(self.points[pairing][game] < 0)

    def add(self, row: Row) -> None:
        """Count the game in `row`."""
        (pairing, game), south_points = _place(row), 2 * row["south_score"]
        if game < self._games:
            self.check_start(row["opening"], row["start"])
            self.points[pairing][game] = 2 - south_points if game % 2 else south_points
            self._checksums[pairing][game] = zlib.crc32((row["start"] + row["moves"]).encode())
            for side, is_case in (("south", str.islower), ("north", str.isupper)):
                self._seconds[row[side]] += row[f"{side}_seconds"]
                self._moves[row[side]] += sum(map(is_case, row["moves"]))

    def check_start(self, opening: int, start: str) -> None:
        """Refuse a `start` for this `opening` that is not the one that has been played."""
        if self.starts.setdefault(opening, start) != start:
            raise ValueError(
                f"opening {opening} is {self.starts[opening]} in {self._journal}, not {start}; "
                "games from other openings need a new folder"
            )

    def missing(self, names: Iterable[str]) -> int:
        """How many games between these agents are yet to be played."""
        pairings = itertools.combinations(sorted(names), 2)
        return sum(int((self.points[pairing] < 0).sum()) for pairing in pairings)

    def scores(self, pairing: Pairing) -> NDArray[Any] | None:
        """The first agent's mean score on each opening, shape (games / 2,); None if unfinished."""
        points = self.points[pairing]
        return points.reshape(-1, 2).mean(axis=1) / 2 if points.min() >= 0 else None

    def units(self, pairings: list[Pairing]) -> NDArray[np.int64]:
        """The `evidence_units` of these finished `pairings` together, shape (games / 2,)."""
        openings = range(self._games // 2)
        games = (
            tuple(self._checksums[p][2 * k : 2 * k + 2].tobytes() for p in pairings)
            for k in openings
        )
        return evidence_units(map(self.starts.get, openings), games)

    def distinct_games(self, pairing: Pairing) -> int:
        """How many games of a finished `pairing` differ in their opening or their moves."""
        return np.unique(self._checksums[pairing]).size

    def ms_per_move(self, name: str) -> float | None:
        """The thinking time of the agent `name`; None if it has not moved."""
        return 1000 * self._seconds[name] / self._moves[name] if self._moves[name] else None
