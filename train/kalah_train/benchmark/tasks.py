"""The tasks. None ever changes: something better gets a new version in its name."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from kalah_agents.jobs.origin import digest
from kalah_agents.loading.imports import import_named, is_import_name
from kalah_agents.matches import SCORED_RUNGS, pair_count
from kalah_agents.players.puct import MAX_SIMULATIONS, SearchSettings
from kalah_agents.suites.suite import Suite, suite_for
from kalah_agents.worst_case.graph import Payoff
from kalah_env import Rules
from kalah_env.checks import MAX_SEED, one_of, whole_number

BARE, POLICY, LOOKAHEAD, SEARCH, UNLIMITED = "bare", "policy", "lookahead", "search", "unlimited"
SEARCH_CONSTANTS = SearchSettings(5.0, 2.0, 2.0, 0.0, "max")
"""Those of the search class, for every entry."""

_ALL_STAGES = "the opening, the middle game and the endgame"
_GAMES: dict[str, dict[str, Any]] = {
    "kalah-4x3": {"rules": Rules(4, 3), "payoff": "outcome"},
    "kalah-6x4": {"rules": Rules()},
    "kalah-6x4-standard": {"rules": Rules(capture="standard")},
    "kalah-6x6": {"rules": Rules(6, 6), "stages": "the middle game and the endgame only"},
}
# What a checksum covers. These lists never change, or all stored results would be refused.
_DEFINING = (
    *("name", "sowings", "stages", "simulations"),
    *("ladder", "games", "opening_sowings", "checkpoints"),
)
_DEFINING_SINCE_2 = ("classes", "payoff", "adversary_games", "adversary_budget")
_DEFINING_RULES = ("pits", "seeds", "capture")


@dataclass(frozen=True)
class Task:
    """A game, what may be spent on learning it, and how the result is graded.

    `run_benchmark` takes one of your own too, and marks it as not one of ours.

    Attributes:
        name: Ends in its version.
        rules: The game.
        sowings: The budget of a run: moves played by either side.
        stages: Which stages of the game its positions cover, in words.
        simulations: The search class's allowance: simulated sowings a move.
        ladder: The opponents whose scores are averaged.
        games: Games against each of them.
        opening_sowings: Random sowings before each pair of those games, and before a worst case.
        checkpoints: Gradings on validation through a run. The one with least regret is tested.
        payoff: Of the worst case: "outcome", or "margin" on a large board, where a short run
            loses nearly every game to its adversary.
        adversary_games: The `games` of `exploitability`, where it cannot be exact.
        adversary_budget: Its `budget` there.
        own_suite: Solved positions, for rules that no suite ships for.

    >>> task = TASKS["kalah-6x4-v2"]
    >>> task.sowings, len(task.suite.test)
    (200000, 5000)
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
    payoff: Payoff = "margin"
    adversary_games: int = 100
    adversary_budget: int = 200_000
    own_suite: Suite | None = None

    @property
    def suite(self) -> Suite:
        """Its validation and test positions."""
        if (suite := suite_for(self.rules, self.own_suite)) is None:
            raise ValueError(
                f"no solved positions ship for {self.rules}; make some with make_suite, and give "
                "them to the task as own_suite"
            )
        return suite

    @property
    def version(self) -> int:
        """Of the benchmark. Results of version 1 still open, but its tasks no longer run."""
        return 1 if self.name in _RETIRED else 2

    @property
    def classes(self) -> tuple[str, ...]:
        """What agents are graded in, by how far they look ahead."""
        return (BARE, SEARCH) if self.version == 1 else (POLICY, LOOKAHEAD, SEARCH, UNLIMITED)

    @property
    def ours(self) -> bool:
        """Whether it is one of the tasks that come with the package."""
        return _OURS.get(self.name) == self

    @functools.cached_property
    def checksum(self) -> str:
        """A digest of all that defines it, every position and label included."""
        splits = self.suite.test, self.suite.validation
        solved = [[list(map(str, split.positions)), split.margins.tolist()] for split in splits]
        names = _DEFINING if self.version == 1 else _DEFINING + _DEFINING_SINCE_2
        defined = {name: getattr(self, name) for name in names}
        defined["rules"] = {name: getattr(self.rules, name) for name in _DEFINING_RULES}
        return digest(json.dumps([defined, solved], sort_keys=True))

    def check_origin(self, where: object, name: object, checksum: object) -> None:
        """Refuse the results in `where` unless the `name` and `checksum` they bear are its own."""
        if (name, checksum) != (self.name, self.checksum):
            raise ValueError(
                f"{where} holds results of the task {name} with the checksum {checksum}, which "
                f"cannot be compared with {self.name}, {self.checksum}; choose a new folder"
            )


TASKS: Mapping[str, Task] = MappingProxyType(
    {f"{name}-v2": Task(f"{name}-v2", sowings=200_000, **game) for name, game in _GAMES.items()}
)
"""The benchmark's tasks, by name."""
_RETIRED = {
    f"{name}-v1": Task(f"{name}-v1", sowings=200_000 if name == "kalah-4x3" else 500_000, **game)
    for name, game in _GAMES.items()
}
_OURS = {**TASKS, **_RETIRED}


def task_of(task: str | Task) -> Task:
    """The task of this name, or one of the user's own, checked: a `Task` or "my_module:TASK"."""
    if isinstance(task, str) and not is_import_name(task):
        return _RETIRED.get(task.strip().lower()) or TASKS[one_of("task", task, TASKS)]
    own = import_named(task) if isinstance(task, str) else task
    if not isinstance(own, Task):
        raise TypeError(f"a task is a name or a Task, not {type(own).__name__}")
    if own.name in _OURS and not own.ours:
        raise ValueError(f"{own.name} is one of our tasks, and yours differs; give it another name")
    whole_number("a task's sowings", own.sowings, 1, MAX_SEED)
    whole_number("a task's simulations", own.simulations, own.rules.pits, MAX_SIMULATIONS)
    pair_count(own.games)
    return own
