"""What a trainer spends, measured from outside it, and a budget in sowings."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from kalah_agents.jobs.workers import Clock
from kalah_env.usage import Usage, counting

OVERDRAFT = 0.01
"""The share of a budget by which a last iteration may exceed it, as iterations vary in length."""


@dataclass
class Meter(Usage):
    """The totals of all that ran inside `measuring`. Grading is left outside.

    Attributes:
        budget: The sowings that may be spent, or None for no such limit.
        steps: The moves that the trainer says it has learnt from.
        cpu_seconds: Of this process, on all its threads, without compiling.
        memory: The most bytes that the process held at the end of an iteration.
        stride: The most that one iteration has spent.
    """

    budget: int | None = None
    steps: int = 0
    cpu_seconds: float = 0.0
    memory: int = 0
    stride: int = 0

    @property
    def spent(self) -> int:
        """Sowings charged. A trainer that plays where we cannot count is taken at its word."""
        return max(self.played, self.steps)

    @property
    def fraction(self) -> float:
        """The share of the budget spent; 1 once another iteration might not fit."""
        if self.budget is None:
            return 0.0
        return 1.0 if self.spent + self.stride > self.budget else self.spent / self.budget

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Add what happens inside to the totals."""
        clock = Clock(time.process_time)
        with clock.running(), counting(self):
            yield
        self.cpu_seconds += clock.used
        self.memory = max(self.memory, psutil.Process().memory_info().rss)

    def refuse_overspending(self, trainer: str) -> None:
        """Raise a `ValueError` that names `trainer` if the budget has been exceeded."""
        if self.budget is not None and self.spent > self.budget * (1 + OVERDRAFT):
            raise ValueError(
                f"{trainer} overspent: {self.spent:,} sowings of a budget of {self.budget:,}. "
                "Make its iterations shorter, and about equally long"
            )
