"""The most recent searched positions."""

from typing import Any

import numpy as np
import torch

from kalah_agents.suites.suite import shipped_suites
from kalah_env import Positions, Rules
from kalah_env.engine.batch import OWN_STORE, PLAYER, Floats, Ints
from kalah_env.positions import positions_of


class Replay:
    """A ring buffer. It refuses the shipped suites' positions, should self-play reach them."""

    def __init__(self, rules: Rules, capacity: int) -> None:
        self._rules = rules
        self._rows = np.zeros((capacity, PLAYER), np.int64)  # A state without its player.
        self._targets = np.zeros((capacity, rules.pits), np.float32)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._rows))

    def add(self, rows: Ints, targets: Floats) -> None:
        for suite in shipped_suites(self._rules):
            allowed = ~suite.contains(self._positions(rows))
            rows, targets = rows[allowed], targets[allowed]
        slots = (self._added + np.arange(len(rows))) % len(self._rows)
        self._rows[slots, : rows.shape[1]], self._targets[slots] = rows, targets
        self._added += len(rows)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Positions, Floats]:
        chosen = rng.integers(len(self), size=count)
        return self._positions(self._rows[chosen]), self._targets[chosen]

    def _positions(self, rows: Ints) -> Positions:
        games = np.zeros((5, len(rows)), np.int64)
        games[: rows.shape[1]] = rows.T
        return positions_of(self._rules, games)

    def state_dict(self) -> dict[str, Any]:
        rows, targets = (torch.from_numpy(a[: len(self)]) for a in (self._rows, self._targets))
        return {"rows": rows, "targets": targets, "added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added, rows = state["added"], state["rows"].numpy()
        self._targets[: len(self)] = state["targets"].numpy()
        self._rows[: len(self), : rows.shape[1]] = rows
        if rows.shape[1] < PLAYER:
            # Before version 3 no stores were kept. Our network reads none, but they must add up.
            in_play = self._positions(rows).observation.sum(axis=1)
            self._rows[: len(self), OWN_STORE] = self._rules.total_seeds - in_play
