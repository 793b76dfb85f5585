"""The tasks. None ever changes: something better gets a new version in its name."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from kalah_agents.jobs.origin import digest
from kalah_agents.matches.ladder import SCORED_RUNGS
from kalah_agents.suites.suite import Suite, shipped_suites
from kalah_env import Rules
from kalah_env.checks import one_of

_ALL_STAGES = "the opening, the middle game and the endgame"
# What a checksum covers. These lists never change, or all stored results would be refused.
_DEFINING = (
    *("name", "sowings", "stages", "simulations"),
    *("ladder", "games", "opening_sowings", "checkpoints"),
)
_DEFINING_RULES = ("pits", "seeds", "capture")


@dataclass(frozen=True)
class Task:
    """A game, what may be spent on learning it, and how the result is graded.

    Attributes:
        name: Ends in its version.
        rules: The game.
        sowings: The budget of a run: moves played by either side.
        stages: Which stages of the game its positions cover, in words.
        simulations: The search class's allowance: simulated sowings a move.
        ladder: The opponents whose scores are averaged.
        games: Games against each of them.
        opening_sowings: Random sowings before each pair of those games.
        checkpoints: Gradings on validation through a run. The one with least regret is tested.

    >>> task = TASKS["kalah-6x4-v1"]
    >>> task.sowings, len(task.suite.test)
    (500000, 5000)
    """

    name: str
    rules: Rules
    sowings: int
    stages: str = _ALL_STAGES
    simulations: int = 32
    ladder: tuple[str, ...] = SCORED_RUNGS
    games: int = 200
    opening_sowings: int = 4
    checkpoints: int = 10

    @property
    def suite(self) -> Suite:
        """Its validation and test positions."""
        return shipped_suites(self.rules)[0]

    @functools.cached_property
    def checksum(self) -> str:
        """A digest of all that defines it, every position and label included."""
        splits = self.suite.test, self.suite.validation
        solved = [[list(map(str, split.positions)), split.margins.tolist()] for split in splits]
        defined = {name: getattr(self, name) for name in _DEFINING}
        defined["rules"] = {name: getattr(self.rules, name) for name in _DEFINING_RULES}
        return digest(json.dumps([defined, solved], sort_keys=True))

    def check_origin(self, where: object, name: object, checksum: object) -> None:
        """Refuse the results in `where` unless the `name` and `checksum` they bear are its own."""
        if name != self.name:
            raise ValueError(
                f"{where} holds results of the task {name}, which cannot be compared with those "
                f"of {self.name}; choose a new folder"
            )
        if checksum != self.checksum:
            raise ValueError(
                f"{where} holds results of another version of {self.name}: its checksum is "
                f"{checksum}, not {self.checksum}"
            )


TASKS: Mapping[str, Task] = MappingProxyType(
    {
        task.name: task
        for task in (
            Task("kalah-4x3-v1", Rules(4, 3), 200_000),
            Task("kalah-6x4-v1", Rules(), 500_000),
            Task("kalah-6x4-standard-v1", Rules(capture="standard"), 500_000),
            Task("kalah-6x6-v1", Rules(6, 6), 500_000, "the middle game and the endgame only"),
        )
    }
)
"""The benchmark's tasks, by name."""


def task_named(name: str) -> Task:
    """The task called `name`, or an error that lists them."""
    return TASKS[one_of("task", name, TASKS)]
