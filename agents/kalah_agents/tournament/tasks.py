"""The pieces of work that a tournament hands to its workers."""

import hashlib
from typing import NamedTuple

import numpy as np

from kalah_agents.grading.grades import examine
from kalah_agents.jobs.journal import Row
from kalah_agents.jobs.process import Lost
from kalah_agents.matches.games import play_pairs
from kalah_agents.suites.suite import SolvedPositions
from kalah_agents.tournament.entrants import Entrant
from kalah_agents.tournament.referee import Fault, Refereed
from kalah_env import Positions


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
                if not agent.remembers:
                    rows.append({"actions": agent.answer(self.positions).tolist()})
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
