"""Running a round robin."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kalah_agents.agent import AgentError
from kalah_agents.evaluation.games import Openings, draw_openings, pair_count, play_pairs
from kalah_agents.evaluation.grading import examine
from kalah_agents.evaluation.sampling import MAX_POSITIONS
from kalah_agents.evaluation.suite import SolvedPositions, Suite, suite_for
from kalah_agents.jobs.journal import Row, append_rows, claimed, read_header, read_rows, write_json
from kalah_agents.jobs.workers import Workers
from kalah_agents.players.spec import AgentLike
from kalah_agents.reporting.progress import progress_bar
from kalah_agents.tournament import standings as stored
from kalah_agents.tournament.entrants import Entrant, enter
from kalah_agents.tournament.standings import Ledger, Standings
from kalah_env import Positions, Rules
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.files import PathLike
from kalah_env.rules import rules_or_default

DEFAULT_ANCHOR = "minimax:depth=4"
_PAIRS_PER_TASK = 10


class _Games(NamedTuple):
    """A block of one pairing's openings. Its seed depends on nothing but its names and place."""

    entrants: tuple[Entrant, Entrant]
    first_opening: int
    openings: Positions
    seed: int

    def run(self) -> list[Row]:
        first, second = (
            e.build(_derived(self.seed, e.name), self.openings[0]) for e in self.entrants
        )
        played = play_pairs((first, second), self.openings)
        rows = []
        for game, moves in enumerate(played.moves):
            south, north = game % 2, 1 - game % 2
            margin = int(played.margins[game]) * (north - south)
            paces = [s / max(n, 1) for s, n in zip(played.seconds, played.decisions, strict=True)]
            rows.append(
                {
                    "south": self.entrants[south].name,
                    "north": self.entrants[north].name,
                    "opening": self.first_opening + game // 2,
                    "start": str(self.openings[game // 2]),
                    "moves": moves,
                    "south_margin": margin,
                    "south_score": (int(np.sign(margin)) + 1) / 2,
                    "south_seconds": round(paces[south] * sum(map(str.islower, moves)), 7),
                    "north_seconds": round(paces[north] * sum(map(str.isupper, moves)), 7),
                }
            )
        return rows


class _Grading(NamedTuple):
    entrants: tuple[Entrant]
    solved: SolvedPositions
    limit: int | None
    seed: int

    def run(self) -> list[Row]:
        (entrant,) = self.entrants
        grade = examine(entrant.build(self.seed, self.solved.positions[0]), self.solved).grade()
        return [{"agent": entrant.name, "limit": self.limit, **grade.to_dict()}]


def _perform(task: _Games | _Grading) -> tuple[tuple[str, ...], list[Row] | str]:
    """The entrants' names, and the task's rows or the way an agent failed."""
    names = tuple(entrant.name for entrant in task.entrants)
    try:
        return names, task.run()
    except AgentError as error:
        return names, str(error)


def run_tournament(
    agents: Iterable[AgentLike] | Mapping[str, AgentLike],
    out: PathLike | None = None,
    games: int = 200,
    seed: int = 0,
    *,
    rules: Rules | None = None,
    openings: Openings = 4,
    anchor: str | None = None,
    suite: Suite | PathLike | None = None,
    positions: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Standings:
    """Play `games` between every two agents, all on the same paired openings.

    Results go to the folder `out` as they finish, and only what it lacks is played. `anchor` names
    the agent rated 0: by default a ladder rung, and `minimax:depth=4` joins if there is none.
    `positions` limits the positions each agent is graded on; 0 skips grading.
    """
    pairs, seed = pair_count(games), whole_number("seed", seed, 0, MAX_SEED)
    if positions is not None:
        whole_number("positions", positions, 0, MAX_POSITIONS)
    entrants, anchor = _with_anchor(enter(agents), anchor)
    rules = rules_or_default(rules or next((e.rules for e in entrants if e.rules), None))
    for entrant in entrants:
        if entrant.rules not in (None, rules):
            raise ValueError(f"agent {entrant.name!r} plays {entrant.rules}, not {rules}")
    openings = openings if isinstance(openings, int | str) else list(openings)
    starts = draw_openings(openings, pairs, rules, seed)
    solved = suite_for(rules, suite) if positions != 0 else None
    header = {
        "format_version": stored.TOURNAMENT_VERSION,
        "package_version": metadata.version("kalah-env"),
        "rules": asdict(rules),
        "seed": seed,
        "openings": str(openings) if isinstance(openings, int | str) else _derived(0, *openings),
        "games": games,
        "positions": positions,
        "anchor": anchor,
        "entrants": {entrant.name: entrant.identity for entrant in entrants},
        "failures": [],
    }
    with ExitStack() as stack:
        pool = stack.enter_context(Workers(workers, ray))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        stack.enter_context(claimed(folder, stored.HEADER_FILE))
        job = _Job(folder, header, sorted(entrants), starts)
        job.run(pool, solved.test[:positions] if solved else None, progress)
        standings = stored.standings_of(folder, header, job.ledger)
        if out is not None:
            from kalah_agents.tournament.report import write_tournament_report

            write_tournament_report(standings, folder)
        return standings


class _Job:
    def __init__(
        self, folder: Path, header: Row, entrants: list[Entrant], starts: Positions
    ) -> None:
        self.folder, self.header, self.entrants, self.starts = folder, header, entrants, starts
        self.failed: set[tuple[str, ...]] = set()
        if (folder / stored.HEADER_FILE).exists():
            self._continue_from(
                read_header(
                    folder / stored.HEADER_FILE, stored.TOURNAMENT_VERSION, stored.HEADER_KEYS
                )
            )
        write_json(folder / stored.HEADER_FILE, header)
        self.ledger = Ledger(header["games"])
        for row in read_rows(folder / stored.GAMES_FILE, repair=True):
            self.ledger.add(row)
        list(read_rows(folder / stored.GRADES_FILE, repair=True))

    def _continue_from(self, earlier: Row) -> None:
        for key in ("rules", "seed", "openings"):
            if earlier[key] != self.header[key]:
                raise ValueError(
                    f"{self.folder} holds a tournament with {key} {earlier[key]}, "
                    f"not {self.header[key]}; choose a new folder"
                )
        for name, identity in self.header["entrants"].items():
            if earlier["entrants"].get(name, identity) != identity:
                raise ValueError(
                    f"{name!r} has changed since it played in {self.folder}; "
                    "give it a new name or choose a new folder"
                )
        self.header["entrants"] = earlier["entrants"] | self.header["entrants"]

    def run(self, pool: Workers, solved: SolvedPositions | None, progress: bool) -> None:
        pairings = list(itertools.combinations(self.entrants, 2))
        missing = sum(int((self.ledger.results[a.name, b.name] < 0).sum()) for a, b in pairings)
        tasks = itertools.chain(self._gradings(solved), self._blocks(pairings))
        with progress_bar("Tournament", missing, progress, unit=" games") as bar:
            for _, (names, outcome) in pool.run(_perform, tasks):
                if isinstance(outcome, str):
                    if names not in self.failed:
                        task = " against ".join(names) if names[1:] else f"grading {names[0]}"
                        self.header["failures"].append(f"{task}: {outcome}")
                        self.failed.add(names)
                elif len(names) == 1:
                    append_rows(self.folder / stored.GRADES_FILE, outcome)
                else:
                    bar.update(self._record(names, outcome))
        self.header["failures"].sort()
        write_json(self.folder / stored.HEADER_FILE, self.header)

    def _record(self, names: tuple[str, ...], rows: list[Row]) -> int:
        known = self.ledger.results[names[0], names[1]][2 * rows[0]["opening"] :]
        about = {key: self.header[key] for key in ("format_version", "package_version", "seed")}
        about |= self.header["rules"]
        new = [row | about for row, points in zip(rows, known, strict=False) if points < 0]
        append_rows(self.folder / stored.GAMES_FILE, new)
        for row in new:
            self.ledger.add(row)
        return len(new)

    def _gradings(self, solved: SolvedPositions | None) -> Iterator[_Games | _Grading]:
        limit, seed = self.header["positions"], self.header["seed"]
        graded = stored.read_grades(self.folder, limit)
        for entrant in self.entrants:
            if solved is not None and entrant.name not in graded:
                yield _Grading((entrant,), solved, limit, _derived(seed, entrant.name))

    def _blocks(self, pairings: list[tuple[Entrant, Entrant]]) -> Iterator[_Games | _Grading]:
        for pairing in pairings:
            names = pairing[0].name, pairing[1].name
            for first in range(0, len(self.starts), _PAIRS_PER_TASK):
                stop = first + _PAIRS_PER_TASK
                is_open = self.ledger.results[names][2 * first : 2 * stop].min() < 0
                if is_open and names not in self.failed:
                    seed = _derived(self.header["seed"], *names, first)
                    yield _Games(pairing, first, self.starts[first:stop], seed)


def _with_anchor(entrants: list[Entrant], anchor: str | None) -> tuple[list[Entrant], str]:
    if not entrants:
        raise ValueError("a tournament needs agents")
    names = [entrant.name for entrant in entrants]
    if anchor is None:
        rungs = {e.identity: e.name for e in entrants if e.identity.startswith("minimax")}
        anchor = rungs.get(DEFAULT_ANCHOR) or min(rungs.values(), default=DEFAULT_ANCHOR)
    if anchor not in names:
        (rung,) = enter([anchor])
        anchor, entrants = rung.name, entrants + [rung] * (rung.name not in names)
    if len(entrants) < 2:
        raise ValueError("a tournament needs at least two agents")
    return entrants, anchor


def _derived(seed: int, *parts: object) -> int:
    text = repr([seed, *map(str, parts)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6])
