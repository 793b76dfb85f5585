"""What a tournament's folder holds, read back."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_agents.jobs.folder import ResultFolder, Row, checked_row
from kalah_agents.loading.spec import is_built_in
from kalah_agents.statistics import Estimate, evidence_units
from kalah_env import Rules
from kalah_env.files import PathLike

TOURNAMENT_VERSION = 2
HEADER_FILE, GAMES_FILE, GRADES_FILE = "tournament.json", "games.jsonl", "grades.jsonl"
GRADE_KEYS = {
    "agent": str,
    "limit": int | None,
    "positions": int,
    "critical": int,
    "blunder_rate": dict | None,
}
GAME_KEYS = {"south": str, "north": str, "opening": int, "start": str, "moves": str}
GAME_KEYS |= dict.fromkeys(("south_score", "south_seconds", "north_seconds"), int | float)  # type: ignore[arg-type]
_HEADER_KEYS = {
    "rules": dict,
    "seed": int,
    "openings": str | int,
    "games": int,
    "positions": int | None,
    "anchor": str,
    "entrants": dict,
}
_VERSION_2_KEYS = {
    "specs": dict,
    "faults": dict,
    "move_seconds": float | None,
    "grading": dict | None,
}

Pairing = tuple[str, str]


def open_folder(path: PathLike) -> ResultFolder:
    """The tournament folder at `path`, which may be new, with its header in today's form."""
    folder = ResultFolder(path, HEADER_FILE, TOURNAMENT_VERSION, _HEADER_KEYS)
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
        checked_row(header, _VERSION_2_KEYS, where)
        Rules(**checked_row(header["rules"], ("pits", "seeds", "capture"), f"'rules' in {where}"))
        checked_row(header["entrants"], [header["anchor"]], f"'entrants' in {where}")
    return folder


def rules_in(folder: ResultFolder) -> Rules | None:
    """The rules that `folder` was begun with, if it was."""
    return Rules(**folder.stored["rules"]) if folder.stored else None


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
        for row in folder.rows(GAMES_FILE, GAME_KEYS):
            self.add(row)

    def add(self, row: Row) -> None:
        """Count the game in `row`."""
        first, second = sorted((row["south"], row["north"]))
        first_is_north = row["north"] == first
        game, south_points = 2 * row["opening"] + int(first_is_north), 2 * row["south_score"]
        if game < 0 or south_points not in (0, 1, 2):
            raise ValueError(f"{self._journal} has a damaged game of {first} and {second}")
        if game < self._games:
            self.check_start(row["opening"], row["start"])
            self.points[first, second][game] = 2 - south_points if first_is_north else south_points
            self._checksums[first, second][game] = zlib.crc32(
                (row["start"] + row["moves"]).encode()
            )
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
