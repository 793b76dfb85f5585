"""A worker's share of a tournament: each agent's clock, randomness and faults as it plays."""

import itertools
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

import numpy as np

from kalah_agents.jobs import generators
from kalah_agents.jobs.folder import Row
from kalah_agents.jobs.origin import Files, Origin, digest, loaded_files
from kalah_agents.jobs.process import Lost, announce, heed_ctrl_c
from kalah_agents.jobs.workers import Clock
from kalah_agents.loading.spec import is_built_in, make_agent
from kalah_agents.matches import play_pairs
from kalah_agents.measure.grades import examine
from kalah_agents.models.torch_model import unpacked
from kalah_agents.players.agent import Agent, AgentError
from kalah_agents.reporting.tables import plain
from kalah_agents.suites.suite import SolvedPositions
from kalah_agents.tournament.ledger import GAMES_FILE, GRADES_FILE, score_of
from kalah_env import Board, GameRecord, Positions, Rules, Usage, counting
from kalah_env.engine.batch import Ints

PAIRS_PER_BLOCK = 10
"""The openings that one task plays. Its seed depends on nothing but its names and its place."""
BUILD_SECONDS = 120
"""Under a clock, the time that importing and building an agent may take."""
FIRST_MOVE_SECONDS = 10
"""What the untimed first move may take beyond the clock's limit."""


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


class Fault(Exception):
    """Puts the agent named by `args[0]` out of the tournament, for the reason in `args[1]`."""

    @classmethod
    def of(cls, _: object, lost: Lost) -> Self:
        """The fault of whichever agent was at work when a task's process was `lost`."""
        if lost.activity is None:
            raise ChildProcessError(f"a worker process died: {lost.cause}")
        name, where, seconds = lost.activity
        cause = f"it took more than {seconds:g} s" if lost.overdue else lost.cause
        return cls(name, f"agent {name!r} failed in {where}: {cause}")


class Refereed(Agent):
    """An entrant as it plays one task. It leaves the global generators changed.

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
        self.name, self._entrant, self._seed = entrant.name, entrant, seed
        self._is_ours = entrant.payload is None
        self._limit = None if self._is_ours else limit
        self._clock = Clock(time.perf_counter)
        self._generators: dict[str, Any] | None = None
        self.seconds, self.moves = 0.0, 0
        with self._turn("being built", self._limit and BUILD_SECONDS):
            self._agent = entrant.build()
        self._seed_again()
        with self._turn(str(sample[0]), self._limit and self._limit + FIRST_MOVE_SECONDS):
            self._agent._begin_game()
            self._agent._answer(sample)
        self._seed_again()

    def _seed_again(self) -> None:
        if not self._is_ours:
            generators.seed_generators(self._seed)
            self._generators = generators.generator_states()
        with self._turn("seed()", self._limit and BUILD_SECONDS):
            (self._agent.seed if self._is_ours else self._agent._reseed)(self._seed)

    @property
    def _remembers(self) -> bool:
        """Whether the entrant does."""
        return self._agent._remembers

    def _begin_game(self) -> None:
        """Tell the entrant, if it asks to know."""
        if self._remembers:
            with self._turn("new_game()", self._limit):
                self._agent._begin_game()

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

    _answer = choose  # Its entrant's answers are checked already, and a `Fault` must get through.

    @contextmanager
    def _turn(self, where: str, limit: float | None) -> Iterator[None]:
        def watch(seconds: float | None) -> None:
            if not self._is_ours:
                announce((self.name, where, limit), seconds)

        if self._generators:
            generators.set_generators(self._generators)
        try:
            with self._clock.running(limit, watch), counting() as used:
                yield
            if self._entrant.is_restricted and (offence := forbidden_use(used)):
                raise offence
        except AgentError as error:
            raise Fault(self.name, str(error)) from error
        except BaseException as error:
            raise Fault(self.name, str(AgentError.at(self.name, where, error))) from error
        finally:
            heed_ctrl_c()  # Whatever the bot made of it, no move or fault of this turn counts.
            if not self._is_ours:
                announce(None)
        self._generators = self._generators and generators.generator_states()


class Done(NamedTuple):
    """The `rows` that a task has for a `journal`, and the user's `files` if it imported any."""

    journal: str
    rows: list[Row]
    files: Files


