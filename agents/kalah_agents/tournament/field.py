"""The field of a tournament: the agents named now, and those that its folder knows."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from kalah_agents.jobs.folder import ResultFolder
from kalah_agents.jobs.origin import changed_error
from kalah_agents.loading.spec import is_built_in
from kalah_agents.models.weights import WEIGHTS_FILE
from kalah_agents.tournament.entrants import MAX_ENTRANTS, Entrant, Gate, file_of, module_of

DEFAULT_ANCHOR = "minimax:depth=4"


class Field:
    """Puts the agents in the header of `folder`, and makes the earlier ones again through `gate`.

    `has_changed` says whether an entrant is no longer the agent of its name in the folder.

    Attributes:
        present: The sound agents that can play now, by name.
        replaced: Agents that had failed and have since been changed, whose results are outdated.
        edited: Agents that were edited but make their stored moves, whose grades are outdated.
    """

    def __init__(
        self, folder: ResultFolder, gate: Gate, has_changed: Callable[[Entrant], bool]
    ) -> None:
        self._folder, self._header, self._gate = folder, folder.header, gate
        for part in ("entrants", "specs", "faults"):
            self._header.setdefault(part, {})
        self._named: set[str] = set()
        self._has_changed = has_changed
        self.present: dict[str, Entrant] = {}
        self.replaced: set[str] = set()
        self.edited: set[str] = set()

    def add(self, entrant: Entrant, *, may_rename: bool) -> None:
        """Enter `entrant`; with `may_rename`, under any name that its file has already."""
        known, faults = self._header["entrants"], self._header["faults"]
        name = self._name_of_file(entrant) if may_rename else entrant.name
        entrant = entrant._replace(name=name)
        if name in self._named:
            raise ValueError(f"{name!r} is entered twice; every agent needs its own name")
        if known.get(name, entrant.identity) != entrant.identity:
            if name in faults:
                self.replaced.add(name)
            else:
                self._refuse_if_changed(entrant)
                self.edited.add(name)
        self._named.add(name)
        known[name], self._header["specs"][name] = entrant.identity, self._stored(entrant.spec)
        if len(known) > MAX_ENTRANTS:
            raise ValueError(f"a tournament takes at most {MAX_ENTRANTS} agents")
        faults.pop(name, None)
        if entrant.fault:
            faults[name] = entrant.fault
        else:
            self.present[name] = entrant

    def confirm_unedited(self) -> None:
        """Before more games, check the earlier agents in whose code and weights no edit shows."""
        for name, entrant in self.present.items():
            if self._folder.stored["entrants"].get(name) == entrant.identity:
                self._refuse_if_changed(entrant)

    def _refuse_if_changed(self, entrant: Entrant) -> None:
        if entrant.fault:
            raise ValueError(entrant.fault)
        if self._has_changed(entrant):
            raise changed_error(self._folder.path, repr(entrant.name))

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
                self.add(entrant, may_rename=False)
        self._header["anchor"] = anchor
        if len(known) < 2:
            raise ValueError("a tournament needs at least two agents")

    def recall(self) -> None:
        """Make the earlier agents again, if that runs no code unasked and they are unchanged."""
        for name in self.absent():
            for spec in self._places(name):
                if (
                    is_built_in(spec)
                    or file_of(spec)
                    or (self._gate.allow_pickle and module_of(spec))
                ):
                    with contextlib.suppress(ValueError, OSError):
                        (entrant,) = self._gate.enter({name: spec})
                        self.add(entrant, may_rename=False)
                        break

    def absent(self) -> list[str]:
        """The sound agents of the folder that cannot play now."""
        return sorted(
            self._header["entrants"].keys() - self.present - self._header["faults"].keys()
        )

    def _stored(self, spec: str | None) -> str | None:
        """Paths are kept relative to the folder, so that the two can be moved together."""
        if (found := file_of(spec)) is None:
            return spec
        path, options = found
        with contextlib.suppress(ValueError):  # On another drive.
            return (
                f"./{Path(os.path.relpath(path, self._folder.path.resolve())).as_posix()}{options}"
            )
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


def _run_of(spec: str | None) -> tuple[Path, str] | None:
    found = file_of(spec)
    return (found[0].parent, found[1]) if found and found[0].name == WEIGHTS_FILE else found
