"""Where hollows, seeds and labels go, shared by the SVG and the pixel picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kalah_env.rules import LETTERS, SIDES

WOOD, HOLLOW, INK, HIGHLIGHT = "#6b4423", "#3d2512", "#fdf3e1", "#ffd23f"
SEED_COLOURS = ("#f2e3c6", "#8fd0c3", "#f0a58f", "#a9c4f0")
PITCH, RADIUS, SEED_RADIUS, HEIGHT = 76, 31, 5, 272
CAPTION_Y = 253
_MIDDLE = 122
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class Hollow:
    """A pit or a store, by its centre."""

    cell: int
    name: str
    count: int
    x: float
    y: float
    half_height: float
    label_y: float

    def seeds(self) -> list[tuple[float, float, str]]:
        """A sunflower spiral: a new seed moves no other until the hollow is crowded."""
        stretch = math.sqrt(self.half_height / RADIUS)
        spacing = min(6.4, (RADIUS - SEED_RADIUS - 2) * stretch / math.sqrt(max(self.count, 1)))
        spots = []
        for seed in range(self.count):
            distance, angle = spacing * math.sqrt(seed + 0.5), seed * _GOLDEN_ANGLE + self.cell
            x = self.x + distance * math.cos(angle) / stretch
            y = self.y + distance * math.sin(angle) * stretch
            spots.append((x, y, SEED_COLOURS[(seed + self.cell) % len(SEED_COLOURS)]))
        return spots


def width_of(cells: Sequence[int]) -> int:
    """The picture's width in pixels."""
    return PITCH * (len(cells) // 2 + 1) + 24


def hollows(cells: Sequence[int]) -> list[Hollow]:
    """Each of `Board.cells` in its place."""
    pits = len(cells) // 2 - 1
    placed = []
    for cell, count in enumerate(cells):
        side, pit = divmod(cell, pits + 1)
        x = 12 + PITCH * (0.5 + (pits - pit if side else pit + 1))
        down = -1 if side else 1
        label_y = _MIDDLE + down * 92
        if pit == pits:
            placed.append(Hollow(cell, SIDES[side], count, x, _MIDDLE, 72, label_y))
        else:
            y = _MIDDLE + down * 41
            placed.append(Hollow(cell, LETTERS[side][pit], count, x, y, RADIUS, label_y))
    return placed
