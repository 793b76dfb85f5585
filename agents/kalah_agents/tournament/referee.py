"""A worker's share of a tournament: each agent's clock, randomness and faults as it plays."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from kalah_agents.jobs.folder import Row
from kalah_agents.jobs.generators import (
    generator_states,
    seed_generators,
    seeded_generators,
    set_generators,
)
from kalah_agents.jobs.process import CtrlC, Lost, announce
from kalah_agents.jobs.workers import Clock
from kalah_agents.matches import play_pairs
from kalah_agents.measure.grades import examine
from kalah_agents.players.agent import Agent, AgentError
from kalah_agents.suites.suite import SolvedPositions
from kalah_agents.tournament.entrants import BUILD_SECONDS, Entrant, forbidden_use
from kalah_env import Positions, counting
from kalah_env.engine.batch import Ints

FIRST_MOVE_SECONDS = 10
"""What the untimed first move may take beyond the clock's limit."""


class Fault(Exception):
    """Puts the agent named by `args[0]` out of the tournament, for the reason in `args[1]`."""

    @classmethod
    def of(cls, lost: Lost) -> "Fault":
        """The fault of whichever agent was at work when a process was `lost`."""
        if lost.activity is None:
            raise ChildProcessError(f"a worker process died: {lost.cause}")
        name, where, seconds = lost.activity
        cause = f"it took more than {seconds:g} s" if lost.overdue else lost.cause
        return cls(name, f"agent {name!r} failed in {where}: {cause}")


class Refereed(Agent):
    """An entrant as it plays one task. Use it in a `with` block.

    Args:
        entrant: Who plays.
        seed: For its random choices, and for the global generators while it thinks.
        sample: A position for one untimed move, in which it loads whatever it needs.
        limit: The seconds that a move may take, or None. Built-in agents have no limit.
    """

    seconds: float
    """The time that it has thought, compiling left out."""
    moves: int
    """How many moves that time was for."""

    def __init__(self, entrant: Entrant, seed: int, sample: Positions, limit: float | None) -> None:
        super().__init__()
        self.name, self._entrant, self._seed, self._sample = entrant.name, entrant, seed, sample
        self._is_ours = entrant.payload is None
        self._limit = None if self._is_ours else limit
        self._clock = Clock(time.perf_counter)
        self._generators: dict[str, Any] | None = None
        self.seconds, self.moves = 0.0, 0

    def __enter__(self) -> "Refereed":
        with self._turn("being built", self._limit and BUILD_SECONDS):
            self._agent = self._entrant.build()
        with ExitStack() as stack:
            if not self._is_ours:
                stack.enter_context(seeded_generators(self._seed))
            self._seed_again()
            with self._turn(str(self._sample[0]), self._limit and self._limit + FIRST_MOVE_SECONDS):
                self._agent._begin_game()
                self._agent._answer(self._sample)
            self._seed_again()
            self._undo = stack.pop_all()
        return self

    def _seed_again(self) -> None:
        if not self._is_ours:
            seed_generators(self._seed)
            self._generators = generator_states()
        with self._turn("seed()", self._limit and BUILD_SECONDS):
            (self._agent.seed if self._is_ours else self._agent._reseed)(self._seed)

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    @property
    def _remembers(self) -> bool:
        """Whether the entrant does."""
        return self._agent._remembers

    def _begin_game(self) -> None:
        """Tell the entrant, if it asks to know."""
        if self._remembers:
            with self._turn("new_game()", self._limit):
                self._agent._begin_game()

    def _answer(self, positions: Positions) -> Ints:
        """As `choose`, which lets a `Fault` through."""
        return self.choose(positions)

    def choose(self, positions: Positions) -> Ints:
        """The entrant's actions, shape (n,). Under a clock it is asked one position at a time."""
        if self._limit and len(positions) > 1:
            return np.concatenate(
                [self.choose(positions[i : i + 1]) for i in range(len(positions))]
            )
        where = f"{positions[0]} or another" if len(positions) > 1 else str(positions[0])
        with self._turn(where, self._limit):
            actions = self._agent._answer(positions)
        self.seconds, self.moves = self.seconds + self._clock.used, self.moves + len(positions)
        return actions

    @contextmanager
    def _turn(self, where: str, limit: float | None) -> Iterator[None]:
        def watch(seconds: float | None) -> None:
            if not self._is_ours:
                announce((self.name, where, limit), seconds)

        if self._generators:
            set_generators(self._generators)
        try:
            with self._clock.running(limit, watch), counting() as used:
                yield
            if self._entrant.is_restricted and (offence := forbidden_use(used)):
                raise offence
        except CtrlC:
            raise
        except AgentError as error:
            raise Fault(self.name, str(error)) from error
        except BaseException as error:
            raise Fault(self.name, str(AgentError.at(self.name, where, error))) from error
        finally:
            if not self._is_ours:
                announce(None)
        self._generators = self._generators and generator_states()


class Games(NamedTuple):
    """A block of one pairing's openings. Its seed depends on nothing but its names and place."""

    entrants: tuple[Entrant, Entrant]
    first_opening: int
    openings: Positions
    seed: int
    move_seconds: float | None

    def run(self) -> list[Row]:
        """A row for each game."""
        first, second = (
            Refereed(e, derived_seed(self.seed, e.name), self.openings[:1], self.move_seconds)
            for e in self.entrants
        )
        with first, second:
            played = play_pairs((first, second), self.openings)
        paces = [agent.seconds / max(agent.moves, 1) for agent in (first, second)]
        rows = []
        for game, moves in enumerate(played.moves):
            south, north = game % 2, 1 - game % 2
            margin = int(-played.margins[game] if south else played.margins[game])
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
                    "south_identity": self.entrants[south].identity,
                    "north_identity": self.entrants[north].identity,
                }
            )
        return rows


class Grading(NamedTuple):
    """One entrant's moves in solved positions."""

    entrants: tuple[Entrant]
    solved: SolvedPositions
    seed: int
    move_seconds: float | None

    def run(self) -> list[Row]:
        """One row, with its grade."""
        (entrant,) = self.entrants
        with Refereed(entrant, self.seed, self.solved.positions[:1], self.move_seconds) as agent:
            grade = examine(agent, self.solved).grade()
        return [{"agent": entrant.name, "identity": entrant.identity, **grade.to_dict()}]


class Questions(NamedTuple):
    """Positions to put to one entrant, each time under another seed."""

    entrants: tuple[Entrant]
    positions: Positions
    seeds: range
    move_seconds: float | None

    def run(self) -> list[Row]:
        """A row with its actions for each seed; none if its answers depend on a game's past."""
        rows = []
        for seed in self.seeds:
            with Refereed(self.entrants[0], seed, self.positions[:1], self.move_seconds) as agent:
                if not agent._remembers:
                    rows.append({"actions": agent._answer(self.positions).tolist()})
        return rows


def perform(task: Games | Grading | Questions) -> list[Row] | Fault:
    """The rows of `task`, or the way that an agent failed in it."""
    try:
        return task.run()
    except Fault as fault:
        return fault


def blame(_: object, lost: Lost) -> list[Row] | Fault:
    """What stands for the result of a task whose process was `lost`."""
    return Fault.of(lost)


def derived_seed(seed: int, *parts: object) -> int:
    """A 48-bit seed that depends on `seed` and on the text of `parts`."""
    text = repr([seed, *map(str, parts)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6])
