"""Positions to restart games from."""

from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kalah_env import Board, Positions, Rules
from kalah_env.checks import optional_seed, whole_number

MAX_ARCHIVE_SIZE = 1 << 24


class Archive:
    """The latest positions that it was given, as observations, to draw from evenly or by priority.

    A batch environment's `restart` takes what it draws. It stays on its device and reads nothing
    back. Name it in a `Trainer`'s `saved`, and checkpoints keep it.

    Args:
        rules: The game. Until something is added, every draw is its usual start.
        size: How many positions are kept. The oldest make way.
        device: Any that torch knows.
        seed: Of the draws.

    >>> archive = Archive(Rules(2, 2), size=100)
    >>> archive.add([[1, 0, 2, 2, 1, 2], [0, 1, 3, 1, 1, 2]], priorities=[0.0, 2.5])
    >>> archive.draw(1).tolist()
    [[0.0, 1.0, 3.0, 1.0, 1.0, 2.0]]
    """

    def __init__(
        self, rules: Rules, size: int, device: str | torch.device = "cpu", seed: int | None = None
    ) -> None:
        self._size, self._added = whole_number("size", size, 1, MAX_ARCHIVE_SIZE), 0
        start = torch.tensor(Board(rules).cells, dtype=torch.uint8, device=device)
        self._cells = start.repeat(self._size, 1)
        self._priorities = torch.zeros(self._size, device=device)
        self._generator = torch.Generator("cpu" if start.is_meta else start.device)
        self._generator.seed()
        if (seed := optional_seed(seed)) is not None:
            self._generator.manual_seed(seed)

    def __len__(self) -> int:
        return min(self._added, self._size)

    def add(
        self, positions: Positions | Tensor | ArrayLike, priorities: Tensor | ArrayLike = 1.0
    ) -> None:
        """Keep some unfinished games.

        Args:
            positions: `Positions`, or observations of shape (n, 2 * pits + 2).
            priorities: One number, or one for each. A position is drawn in proportion to its
                priority, and never if that is not positive.
        """
        device, width = self._cells.device, self._cells.shape[1]
        cells = torch.as_tensor(getattr(positions, "observation", positions), device=device)
        weights = torch.as_tensor(priorities, dtype=torch.float32, device=device).detach()
        if cells.shape[1:] != (width,) or weights.shape not in ((), (len(cells),)):
            raise ValueError(
                f"expected observations of shape (n, {width}) and n priorities, not shapes "
                f"{tuple(cells.shape)} and {tuple(weights.shape)}"
            )
        latest = slice(-self._size, None)
        places = (self._added + torch.arange(len(cells), device=device)[latest]) % self._size
        self._cells[places] = cells[latest].to(torch.uint8)
        self._priorities[places] = weights.expand(len(cells))[latest].nan_to_num(0).clamp(min=0)
        self._added += len(cells)

    def draw(self, count: int) -> Tensor:
        """`count` observations, drawn with replacement: float32 of shape (count, 2 * pits + 2)."""
        totals = self._priorities[: max(1, len(self))].cumsum(0)
        luck = 1 - torch.rand(count, generator=self._generator, device=totals.device)
        return self._cells[torch.searchsorted(totals, luck * totals[-1])].float()

    def state_dict(self) -> dict[str, Any]:
        """The positions, their priorities, and the state of the draws."""
        kept = {"cells": self._cells, "priorities": self._priorities}
        return kept | {"added": self._added, "generator": self._generator.get_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what an archive of the same size gave."""
        self._cells.copy_(state["cells"])
        self._priorities.copy_(state["priorities"])
        self._added = state["added"]
        self._generator.set_state(state["generator"])
