"""A tournament's results: gathered from its journals, rated and tabulated."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_agents.evaluation.report_card import shown
from kalah_agents.evaluation.statistics import Estimate, paired_score
from kalah_agents.jobs.journal import Row, read_header, read_rows
from kalah_agents.reporting.tables import Table, Tabular
from kalah_agents.tournament.ratings import fit_ratings
from kalah_env import Rules
from kalah_env.files import PathLike

TOURNAMENT_VERSION = 1
HEADER_FILE, GAMES_FILE, GRADES_FILE = "tournament.json", "games.jsonl", "grades.jsonl"
HEADER_KEYS = ("rules", "seed", "openings", "games", "positions", "anchor", "entrants", "failures")

Pairing = tuple[str, str]


class Standing(NamedTuple):
    name: str
    rating: Estimate | None
    score: float | None
    games: int
    blunder_rate: Estimate | None
    ms_per_move: float | None


class Ledger:
    """One byte per game, however long the journal: the first agent's half-points, or -1."""

    def __init__(self, games: int) -> None:
        self._games = games
        self.results: dict[Pairing, NDArray[np.int8]] = defaultdict(
            lambda: np.full(games, -1, np.int8)
        )
        self.seconds: dict[str, float] = defaultdict(float)
        self.moves: dict[str, int] = defaultdict(int)

    def add(self, row: Row) -> None:
        first, second = sorted((row["south"], row["north"]))
        first_is_north = row["north"] == first
        game = 2 * row["opening"] + first_is_north
        if game < self._games:
            south_points = 2 * row["south_score"]
            self.results[first, second][game] = 2 - south_points if first_is_north else south_points
            for side, is_case in (("south", str.islower), ("north", str.isupper)):
                self.seconds[row[side]] += row[f"{side}_seconds"]
                self.moves[row[side]] += sum(map(is_case, row["moves"]))

    def finished(self) -> dict[Pairing, NDArray[Any]]:
        """The first agent's mean score on each opening, for the pairings that are complete."""
        return {
            pairing: points.reshape(-1, 2).mean(axis=1) / 2
            for pairing, points in self.results.items()
            if points.min() >= 0
        }


@dataclass(frozen=True, eq=False, repr=False)
class Standings(Tabular):
    """`entries` is best first. `cross_table[a, b]` is a's score against b."""

    rules: Rules
    games: int
    seed: int
    anchor: str
    entries: tuple[Standing, ...]
    cross_table: dict[Pairing, Estimate]
    failures: tuple[str, ...]

    def rows(self) -> list[Row]:
        return [
            {
                "name": entry.name,
                **_spread("rating", entry.rating),
                "score": entry.score,
                "games": entry.games,
                **_spread("blunder_rate", entry.blunder_rate),
                "ms_per_move": entry.ms_per_move,
            }
            for entry in self.entries
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": TOURNAMENT_VERSION,
            "rules": asdict(self.rules),
            "games": self.games,
            "seed": self.seed,
            "anchor": self.anchor,
            "standings": self.rows(),
            "cross_table": [
                {"agent": agent, "opponent": opponent, **_spread("score", score)}
                for (agent, opponent), score in sorted(self.cross_table.items())
            ],
            "failures": list(self.failures),
        }

    def sections(self) -> list[Table | str]:
        ranked = [(f"{rank}. {entry.name}", entry) for rank, entry in enumerate(self.entries, 1)]
        leaders = [
            (
                label,
                shown(entry.rating, "+.0f"),
                "-" if entry.score is None else f"{entry.score:.3f}",
                shown(entry.blunder_rate, ".1%"),
                "-" if entry.ms_per_move is None else f"{entry.ms_per_move:.3f}",
            )
            for label, entry in ranked
        ]
        cross = [
            [label, *(self._cell(entry.name, other.name) for other in self.entries)]
            for label, entry in ranked
        ]
        title = f"{self.rules}, {self.games:,} games a pairing, {self.anchor} rated 0"
        header = ("agent", "Elo [95% interval]", "score", "blunders", "ms a move")
        ranks = [str(rank) for rank in range(1, len(ranked) + 1)]
        return [
            Table(title, header, leaders),
            Table("Each row's score against each column", ["agent", *ranks], cross),
            *(f"Unfinished: {failure}" for failure in self.failures),
        ]

    def _cell(self, agent: str, opponent: str) -> str:
        score = self.cross_table.get((agent, opponent))
        return "-" if score is None else f"{score.value:.2f}"


def load_tournament(folder: PathLike) -> Standings:
    """The standings from what a tournament's folder holds so far."""
    header = read_header(Path(folder) / HEADER_FILE, TOURNAMENT_VERSION, HEADER_KEYS)
    ledger = Ledger(header["games"])
    for row in read_rows(Path(folder) / GAMES_FILE):
        ledger.add(row)
    return standings_of(Path(folder), header, ledger)


def read_grades(folder: Path, positions: int | None) -> dict[str, Estimate | None]:
    return {
        row["agent"]: row["blunder_rate"] and Estimate(**row["blunder_rate"])
        for row in read_rows(folder / GRADES_FILE)
        if row["limit"] == positions
    }


def standings_of(folder: Path, header: Row, ledger: Ledger) -> Standings:
    names, finished = sorted(header["entrants"]), ledger.finished()
    numbered = {(names.index(a), names.index(b)): scores for (a, b), scores in finished.items()}
    ratings = fit_ratings(len(names), numbered, names.index(header["anchor"]), header["seed"])
    cross = {pairing: paired_score(scores) for pairing, scores in finished.items()}
    cross |= {(b, a): paired_score(1 - scores) for (a, b), scores in finished.items()}
    blunders = read_grades(folder, header["positions"])
    entries = []
    for name, rating in zip(names, ratings, strict=True):
        scores = [score.value for (agent, _), score in sorted(cross.items()) if agent == name]
        mean = sum(scores) / len(scores) if scores else None
        pace = 1000 * ledger.seconds[name] / ledger.moves[name] if ledger.moves[name] else None
        games = len(scores) * header["games"]
        entries.append(Standing(name, rating, mean, games, blunders.get(name), pace))
    entries.sort(key=lambda entry: -entry.rating.value if entry.rating else np.inf)
    about = Rules(**header["rules"]), header["games"], header["seed"], header["anchor"]
    return Standings(*about, tuple(entries), cross, tuple(header["failures"]))


def _spread(name: str, estimate: Estimate | None) -> Row:
    keys = name, f"{name}_low", f"{name}_high"
    return dict(zip(keys, estimate or (None, None, None), strict=True))
