"""A tournament's results: rated and tabulated."""

import itertools
import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.reporting.tables import HeatMap, Table, Tabular
from kalah_agents.statistics import Estimate, columns, paired_score, shown
from kalah_agents.tournament import ledger as stored
from kalah_agents.tournament.ledger import Ledger, Pairing
from kalah_agents.tournament.ratings import fit_ratings, sure_cycles, with_open_ends
from kalah_env import Rules
from kalah_env.files import PathLike

_COLUMNS_AT_ONCE = 13  # Of the cross table: what A4 has room for.
_MOST_NAMED = 5
_TIED = 1e-3  # Elo. Ratings that are closer differ by the fit's rounding alone.
_STANDINGS_VERSION = 2


class Standing(NamedTuple):
    """One agent's results. A figure is None where nothing was measured.

    Attributes:
        name: The agent's.
        rating: On the Elo scale.
        score: Its points a game, against the opponents that it has met.
        games: How many games those figures come from.
        blunder_rate: On solved positions.
        ms_per_move: Its thinking time.
    """

    name: str
    rating: Estimate | None
    score: float | None
    games: int
    blunder_rate: Estimate | None
    ms_per_move: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Standings(Tabular):
    """The results of a round robin.

    Attributes:
        rules: Of the games.
        games: In each pairing.
        seed: Of the openings and the agents' random choices.
        anchor: The name of the agent rated 0.
        entries: Best first, with the unranked at the end.
        cross_table: `cross_table[a, b]` is a's score against b.
        failures: The agents' faults, and the pairings yet to be played.
        unranked: Why, for each agent that has no rating.
        lead: The first agent's rating minus the second's.
        distinct_games: For each key of `cross_table`, how many of its games differ.
        distinct_openings: How many different positions the games started from.
        settings: The folder's `openings`, `move_seconds` and `grading`.
    """

    rules: Rules
    games: int
    seed: int
    anchor: str
    entries: tuple[Standing, ...]
    cross_table: dict[Pairing, Estimate]
    failures: tuple[str, ...]
    unranked: dict[str, str]
    lead: Estimate | None
    distinct_games: dict[Pairing, int]
    distinct_openings: int
    settings: Row

    def rows(self) -> list[Row]:
        """A row for each agent, as in `standings.csv`. An open end of an interval is None."""
        return [
            {
                "name": entry.name,
                **columns("rating", entry.rating),
                "score": entry.score,
                "games": entry.games,
                **columns("blunder_rate", entry.blunder_rate),
                "ms_per_move": entry.ms_per_move,
                "distinct_games": self._distinct(entry.name),
                "rank": self._rank(entry),
                "unranked_because": self.unranked.get(entry.name),
            }
            for entry in self.entries
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "format_version": _STANDINGS_VERSION,
            "rules": asdict(self.rules),
            "games": self.games,
            "seed": self.seed,
            "anchor": self.anchor,
            **self.settings,
            "distinct_openings": self.distinct_openings,
            "standings": self.rows(),
            **columns("lead", self.lead),
            "cross_table": [
                {"agent": pairing[0], "opponent": pairing[1], **columns("score", score)}
                | {"distinct_games": self.distinct_games.get(pairing)}
                for pairing, score in sorted(self.cross_table.items())
            ],
            "cycles": list(map(list, self.cycles())),
            "failures": list(self.failures),
        }

    def ranked(self) -> dict[str, Standing]:
        """The agents that have a rating, under labels such as "1. greedy". Ties share a rank."""
        return {f"{self._rank(e)}. {e.name}": e for e in self.entries if e.rating}

    def cycles(self) -> list[tuple[str, ...]]:
        """Circles of agents in which each surely beats the next, and the last the first."""
        return sure_cycles(self.cross_table)

    def verdict(self) -> str:
        """Which agent is best and how surely, in words."""
        if self.lead is None:
            return "No agents are rated."
        first, second = (entry.name for entry in self.entries[:2])
        if tied := [entry.name for entry in self.entries[1:] if self._rank(entry) == 1]:
            said = f"{', '.join([first, *tied[:-1]])} and {tied[-1]} share first place."
        else:
            said = f"{first} ranks first. Its lead over {second} is {self.lead:+.0f} Elo."
        if set(self.failures) - set(self.unranked.values()):
            return f"Provisional, as some pairings are yet to be played: {said}"
        if self.lead.low > 0:
            return f"{said} That lead is more than chance would explain."
        return f"{said} The games do not settle which is stronger."

    def tables(self) -> list[Table]:
        """The ranking, then the cross table in as many parts as it needs."""
        if not (ranked := self.ranked()):
            return []
        leaders = [
            (
                label,
                "0 (anchor)" if entry.name == self.anchor else shown(entry.rating, "+.0f"),
                f"{entry.score:.3f}",
                f"{self._distinct(entry.name):,} of {entry.games:,}",
                shown(entry.blunder_rate, ".1%"),
                "-" if entry.ms_per_move is None else f"{entry.ms_per_move:.3f}",
            )
            for label, entry in ranked.items()
        ]
        title = f"{self.rules}, {self.games:,} games a pairing, {self.anchor} rated 0"
        header = ("agent", "Elo [95% interval]", "score", "distinct games", "blunders", "ms a move")
        tables = [Table(title, header, leaders)]
        entries = list(ranked.values())
        for part in np.array_split(range(len(ranked)), math.ceil(len(ranked) / _COLUMNS_AT_ONCE)):
            others = [entries[index] for index in part]
            rows = [
                [label, *(self._cell(entry.name, other.name) for other in others)]
                for label, entry in ranked.items()
            ]
            columns = ["agent", *(f"v {self._rank(other)}" for other in others)]
            tables.append(HeatMap("Each agent's score against each, in rank order", columns, rows))
        return tables

    def remarks(self) -> list[str]:
        """A line for each cycle, for each unranked agent, and for what is yet to be played."""
        unranked = [f"Unranked: {name}. {why}" for name, why in self.unranked.items()]
        others = [failure for failure in self.failures if failure not in self.unranked.values()]
        cycles = [f"A cycle: {' beats '.join([*each, each[0]])}." for each in self.cycles()]
        return cycles + unranked + [f"Unfinished: {failure}" for failure in others]

    def sections(self) -> list[Table | str]:
        """The tables, the verdict and the remarks."""
        return [*self.tables(), self.verdict(), *self.remarks()]

    def _cell(self, agent: str, opponent: str) -> str:
        score = self.cross_table.get((agent, opponent))
        # A half goes to the even digit, so that opposite cells sum to 1.
        return "-" if score is None else f"{round(round(100 * score.value, 9)) / 100:.2f}"

    def _rank(self, entry: Standing) -> int | None:
        own, ratings = entry.rating, [other.rating.value for other in self.entries if other.rating]
        return 1 + sum(rating > own.value + _TIED for rating in ratings) if own else None

    def _distinct(self, name: str) -> int:
        return sum(self.distinct_games.get((name, other.name), 0) for other in self.entries)


