"""Who plays in a tournament: the agents named now, and those that its folder knows."""

import contextlib
import inspect
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.jobs.origin import Files, Origin, changed_error, digest
from kalah_agents.jobs.process import Lost, announce, heed_ctrl_c
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.adapters import CallableAgent
from kalah_agents.loading.imports import UnknownNameError, dumps_by_value
from kalah_agents.loading.spec import AgentLike, is_built_in, make_agent, path_spec, source_of
from kalah_agents.models.torch_model import unpacked
from kalah_agents.models.weights import WEIGHTS_FILE
from kalah_agents.players.agent import BOT_FAULTS, Agent, AgentError
from kalah_agents.tournament import referee
from kalah_agents.tournament.ledger import Pairing, pairing_of, read_games
from kalah_agents.tournament.referee import BUILD_SECONDS, PAIRS_PER_BLOCK, Entrant, Replay
from kalah_env import Rules, counting

MAX_ENTRANTS = 200
DEFAULT_ANCHOR = "minimax:depth=4"
_SAMPLE_GAMES = 20


class Gate(NamedTuple):
    """How agents are let in.

    Attributes:
        rules: Those of the tournament, if they are known yet.
        allow_pickle: As for `make_agent`.
        travels: Whether they must be sent to other processes.
        remote: Whether those are on other machines.
        timed: Whether a clock runs. If so, modules are imported where they can be stopped.
        restricts: Whether users' agents may not use the solver or the built-in agents.
    """

    rules: Rules | None
    allow_pickle: bool
    travels: bool
    remote: bool
    timed: bool
    restricts: bool = False

    def enter(self, agents: Iterable[AgentLike] | Mapping[str, AgentLike]) -> Iterator[Entrant]:
        """An entrant for each of `agents`. A bot that fails to be built gets a `fault`."""
        if isinstance(agents, str | os.PathLike):
            raise TypeError("give the agents as a list, or as a mapping from names to agents")
        named: list[tuple[str | None, AgentLike]]
        named = list(agents.items()) if isinstance(agents, Mapping) else [(None, a) for a in agents]
        watched = [entry for entry in named if self.timed and _module_of(entry[1])]
        with Workers(1, isolate=True) as workers:
            yield from (e for _, e in workers.run(self._entrant, watched, if_lost=_never_built))
        yield from (self._entrant(e) for e in named if not (self.timed and _module_of(e[1])))

    def _entrant(self, entry: tuple[str | None, AgentLike]) -> Entrant:
        name, spec = entry
        text = path_spec(spec) if isinstance(spec, os.PathLike) else spec
        text = text.strip() if isinstance(text, str) else None
        announce(None, BUILD_SECONDS)
        try:
            with counting() as used:
                agent = make_agent(spec, rules=self.rules, allow_pickle=self.allow_pickle)
        except BaseException as error:
            ran_its_code = _module_of(spec) or inspect.isclass(spec)
            if isinstance(error, UnknownNameError) or not ran_its_code:
                raise  # It is the organiser's to correct.
            return _unbuilt(entry, error.__cause__ or error)
        finally:
            heed_ctrl_c()
        identity, origin = _identify(agent, has_code=text is None or bool(_module_of(text)))
        if is_built_in(spec):
            name = agent.name if name is None else str(name)
            return Entrant(name, identity, agent.rules, spec=agent.name)
        if self.restricts and (offence := referee.forbidden_use(used)):
            return _unbuilt(entry, offence)
        if name is None:
            name = re.sub(r"(?<=[^/\\])[/\\]+(?=(:.*=.*)?$)", "", text) if text else agent.name
            name = text if text and is_built_in(name) else name
        return Entrant(
            name=str(name),
            identity=identity,
            rules=agent.rules,
            spec=text,
            payload=self._payload(agent, text),
            origin=origin,
            is_restricted=self.restricts,
        )

    def _payload(self, agent: Agent, spec: str | None) -> bytes | str | Agent:
        try:
            unpacked(payload := dumps_by_value(agent))
            return payload
        except BOT_FAULTS as error:
            if spec and _module_of(spec) and not self.remote:
                return spec
            if self.travels:
                raise ValueError(
                    f"agent {agent.name!r} cannot be sent to a worker: {error}. It can play with "
                    "--workers 1 and no --move-seconds"
                ) from error
            return agent


