"""The most recent searched positions."""

from typing import Any

import numpy as np
import torch

from kalah_agents.evaluation.suite import suite_for
from kalah_env import Positions, Rules
from kalah_env.engine.batch import OTHER, OWN, Floats, Ints
from kalah_env.positions import positions_of


class Replay:
    """A ring buffer. It refuses the shipped suite's positions, should self-play reach them."""

    def __init__(self, rules: Rules, capacity: int) -> None:
        self._rules = rules
        self._rows = np.zeros((capacity, 2), np.int64)
        self._targets = np.zeros((capacity, rules.pits), np.float32)
        self._added = 0
        suite = suite_for(rules, None)
        parts = (suite.test, suite.validation) if suite else ()
        self._held_out = {board.packed[:2] for part in parts for board in part.positions}

    def __len__(self) -> int:
        return min(self._added, len(self._rows))

    def add(self, rows: Ints, targets: Floats) -> None:
        allowed = np.flatnonzero([tuple(pair) not in self._held_out for pair in rows.tolist()])
        slots = (self._added + np.arange(allowed.size)) % len(self._rows)
        self._rows[slots], self._targets[slots] = rows[allowed], targets[allowed]
        self._added += allowed.size

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Positions, Floats]:
        chosen = rng.integers(len(self), size=count)
        games = np.zeros((5, count), np.int64)
        games[[OWN, OTHER]] = self._rows[chosen].T
        return positions_of(self._rules, games), self._targets[chosen]

    def state_dict(self) -> dict[str, Any]:
        rows, targets = (torch.from_numpy(a[: len(self)]) for a in (self._rows, self._targets))
        return {"rows": rows, "targets": targets, "added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added = state["added"]
        self._rows[: len(self)] = state["rows"].numpy()
        self._targets[: len(self)] = state["targets"].numpy()
