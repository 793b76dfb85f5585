"""Running a round robin."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack

from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.jobs.process import stopping_at_ctrl_c
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.spec import AgentLike, is_built_in
from kalah_agents.matches import Openings
from kalah_agents.suites.suite import Suite
from kalah_agents.tournament import ledger as stored
from kalah_agents.tournament.entrants import Gate
from kalah_agents.tournament.field import Field
from kalah_agents.tournament.identity import has_changed
from kalah_agents.tournament.ledger import GAMES_FILE, GRADES_FILE, Ledger
from kalah_agents.tournament.referee import Fault, Games, Grading, blame, derived_seed, perform
from kalah_agents.tournament.settings import Material, settle_material, settle_numbers
from kalah_agents.tournament.standings import Standings, standings_of
from kalah_env import Rules
from kalah_env.files import PathLike
from kalah_env.progress import progress_bar
from kalah_env.rules import rules_or_default

_PAIRS_PER_TASK = 10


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
    with ExitStack() as stack:
        stack.enter_context(stopping_at_ctrl_c())
        folder = stored.open_folder(
            stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out
        )
        settle_numbers(folder, games, seed, positions, move_seconds)
        folder.settle({"forbid_built_ins": forbid_built_ins}, {"forbid_built_ins": False})
        if rules is None and folder.stored:
            rules = Rules(**folder.stored["rules"])
        timed = folder.header["move_seconds"] is not None
        travels = not Workers(workers, ray, isolate=timed).in_this_process
        restricts = folder.header["forbid_built_ins"]
        gate = Gate(rules, allow_pickle, travels, ray is not None, timed, restricts)
        checker = stack.enter_context(Workers(1, isolate=travels))
        field = Field(folder, gate, lambda e: not unchanged and has_changed(folder, e, checker))
        for entrant in gate.enter(agents):
            field.add(entrant, may_rename=not isinstance(agents, Mapping))
        field.settle_anchor(anchor)
        material = settle_material(folder, rules or _rules_of(field), openings, suite)
        field.recall()
        _check_all_can_be_redone(folder, field.absent())
        has_users = any(entrant.payload is not None for entrant in field.present.values())
        if has_users and folder.stored and Ledger(folder).missing(field.present):
            field.confirm_unedited()
        pool = stack.enter_context(Workers(workers, ray, isolate=travels and has_users))
        stack.enter_context(folder.writing(lambda: _set_aside_outdated(folder, field)))
        material.keep_in(folder)
        job = _Job(folder, field, material)
        job.run(pool, progress)
        standings = standings_of(folder, job.ledger)
        if out is not None:
            from kalah_agents.tournament.report import write_tournament_report

            write_tournament_report(standings, folder.path)
        return standings


def _rules_of(field: Field) -> Rules:
    trained = {name: entrant.rules for name, entrant in field.present.items() if entrant.rules}
    rules = rules_or_default(next(iter(trained.values()), None))
    for name, own in trained.items():
        if own != rules:
            raise ValueError(f"agent {name!r} plays {own}, not {rules}")
    return rules


def _check_all_can_be_redone(folder: ResultFolder, absent: list[str]) -> None:
    """Refuse a new setting that would cost the results of agents that cannot play now."""
    before, now = folder.stored, folder.header
    if not absent:
        return
    earlier, graded = (
        {row["agent"] for row in folder.rows(GRADES_FILE, stored.GRADE_KEYS)},
        stored.read_grades(folder),
    )
    regrades = (now["grading"] or {}).get("positions") and now["grading"] != before.get("grading")
    for setting, is_new in {
        "games": now["games"] > before["games"],
        "move_seconds": now["move_seconds"] != before.get("move_seconds"),
        "suite or positions": regrades and any(n in earlier and n not in graded for n in absent),
    }.items():
        if is_new:
            raise ValueError(
                f"changing {setting} in {folder.path} needs all of its agents; name "
                f"{', '.join(absent)} again, or choose a new folder"
            )


def _set_aside_outdated(folder: ResultFolder, field: Field) -> None:
    names = set(field.replaced)
    if folder.header["move_seconds"] != folder.stored.get("move_seconds"):
        names |= {name for name, spec in folder.header["specs"].items() if not is_built_in(spec)}
    if names:
        folder.set_aside(
            GAMES_FILE, lambda r: bool(names & {r["south"], r["north"]}), stored.GAME_KEYS
        )
    regraded = names | field.edited
    folder.set_aside(GRADES_FILE, lambda row: row["agent"] in regraded, stored.GRADE_KEYS)


class _Job:
    def __init__(self, folder: ResultFolder, field: Field, material: Material) -> None:
        self.folder, self.header, self.material = folder, folder.header, material
        self.entrants = [field.present[name] for name in sorted(field.present)]
        settings = {key: self.header[key] for key in ("seed", "move_seconds")}
        self.origin = {k: v for k, v in settings.items() if v is not None} | self.header["rules"]
        self.ledger = Ledger(folder)
        for opening in list(self.ledger.starts):
            self.ledger.check_start(opening, str(material.starts[opening]))

    def run(self, pool: Workers, progress: bool) -> None:
        missing = self.ledger.missing(entrant.name for entrant in self.entrants)
        tasks = (
            task
            for task in itertools.chain(self._gradings(), self._blocks())
            if not any(entrant.name in self.header["faults"] for entrant in task.entrants)
        )
        with progress_bar("Tournament", missing, progress, unit=" games") as bar:
            for _, outcome in pool.run(perform, tasks, if_lost=blame):
                if isinstance(outcome, Fault):
                    self.header["faults"].setdefault(*outcome.args)
                    self.folder.save()
                elif "agent" in outcome[0]:
                    about = {
                        "limit": self.header["positions"],
                        "suite": self.header["grading"]["suite"],
                    }
                    self.folder.append(GRADES_FILE, [outcome[0] | about | self.origin])
                else:
                    bar.update(self._record(outcome))

    def _record(self, rows: list[Row]) -> int:
        known = self.ledger.points[rows[0]["south"], rows[0]["north"]][2 * rows[0]["opening"] :]
        new = [row | self.origin for row, points in zip(rows, known, strict=False) if points < 0]
        for row in self.folder.append(GAMES_FILE, new):
            self.ledger.add(row)
        return len(new)

    def _gradings(self) -> Iterator[Games | Grading]:
        graded, solved = stored.read_grades(self.folder), self.material.solved
        for entrant in self.entrants:
            if solved is not None and "suite" not in graded.get(entrant.name, ()):
                seed = derived_seed(self.header["seed"], entrant.name)
                yield Grading((entrant,), solved, seed, self.header["move_seconds"])

    def _blocks(self) -> Iterator[Games | Grading]:
        starts, limit = self.material.starts, self.header["move_seconds"]
        for pairing in itertools.combinations(self.entrants, 2):
            names = pairing[0].name, pairing[1].name
            for first in range(0, len(starts), _PAIRS_PER_TASK):
                stop = first + _PAIRS_PER_TASK
                if self.ledger.points[names][2 * first : 2 * stop].min() < 0:
                    seed = derived_seed(self.header["seed"], *names, first)
                    yield Games(pairing, first, starts[first:stop], seed, limit)