def load_tournament(folder: PathLike) -> Standings:
    """The standings from what the tournament's `folder` holds so far."""
    opened = stored.open_folder(folder)
    if not opened.stored:
        raise FileNotFoundError(f"{folder} is not a tournament: it has no {stored.HEADER_FILE}")
    return standings_of(opened, Ledger(opened))


def standings_of(folder: ResultFolder, ledger: Ledger) -> Standings:
    """The standings of the games in `ledger`. Those of agents at fault count for nobody."""
    header, faults = folder.header, folder.header["faults"]
    names = sorted(header["entrants"].keys() - faults.keys())
    pairings = {pairing: ledger.scores(pairing) for pairing in itertools.combinations(names, 2)}
    finished = {pairing: scores for pairing, scores in pairings.items() if scores is not None}
    anchor = names[0] if names and header["anchor"] in faults else header["anchor"]
    numbered = {(names.index(a), names.index(b)): scores for (a, b), scores in finished.items()}

    def rated_from(zero: str) -> dict[str, Estimate | None]:
        if not finished:
            return {}
        units = ledger.units(list(finished))
        fitted = fit_ratings(len(names), numbered, names.index(zero), header["seed"], units)
        return dict(zip(names, with_open_ends(fitted, numbered, names.index(zero)), strict=True))

    cross, distinct = {}, {}
    for (a, b), scores in finished.items():
        units = ledger.units([(a, b)])
        cross[a, b], cross[b, a] = paired_score(scores, units), paired_score(1 - scores, units)
        distinct[a, b] = distinct[b, a] = ledger.distinct_games((a, b))
    ratings, grades, entries = rated_from(anchor), stored.read_grades(folder), []
    for name in names:
        points = [cross[name, other].value for other in names if (name, other) in cross]
        score, games = sum(points) / len(points) if points else None, len(points) * header["games"]
        blunders = stored.blunder_rate(grades.get(name))
        entries.append(
            Standing(name, ratings.get(name), score, games, blunders, ledger.ms_per_move(name))
        )
    entries.sort(key=lambda entry: -entry.rating.value if entry.rating else np.inf)
    unranked = {e.name: f"No finished games link it to {anchor}." for e in entries if not e.rating}
    if anchor in unranked:
        unranked[anchor] = "It has finished no games against an agent that is still in."
    return Standings(
        rules=Rules(**header["rules"]),
        games=header["games"],
        seed=header["seed"],
        anchor=anchor,
        entries=(*entries, *(Standing(name, None, None, 0, None, None) for name in sorted(faults))),
        cross_table=cross,
        failures=(*sorted(faults.values()), *_unplayed([p for p in pairings if p not in finished])),
        unranked=unranked | dict(sorted(faults.items())),
        lead=rated_from(entries[1].name)[entries[0].name] if any(ratings.values()) else None,
        distinct_games=distinct,
        distinct_openings=len(set(ledger.starts.values())),
        settings={name: header[name] for name in ("openings", "move_seconds", "grading")},
    )


def _unplayed(pairings: list[Pairing]) -> list[str]:
    if not pairings:
        return []
    named = ", ".join(f"{first} against {second}" for first, second in pairings[:_MOST_NAMED])
    more = f" and {len(pairings) - _MOST_NAMED:,} more" if pairings[_MOST_NAMED:] else ""
    return [
        f"{named}{more}. Run the tournament again, and name any of these that are your own code "
        "or have moved (--allow-pickle imports those that the folder names)"
    ]
