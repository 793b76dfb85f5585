"""Who plays: agents with their names and identities, in a form that can travel."""

import contextlib
import inspect
import os
import re
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kalah_agents.jobs.origin import Origin, digest
from kalah_agents.jobs.process import Lost, announce, heed_ctrl_c
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.adapters import CallableAgent
from kalah_agents.loading.imports import dumps_by_value
from kalah_agents.loading.spec import AgentLike, is_built_in, make_agent, path_spec
from kalah_agents.models.torch_model import unpacked
from kalah_agents.players.agent import BOT_FAULTS, Agent, AgentError
from kalah_env import Rules, Usage, counting

MAX_ENTRANTS = 200
BUILD_SECONDS = 120
"""Under a clock, the time that importing and building an agent may take."""


class Entrant(NamedTuple):
    """An agent in a tournament.

    Attributes:
        name: What the results call it.
        identity: Text that changes with its weights, its settings and its code.
        rules: The only rules it plays, or None.
        spec: The agent string it was made from, if any.
        payload: The agent pickled with its weights and code; failing that, `spec` or the
            agent itself. None for a built-in one, which is made anew from `spec`.
        origin: The user's files behind it; None if its identity says all.
        fault: Why it could not be built, if so.
        is_restricted: Whether it may not use the solver or the built-in agents.
    """

    name: str
    identity: str
    rules: Rules | None = None
    spec: str | None = None
    payload: bytes | str | Agent | None = None
    origin: Origin | None = None
    fault: str | None = None
    is_restricted: bool = False

    def build(self) -> Agent:
        """The agent, in its first state unless it could not be pickled."""
        source = self.spec if self.payload is None else self.payload
        agent = unpacked(source) if isinstance(source, bytes) else make_agent(source)
        agent.name = self.name
        return agent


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

    def enter(self, agents: Iterable[AgentLike] | Mapping[str, AgentLike]) -> list[Entrant]:
        """An entrant for each of `agents`. A bot that fails to be built gets a `fault`."""
        if isinstance(agents, str | os.PathLike):
            raise TypeError("give the agents as a list, or as a mapping from names to agents")
        named: list[tuple[str | None, AgentLike]]
        named = list(agents.items()) if isinstance(agents, Mapping) else [(None, a) for a in agents]
        if len(named) > MAX_ENTRANTS:
            raise ValueError(f"a tournament takes at most {MAX_ENTRANTS} agents, not {len(named)}")
        watched = [entry for entry in named if self.timed and module_of(entry[1])]
        with Workers(1, isolate=True) as workers:
            entrants = [e for _, e in workers.run(self._entrant, watched, if_lost=_never_built)]
        return entrants + [self._entrant(e) for e in named if not (self.timed and module_of(e[1]))]

    def _entrant(self, entry: tuple[str | None, AgentLike]) -> Entrant:
        name, spec = entry
        text = path_spec(spec) if isinstance(spec, os.PathLike) else spec
        text = text.strip() if isinstance(text, str) else None
        announce(None, BUILD_SECONDS)
        try:
            with counting() as used:
                agent = make_agent(spec, allow_pickle=self.allow_pickle)
        except BaseException as error:
            if not _is_the_bots_fault(spec, error):
                raise
            return _unbuilt(entry, error.__cause__ or error)
        finally:
            heed_ctrl_c()
        agent = make_agent(agent, rules=self.rules)
        identity, origin = _identify(agent, has_code=text is None or bool(module_of(text)))
        if is_built_in(spec):
            name = agent.name if name is None else str(name)
            return Entrant(name, identity, agent.rules, spec=agent.name)
        if self.restricts and (offence := forbidden_use(used)):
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
            if spec and module_of(spec) and not self.remote:
                return spec
            if self.travels:
                raise ValueError(
                    f"agent {agent.name!r} cannot be sent to a worker: {error}. It can play with "
                    "--workers 1 and no --move-seconds"
                ) from error
            return agent


def forbidden_use(used: Usage) -> PermissionError | None:
    """The fault of a restricted bot that has `used` this, if any."""
    if names := [*used.oracles, *filter(is_built_in, used.searches)]:
        return PermissionError(f"it used {names[0]}, which this tournament forbids")
    return None


def _identify(agent: Agent, has_code: bool) -> tuple[str, Origin | None]:
    """A bot's own `fingerprint()` says all. Ours tell of their weights, and files of the rest."""
    bot = agent.policy if isinstance(agent, CallableAgent) else agent
    if callable(fingerprint := getattr(bot, "fingerprint", None)) or agent._ours:
        identity = str(fingerprint()) if fingerprint else agent.name
        return identity, Origin(agent) if agent._ours and has_code else None
    origin = Origin(code := inspect.unwrap(bot.func if isinstance(bot, partial) else bot))
    name = getattr(code, "__qualname__", type(code).__qualname__)
    return f"code of {name}, {digest(*origin.own.values())}", origin


def file_of(spec: object) -> tuple[Path, str] | None:
    """The file or folder that an agent string names, if it does, and the options after it."""
    if isinstance(spec, str) and spec and not is_built_in(spec):
        parts = re.fullmatch(r"(.+?)(:\s*\w+\s*=.*)", spec)
        for path, options in [(spec, ""), *([parts.groups()] if parts else [])]:
            with contextlib.suppress(OSError):
                return Path(path).expanduser().resolve(strict=True), options
    return None


def module_of(spec: object) -> str | None:
    """The module that an agent string imports, if it is of that kind."""
    if not isinstance(spec, str) or is_built_in(spec) or file_of(spec):
        return None
    found = re.fullmatch(r"([\w.]+?)(\.py)?:\w+", spec.strip())
    return found[1] if found else None


def _is_the_bots_fault(spec: AgentLike, error: BaseException) -> bool:
    """Its own code failed. A misspelt module or name is the organiser's to correct."""
    if (module := module_of(spec)) is None:
        return inspect.isclass(spec)
    if isinstance(cause := error.__cause__, ModuleNotFoundError):
        return not f"{module}.".startswith(f"{cause.name}.")
    return module not in sys.modules or hasattr(sys.modules[module], spec.strip().split(":")[1])


def _unbuilt(entry: tuple[str | None, AgentLike], error: BaseException) -> Entrant:
    name, spec = entry
    name = str(name or getattr(spec, "__name__", spec)).strip()
    fault = str(AgentError.at(name, "being built", error))
    return Entrant(name, "not built", spec=spec if isinstance(spec, str) else None, fault=fault)


def _never_built(entry: tuple[str | None, AgentLike], lost: Lost) -> Entrant:
    late = TimeoutError(f"it took more than {BUILD_SECONDS} s")
    return _unbuilt(entry, late if lost.overdue else ChildProcessError(lost.cause))