class Games(NamedTuple):
    """A block of one pairing's openings, which are numbered from `first_opening`."""

    entrants: tuple[Entrant, Entrant]
    first_opening: int
    openings: Positions
    seed: int
    move_seconds: float | None

    def run(self) -> list[Row]:
        """Play each opening from both seats."""
        first, second = agents = [
            Refereed(e, derived_seed(self.seed, e.name), self.openings[:1], self.move_seconds)
            for e in self.entrants
        ]
        played = play_pairs((first, second), self.openings)
        paces = [agent.seconds / max(agent.moves, 1) for agent in agents]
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
                    "south_score": score_of(margin),
                    "south_seconds": round(paces[south] * sum(map(str.islower, moves)), 7),
                    "north_seconds": round(paces[north] * sum(map(str.isupper, moves)), 7),
                    "south_identity": self.entrants[south].identity,
                    "north_identity": self.entrants[north].identity,
                    "block_games": len(played.moves),
                    "interleaved": not (first._remembers or second._remembers),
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
        """Grade them."""
        (entrant,) = self.entrants
        agent = Refereed(entrant, self.seed, self.solved.positions[:1], self.move_seconds)
        grade = plain(examine(agent, self.solved).grade())
        return [{"agent": entrant.name, "identity": entrant.identity} | grade]


class Replay(NamedTuple):
    """The stored `rows` of one block, to put to `entrant` as it first met them."""

    entrant: Entrant
    rows: list[Row]
    rules: Rules
    seed: int
    move_seconds: float | None

    def run(self) -> bool | None:
        """Whether it makes its stored moves. None if it cannot even repeat itself, or fails."""
        seed = derived_seed(self.seed, self.entrant.name)
        with generators.seeded_generators(0), suppress(Fault):
            if not any(errors := self._errors(seed)):
                return True
            # Only a whole block draws the same random numbers. In a part, any chance excuses it.
            is_whole = len(self.rows) == self.rows[0].get("block_games")
            if errors == self._errors(seed if is_whole else seed + 1):
                return False
        return None

    def _errors(self, seed: int) -> list[int]:
        """How far each of its moves is from the stored one. The batches are `play_pairs`'s."""
        games = [GameRecord(r["moves"], Board.parse(r["start"], self.rules)) for r in self.rows]
        sample, errors = Positions(games[0].boards[:1]), []
        turns = [
            [
                (board, action) if board.player == (row["north"] == self.entrant.name) else None
                for board, action in zip(game.boards, game.actions, strict=False)
            ]
            for game, row in zip(games, self.rows, strict=True)
        ]
        agent = Refereed(self.entrant, seed, sample, self.move_seconds)
        together = self.rows[0].get("interleaved", True) and not agent._remembers
        for batch in [turns] if together else [[game] for game in turns]:
            agent._begin_game()
            for ply in itertools.zip_longest(*batch):
                if own := list(filter(None, ply)):
                    boards, actions = zip(*own, strict=True)
                    errors += (agent._answer(Positions(boards)) - actions).tolist()
        return errors


def perform(task: Games | Grading) -> Done | Fault:
    """The result of `task`, or the way that an agent failed in it."""
    modules, journal = len(sys.modules), GAMES_FILE if isinstance(task, Games) else GRADES_FILE
    try:
        with generators.seeded_generators(0):
            return Done(journal, task.run(), loaded_files() if len(sys.modules) != modules else {})
    except Fault as fault:
        return fault


def forbidden_use(used: Usage) -> PermissionError | None:
    """The fault of a restricted bot that has `used` this, if any."""
    if names := [*used.oracles, *filter(is_built_in, used.searches)]:
        return PermissionError(f"it used {names[0]}, which this tournament forbids")
    return None


def derived_seed(seed: int, *parts: object) -> int:
    """A 48-bit seed that depends on `seed` and on the text of `parts`."""
    return int(digest(repr([seed, *map(str, parts)]))[:12], 16)
