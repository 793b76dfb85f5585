"""The field of a tournament: the agents named now, and those that its folder knows."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.jobs.origin import Files, changed_error
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.spec import is_built_in
from kalah_agents.models.weights import WEIGHTS_FILE
from kalah_agents.tournament.entrants import MAX_ENTRANTS, Entrant, Gate, file_of, module_of
from kalah_agents.tournament.ledger import Pairing, pairing_of, read_games
from kalah_agents.tournament.referee import PAIRS_PER_BLOCK, Replay, derived_seed
from kalah_env import Rules

DEFAULT_ANCHOR = "minimax:depth=4"
_SAMPLE_GAMES = 20


class Field:
    """Puts the agents in the header of `folder`, and makes the earlier ones again through `gate`.

    `checker` replays their stored games. Without one, they are taken to be unchanged.

    Attributes:
        present: The sound agents that can play now, by name.
        retried: Agents that had failed and get a new try, whose results are outdated.
        edited: Agents that may be edited but make their stored moves, whose grades are outdated.
    """

    def __init__(
        self, folder: ResultFolder, gate: Gate, checker: Workers | None, progress: bool
    ) -> None:
        self._folder, self._header, self._gate = folder, folder.header, gate
        self._checker, self._progress = checker, progress
        for part in ("entrants", "specs", "faults", "files"):
            self._header.setdefault(part, {})
        self._named: set[str] = set()
        self.present: dict[str, Entrant] = {}
        self.retried: set[str] = set()
        self.edited: set[str] = set()

    def add(self, entrant: Entrant, *, may_rename: bool = False) -> None:
        """Enter `entrant`; with `may_rename`, under any name that its file has already."""
        known, faults = self._header["entrants"], self._header["faults"]
        name = self._name_of_file(entrant) if may_rename else entrant.name
        entrant = entrant._replace(name=name)
        if name in self._named:
            raise ValueError(f"{name!r} is entered twice; every agent needs its own name")
        if faults.pop(name, None):
            self.retried.add(name)
        elif name in known:
            self._refuse_if_changed(entrant)
        self._named.add(name)
        known[name], self._header["specs"][name] = entrant.identity, self._stored(entrant.spec)
        if len(known) > MAX_ENTRANTS:
            raise ValueError(f"a tournament takes at most {MAX_ENTRANTS} agents")
        if entrant.fault:
            faults[name] = entrant.fault
        else:
            self.present[name] = entrant

    def note_files(self, in_worker: Files) -> None:
        """Put the user's files in the header. Other entrants' modules do not count for a bot."""
        modules = {name: module_of(spec) for name, spec in self._header["specs"].items()}
        for name, entrant in self.present.items():
            if origin := entrant.origin:
                others = {*modules.values()} - {modules[name], *origin.own}
                files = origin.files(in_worker).items()
                self._header["files"][name] = {key: d for key, d in files if key not in others}

    def _refuse_if_changed(self, entrant: Entrant) -> None:
        """Replaying its games decides. Where that cannot, its identity and its files do."""
        name, origin, where = entrant.name, entrant.origin, self._folder.path
        if entrant.fault:
            raise ValueError(entrant.fault)
        looks_same = self._header["entrants"][name] == entrant.identity
        if origin:
            origin.compare(self._header["files"].get(name))
            looks_same &= origin.is_known and not origin.changed
        if self._checker:
            repeats = self._repeats(entrant, self._checker, looks_same) if entrant.payload else None
            if repeats is False:
                raise changed_error(where, repr(name), "it does not repeat its stored games")
            if not repeats and not looks_same:
                if origin:
                    origin.check(where, repr(name))
                raise changed_error(where, repr(name))
        if not looks_same:
            self.edited.add(name)

    def _repeats(self, entrant: Entrant, checker: Workers, looks_same: bool) -> bool | None:
        """As `Replay.run`: of all its games, or of a few if only its data could have changed."""
        replays, label = self._replays(entrant, looks_same), f"Replaying {entrant.name}"
        results = checker.run(Replay.run, replays, label, self._progress, if_lost=lambda *_: None)
        verdict: bool | None = True
        for _, repeats in results:
            if repeats is False:
                return False
            verdict = verdict and repeats
        return verdict

    def _replays(self, entrant: Entrant, few: bool) -> Iterator[Replay]:
        stored, count = self._folder.stored, 0
        rules, limit = Rules(**stored["rules"]), stored.get("move_seconds")
        for (names, first, _), block in itertools.groupby(read_games(self._folder), _block_of):
            if entrant.name in names:
                seed, rows = derived_seed(stored["seed"], *names, first), list(block)
                yield Replay(entrant, rows, rules, seed, limit)
                if few and (count := count + len(rows)) >= _SAMPLE_GAMES:
                    return

    def settle_anchor(self, anchor: str | None) -> None:
        """Choose the agent rated 0: `anchor`, or the folder's, or a ladder rung. It may join."""
        known = self._header["entrants"]
        if not known:
            raise ValueError("a tournament needs agents")
        rungs = {
            identity: name for name, identity in known.items() if identity.startswith("minimax")
        }
        default = rungs.get(DEFAULT_ANCHOR) or min(rungs.values(), default=DEFAULT_ANCHOR)
        anchor = anchor or self._header.get("anchor") or default
        if anchor not in known:
            (entrant,) = self._gate.enter([anchor])
            if (anchor := self._name_of_file(entrant)) not in known:
                self.add(entrant)
        self._header["anchor"] = anchor
        if len(known) < 2:
            raise ValueError("a tournament needs at least two agents")

    def recall(self) -> None:
        """Make the earlier agents again, if that runs no code unasked and they are unchanged."""
        for name in self.absent():
            for spec in self._places(name):
                may_import = self._gate.allow_pickle and module_of(spec)
                if is_built_in(spec) or file_of(spec) or may_import:
                    with contextlib.suppress(ValueError, OSError):
                        (entrant,) = self._gate.enter({name: spec})
                        self.add(entrant)
                        break

    def absent(self) -> list[str]:
        """The sound agents of the folder that cannot play now."""
        known, faults = self._header["entrants"], self._header["faults"]
        return sorted(known.keys() - self.present - faults.keys())

    def _stored(self, spec: str | None) -> str | None:
        """Paths are kept relative to the folder, so that the two can be moved together."""
        if (found := file_of(spec)) is None:
            return spec
        path, options = found
        with contextlib.suppress(ValueError):  # On another drive.
            path = Path(os.path.relpath(path, self._folder.path.resolve()))
            return f"./{path.as_posix()}{options}"
        return f"{path}{options}"

    def _places(self, name: str) -> list[str]:
        """The agent strings under which the folder's agent `name` may be found."""
        if (spec := self._header["specs"].get(name)) is None:
            return []
        if not spec.startswith("./"):
            return [spec]
        return [os.path.normpath(self._folder.path.resolve() / spec), name]

    def _name_of_file(self, entrant: Entrant) -> str:
        """`run`, `run/`, `./run` and the weights file in it are one agent."""
        known, wanted = self._header["entrants"], _run_of(entrant.spec)
        if wanted and entrant.name not in known:
            for name in known:
                if wanted in map(_run_of, self._places(name)):
                    return str(name)
        return entrant.name


def _block_of(row: Row) -> tuple[Pairing, int, int | None]:
    first_opening = row["opening"] - row["opening"] % PAIRS_PER_BLOCK
    return pairing_of(row), first_opening, row.get("block_games")


def _run_of(spec: str | None) -> tuple[Path, str] | None:
    found = file_of(spec)
    return (found[0].parent, found[1]) if found and found[0].name == WEIGHTS_FILE else found
