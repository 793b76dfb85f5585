"""A method's results on one task, and their stored form."""

from dataclasses import dataclass
from typing import Any

from kalah_agents import Estimate
from kalah_agents.jobs.journal import Row
from kalah_train.study import summary

BENCHMARK_VERSION = 1
HANDED_IN = "handed-in agents"
CLASSES = ("bare", "search")
MEASURES = ("blunder_rate", "regret", "ladder_score")
ENTRY_KEYS: dict[str, Any] = {"trainer": str, "code": str | None, "settings": dict}
RUN_KEYS: dict[str, Any] = {
    "run": str,
    "sowings": int,
    "self_reported": bool,
    "leak": str | None,
    "curve": list,
    "validation_bare_blunder_rate": float,
    "validation_bare_regret": float,
}


@dataclass(frozen=True)
class Entry:
    """One method's runs.

    Attributes:
        trainer: The trainer's name, or "handed-in agents".
        code: A digest of a user's trainer's code, and any revision after the first; or None.
        settings: All of the trainer's settings that the task does not fix.
        runs: A row for each run: what it spent, its curve, and grades such as `test_bare_regret`.
    """

    trainer: str
    code: str | None
    settings: Row
    runs: tuple[Row, ...]

    def values(self, column: str) -> list[float]:
        """Each run's figure in `column`; none at all unless every run has one."""
        return summary.values(self.runs, column)

    def estimate(self, column: str) -> Estimate | None:
        """The interquartile mean of `column` over the runs, if they have it."""
        return summary.estimate(self.runs, column)