class Field:
    """Puts the agents in the header of `folder`, and makes the earlier ones again through `gate`.

    `checker` replays their stored games. Without one, they are taken to be unchanged.

    Attributes:
        rules: Those of the gate, or else those that an agent was trained for, if any was.
        present: The sound agents that can play now, by name.
        retried: Agents that had failed and get a new try, whose results are outdated.
        edited: Agents that may be edited but make their stored moves, whose grades are outdated.
    """

    def __init__(
        self, folder: ResultFolder, gate: Gate, checker: Workers | None, progress: bool
    ) -> None:
        self._folder, self._header, self._gate = folder, folder.header, gate
        self._checker, self._progress, self.rules = checker, progress, gate.rules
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
        self.rules = self.rules or entrant.rules
        if entrant.rules not in (None, self.rules):
            raise ValueError(f"agent {name!r} plays {entrant.rules}, not {self.rules}")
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
        modules = {name: _module_of(spec) for name, spec in self._header["specs"].items()}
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
                seed, rows = referee.derived_seed(stored["seed"], *names, first), list(block)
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
                if self._gate.allow_pickle or not _module_of(spec):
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
        path, options = source_of(spec)
        if not isinstance(path, Path):
            return spec
        with contextlib.suppress(ValueError):  # On another drive.
            path = Path(os.path.relpath(path.resolve(), self._folder.path.resolve()))
            return f"./{path.as_posix()}{options}"
        return f"{path.resolve()}{options}"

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


def _identify(agent: Agent, has_code: bool) -> tuple[str, Origin | None]:
    """A bot's own `fingerprint()` says all. Ours tell of their weights, and files of the rest."""
    bot: Any = agent.policy if isinstance(agent, CallableAgent) else agent
    if callable(fingerprint := getattr(bot, "fingerprint", None)) or agent._ours:
        identity = str(fingerprint()) if fingerprint else agent.name
        return identity, Origin(agent) if agent._ours and has_code else None
    origin = Origin(code := inspect.unwrap(bot.func if isinstance(bot, partial) else bot))
    name = getattr(code, "__qualname__", type(code).__qualname__)
    return f"code of {name}, {digest(*origin.own.values())}", origin


def _module_of(spec: AgentLike) -> str | None:
    """The module that an agent string imports, if it is of that kind."""
    source, _ = source_of(spec)
    return source.partition(":")[0].removesuffix(".py") if isinstance(source, str) else None


def _unbuilt(entry: tuple[str | None, AgentLike], error: BaseException) -> Entrant:
    name, spec = entry
    name = str(name or getattr(spec, "__name__", spec)).strip()
    fault = str(AgentError.at(name, "being built", error))
    return Entrant(name, "not built", spec=spec if isinstance(spec, str) else None, fault=fault)


def _never_built(entry: tuple[str | None, AgentLike], lost: Lost) -> Entrant:
    late = TimeoutError(f"it took more than {BUILD_SECONDS} s")
    return _unbuilt(entry, late if lost.overdue else ChildProcessError(lost.cause))


def _block_of(row: Row) -> tuple[Pairing, int, int | None]:
    first_opening = row["opening"] - row["opening"] % PAIRS_PER_BLOCK
    return pairing_of(row), first_opening, row.get("block_games")


def _run_of(spec: str | None) -> tuple[Path, str] | None:
    path, options = source_of(spec)
    if not isinstance(path, Path):
        return None
    return (path.parent if path.name == WEIGHTS_FILE else path).resolve(), options
