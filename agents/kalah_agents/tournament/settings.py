"""A tournament's settings: those given, or else the folder's, or else the defaults."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from kalah_agents.jobs.folder import ResultFolder, write_json
from kalah_agents.jobs.origin import digest
from kalah_agents.matches import Openings, draw_openings, pair_count
from kalah_agents.measure.grades import Answers
from kalah_agents.suites.sampling import MAX_POSITIONS
from kalah_agents.suites.suite import MAX_SUITE_BYTES, SolvedPositions, Suite, suite_for
from kalah_agents.tournament.ledger import GRADES_FILE
from kalah_agents.tournament.referee import derived_seed
from kalah_env import Board, Positions, Rules
from kalah_env.checks import optional_number, optional_seed, positive_number
from kalah_env.files import PathLike, read_json

_DEFAULTS = {"games": 200, "seed": 0, "positions": None, "move_seconds": None}
_OPENINGS_FILE = "openings.json"


class Material(NamedTuple):
    """What the agents play from and are graded on.

    Attributes:
        starts: The opening of each pair of games.
        solved: The positions to grade on, if any.
        own_openings: The user's own boards, if any.
        own_suite: The user's own suite, if any.
    """

    starts: Positions
    solved: SolvedPositions | None
    own_openings: list[Board] | None
    own_suite: Suite | None

    def keep_in(self, folder: ResultFolder) -> None:
        """Copy what is the user's own into `folder`, so that a rerun need not name it."""
        if self.own_openings and not (path := folder.path / _OPENINGS_FILE).exists():
            write_json(path, list(map(str, self.own_openings)))
        if self.own_suite and not (path := folder.path / folder.header["grading"]["file"]).exists():
            self.own_suite.save(path)


def settle_numbers(
    folder: ResultFolder,
    games: int | None,
    seed: int | None,
    positions: int | None,
    move_seconds: float | None,
) -> None:
    """Check these settings and put them in the header of `folder`. None leaves one out."""
    given = {
        "games": None if games is None else 2 * pair_count(games),
        "seed": optional_seed(seed),
        "positions": optional_number("positions", positions, 0, MAX_POSITIONS),
        "move_seconds": None
        if move_seconds is None
        else positive_number("move_seconds", move_seconds),
    }
    if (given["move_seconds"] or 0) > 86_400:
        raise ValueError(f"move_seconds must be at most 86,400, not {move_seconds}")
    folder.settle(given, _DEFAULTS, free=("games", "positions", "move_seconds"))


def settle_material(
    folder: ResultFolder, rules: Rules, openings: Openings | None, suite: Suite | PathLike | None
) -> Material:
    """Put `rules`, `openings` and `suite` in the header of `folder`. None leaves one out."""
    header, boards, label = folder.header, None, None
    folder.settle({"rules": asdict(rules)}, {})
    if isinstance(openings, int | str):
        label = str(openings).strip().lower()
    elif openings is not None:
        boards = list(openings)
    label = folder.settle(
        {"openings": derived_seed(0, *boards) if boards else label}, {"openings": "4"}
    )["openings"]
    if boards is None and isinstance(label, int):  # The checksum of the user's own boards.
        if not (path := folder.path / _OPENINGS_FILE).exists():
            raise ValueError(f"{folder.path} was played from openings of your own; give them again")
        boards = [Board.parse(text, rules) for text in read_json(path, MAX_SUITE_BYTES)]
    starts = draw_openings(
        label if boards is None else boards, pair_count(header["games"]), rules, header["seed"]
    )

    earlier = header.get("grading") or {}
    if suite is None and earlier.get("file"):
        suite = folder.path / earlier["file"]
    chosen = suite_for(rules, suite)
    if chosen is None:
        if header["positions"] != 0 and any(folder.rows(GRADES_FILE)):
            raise ValueError(f"{folder.path} was graded on a suite of your own; give it again")
        header["grading"] = None
        return Material(starts, None, boards, None)
    test = chosen.test
    checksum = digest(test.positions.packed.tobytes(), test.margins.astype(np.int64).tobytes())
    solved = test[: header["positions"]] if header["positions"] != 0 else None
    header["grading"] = {
        "suite": checksum,
        "file": None if suite is None else f"suite-{checksum}.json",
        "positions": len(solved or ()),
        "critical": int(Answers(solved, solved.margins.argmax(axis=1)).critical.sum())
        if solved
        else 0,
    }
    return Material(starts, solved, boards, None if suite is None else chosen)
