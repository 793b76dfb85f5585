"""A method's results on one task, and their stored form."""

from dataclasses import dataclass
from typing import Any

from kalah_agents import Estimate
from kalah_agents.jobs.folder import Row
from kalah_train.benchmark.tracks import track_of
from kalah_train.study import summary

BENCHMARK_VERSION = 2
"""The newest format. A task's results are stored in the format of the task's own version."""
HANDED_IN, REFERENCE = "handed-in agents", "reference"
ENTRY_KEYS: dict[str, Any] = {"trainer": str, "code": str | None, "settings": dict}
_RUN_KEYS = {"run": str, "sowings": int, "self_reported": bool, "leak": str | None, "curve": list}
RUN_KEYS: dict[int, dict[str, Any]] = {
    1: _RUN_KEYS | {"validation_bare_blunder_rate": float, "validation_bare_regret": float},
    2: _RUN_KEYS | {"oracles": dict, "moved": str | None, "samples": dict},
}


@dataclass(frozen=True)
class Entry:
    """One method's runs.

    Attributes:
        trainer: The trainer's name, "handed-in agents", or "reference" for a built-in agent.
        code: A digest of a user's trainer's code, and any revision after the first; or None.
        settings: All of the trainer's settings that the task does not fix.
        runs: A row for each run: what it spent, its curve, and grades such as
            `test_policy_regret`.
    """

    trainer: str
    code: str | None
    settings: Row
    runs: tuple[Row, ...]

    @property
    def track(self) -> str | None:
        """What its training used: "model-free", "model-based" or "supervised".

        None if that was not counted, as for agents trained elsewhere and in a `-v1` task.
        """
        is_counted = self.trainer != REFERENCE and all("oracles" in run for run in self.runs)
        return track_of(self.runs)[0] if is_counted else None

    def values(self, column: str) -> list[float]:
        """Each run's figure in `column`; none at all unless every run has one."""
        return summary.values(self.runs, column)

    def estimate(self, column: str) -> Estimate | None:
        """The interquartile mean of `column` over the runs, if they have it."""
        return summary.estimate(self.runs, column)
