"""Running a round robin."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict

import numpy as np

from kalah_agents.jobs.folder import ResultFolder, write_json
from kalah_agents.jobs.origin import digest
from kalah_agents.jobs.process import stopping_at_ctrl_c
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.spec import AgentLike, is_built_in
from kalah_agents.matches import Openings, draw_openings, pair_count
from kalah_agents.measure.grades import Answers
from kalah_agents.suites.sampling import MAX_POSITIONS
from kalah_agents.suites.suite import Suite, suite_for
from kalah_agents.tournament import ledger, referee
from kalah_agents.tournament.field import Field, Gate
from kalah_agents.tournament.ledger import GAMES_FILE, GRADE_KEYS, GRADES_FILE, Ledger
from kalah_agents.tournament.referee import PAIRS_PER_BLOCK, Fault, Games, Grading, derived_seed
from kalah_agents.tournament.standings import Standings, standings_of
from kalah_env import Board, Rules
from kalah_env.checks import optional_number, optional_seed, positive_number
from kalah_env.files import PathLike, read_json
from kalah_env.progress import progress_bar
from kalah_env.rules import rules_or_default

_DEFAULTS = {"games": 200, "seed": 0, "forbid_built_ins": False}
_OPENINGS_FILE = "openings.json"


def run_tournament(
    agents: Iterable[AgentLike] | Mapping[str, AgentLike],
    out: PathLike | None = None,
    games: int | None = None,
    seed: int | None = None,
    *,
    rules: Rules | None = None,
    openings: Openings | None = None,
    anchor: str | None = None,
    suite: Suite | PathLike | None = None,
    positions: int | None = None,
    move_seconds: float | None = None,
    forbid_built_ins: bool | None = None,
    allow_pickle: bool = False,
    unchanged: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Standings:
    """Play every two agents against each other, all on the same paired openings.

    A setting that is left out is the folder's, and only in a new folder the default.

    Args:
        agents: Anything that `make_agent` takes, in a list or in a mapping from names. They join
            the agents that the folder has.
        out: A folder for the results as they finish. Only what it lacks is played.
        games: In each pairing; an even number, by default 200.
        seed: Of the openings and the agents' random choices; by default 0.
        rules: By default those that an agent was trained for, or else Kalah(6,4).
        openings: A number of random sowings (by default 4), "drawn", or your own boards.
        anchor: The agent rated 0: by default a ladder rung, and `minimax:depth=4` joins if there
            is none.
        suite: Solved positions to grade on, in place of those that ship.
        positions: Grade each agent on only this many; 0 skips grading.
        move_seconds: An agent that takes longer over a move is out, unless it is a built-in one.
        forbid_built_ins: A user's agent is out if it uses the solver, exact labels, shipped
            weights, minimax or MCTS, as far as `kalah_env.counting` can tell.
        allow_pickle: As for `make_agent`; it also lets the folder's earlier bots be imported.
        unchanged: Take your word that no edit since the folder's games changes how a bot plays.
        workers: Local processes, by default one a core.
        ray: The address of a Ray cluster to use instead.
        progress: Whether a long tournament shows a bar.

    >>> standings = run_tournament(["random", "minimax:depth=2"], games=20, positions=0, workers=1)
    >>> [entry.name for entry in standings.entries]
    ['minimax:depth=2', 'random']
    """
    limit = None if move_seconds is None else positive_number("move_seconds", move_seconds)
    if limit and limit > 86_400:
        raise ValueError(f"move_seconds must be at most 86,400, not {move_seconds}")
    given = {
        "games": None if games is None else 2 * pair_count(games),
        "seed": optional_seed(seed),
        "positions": optional_number("positions", positions, 0, MAX_POSITIONS),
        "move_seconds": limit,
        "forbid_built_ins": forbid_built_ins,
    }
    with stopping_at_ctrl_c(), tempfile.TemporaryDirectory() as scratch:
        folder = ledger.open_folder(scratch if out is None else out)
        settled = folder.settle(given, _DEFAULTS, free=("games", "positions", "move_seconds"))
        rules, timed = rules or ledger.rules_in(folder), settled["move_seconds"] is not None
        travels = not Workers(workers, ray, isolate=timed).in_this_process
        gate = Gate(rules, allow_pickle, travels, bool(ray), timed, settled["forbid_built_ins"])
        with Workers(workers, isolate=travels) as checker:
            field = Field(folder, gate, None if unchanged else checker, progress)
            for entrant in gate.enter(agents):
                field.add(entrant, may_rename=not isinstance(agents, Mapping))
            field.settle_anchor(anchor)
            job = _Job(folder, field, openings, suite)
            field.recall()
        job.check_all_can_be_redone()
        has_users = any(entrant.payload is not None for entrant in field.present.values())
        pool = Workers(workers, ray, isolate=travels and has_users)
        with pool, folder.writing(job.prepare):
            standings = standings_of(folder, job.run(pool, progress))
            if out is not None:
                from kalah_agents.tournament.report import write_tournament_report

                write_tournament_report(standings, folder.path)
        return standings


class _Job:
    """Settles what is played and graded on, and then does what the folder lacks."""

    def __init__(
        self,
        folder: ResultFolder,
        field: Field,
        openings: Openings | None,
        suite: Suite | PathLike | None,
    ) -> None:
        self.folder, self.header, self.field = folder, folder.header, field
        self.rules = rules_or_default(field.rules)
        folder.settle({"rules": asdict(self.rules)}, {})
        self._settle_openings(openings)
        self._settle_suite(suite)

    def _settle_openings(self, openings: Openings | None) -> None:
        """The header has a number of sowings or "drawn" as text, or a checksum of own boards."""
        header, path = self.header, self.folder.path / _OPENINGS_FILE
        self.boards: list[Board] | None = None
        label: str | int | None = None
        if isinstance(openings, int | str):
            label = str(openings).strip().lower()
        elif openings is not None:
            self.boards = list(openings)
            label = derived_seed(0, *self.boards)
        label = self.folder.settle({"openings": label}, {"openings": "4"})["openings"]
        if self.boards is None and isinstance(label, int):
            if not path.exists():
                raise ValueError(
                    f"{path.parent} was played from your own openings; give them again"
                )
            self.boards = [Board.parse(t, self.rules) for t in read_json(path)]
        source = str(label) if self.boards is None else self.boards
        self.starts = draw_openings(source, header["games"] // 2, self.rules, header["seed"])

    def _settle_suite(self, suite: Suite | PathLike | None) -> None:
        header, folder = self.header, self.folder
        if suite is None and (file := (header.get("grading") or {}).get("file")):
            suite = folder.path / file
        self.suite, self.solved, header["grading"] = suite_for(self.rules, suite), None, None
        if self.suite is None:
            if header["positions"] != 0 and any(folder.rows(GRADES_FILE)):
                raise ValueError(f"{folder.path} was graded on a suite of your own; give it again")
            return
        test, critical = self.suite.test, 0
        checksum = digest(test.positions.packed.tobytes(), test.margins.astype(np.int64).tobytes())
        if header["positions"] != 0:
            self.solved = solved = test[: header["positions"]]
            critical = int(Answers(solved, solved.margins.argmax(axis=1)).critical.sum())
        header["grading"] = {
            "suite": checksum,
            "file": None if suite is None else f"suite-{checksum}.json",
            "positions": len(self.solved or ()),
            "critical": critical,
        }

    def check_all_can_be_redone(self) -> None:
        """Refuse a new setting that would cost the results of agents that cannot play now."""
        folder, before, now = self.folder, self.folder.stored, self.header
        if not (absent := self.field.absent()):
            return
        lost = {row["agent"] for row in folder.rows(GRADES_FILE, GRADE_KEYS)} & {*absent}
        regrades = self.solved and now["grading"] != before.get("grading")
        for setting, is_new in {
            "games": now["games"] > before["games"],
            "move_seconds": now["move_seconds"] != before.get("move_seconds"),
            "suite or positions": regrades and lost - ledger.read_grades(folder).keys(),
        }.items():
            if is_new:
                raise ValueError(
                    f"changing {setting} in {folder.path} needs all of its agents; name "
                    f"{', '.join(absent)} again, or choose a new folder"
                )

    def prepare(self) -> None:
        """Set aside the results that are outdated, and note the user's files."""
        folder, names = self.folder, set(self.field.retried)
        if self.header["move_seconds"] != folder.stored.get("move_seconds"):
            names |= {name for name, spec in self.header["specs"].items() if not is_built_in(spec)}
        if names:
            keys = ledger.GAME_KEYS
            folder.set_aside(
                GAMES_FILE, lambda row: bool(names & {row["south"], row["north"]}), keys
            )
        regraded = names | self.field.edited
        folder.set_aside(GRADES_FILE, lambda row: row["agent"] in regraded, GRADE_KEYS)
        self.field.note_files({})

    def run(self, pool: Workers, progress: bool) -> Ledger:
        """Grade and play what is missing."""
        folder, header, grading = self.folder, self.header, self.header["grading"] or {}
        # What is the user's own is copied, so that a rerun need not name it.
        if self.boards and not (path := folder.path / _OPENINGS_FILE).exists():
            write_json(path, list(map(str, self.boards)))
        if self.suite and grading["file"] and not (path := folder.path / grading["file"]).exists():
            self.suite.save(path)
        played = Ledger(folder)
        for opening in list(played.starts):
            played.check_start(opening, str(self.starts[opening]))
        settings = {key: header[key] for key in ("seed", "move_seconds") if header[key] is not None}
        settings |= header["rules"]
        tasks = (
            task
            for task in self._tasks(played)
            if not any(entrant.name in header["faults"] for entrant in task.entrants)
        )
        missing = played.missing(self.field.present)
        with progress_bar("Tournament", missing, progress, unit=" games") as bar:
            for _, outcome in pool.run(referee.perform, tasks, if_lost=Fault.of):
                if isinstance(outcome, Fault):
                    header["faults"].setdefault(*outcome.args)
                    folder.save()
                    continue
                if outcome.files:
                    self.field.note_files(outcome.files)
                    folder.save()
                if outcome.journal == GRADES_FILE:
                    about = {"limit": header["positions"], "suite": grading["suite"]}
                    folder.append(GRADES_FILE, [row | about | settings for row in outcome.rows])
                else:
                    new = [row | settings for row in outcome.rows if played.lacks(row)]
                    for row in folder.append(GAMES_FILE, new):
                        played.add(row)
                    bar.update(len(new))
        return played

    def _tasks(self, played: Ledger) -> Iterator[Games | Grading]:
        entrants = [entrant for _, entrant in sorted(self.field.present.items())]
        seed, limit = self.header["seed"], self.header["move_seconds"]
        graded = ledger.read_grades(self.folder)
        for entrant in entrants:
            if self.solved and "suite" not in graded.get(entrant.name, ()):
                yield Grading((entrant,), self.solved, derived_seed(seed, entrant.name), limit)
        for pairing in itertools.combinations(entrants, 2):
            names = pairing[0].name, pairing[1].name
            for first in range(0, len(self.starts), PAIRS_PER_BLOCK):
                stop = first + PAIRS_PER_BLOCK
                if played.points[names][2 * first : 2 * stop].min() < 0:
                    starts = self.starts[first:stop]
                    yield Games(pairing, first, starts, derived_seed(seed, *names, first), limit)
