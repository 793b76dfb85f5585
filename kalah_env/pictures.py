"""Pictures of a row of cells: text, SVG and pixels.

The last two bring their own background, so they read on light and dark pages.
"""

import html
import io
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from kalah_env.rules import LETTERS, SIDES

WOOD, HOLLOW, INK, HIGHLIGHT = "#6b4423", "#3d2512", "#fdf3e1", "#ffd23f"
SEED_COLOURS = ("#f2e3c6", "#8fd0c3", "#f0a58f", "#a9c4f0")
PITCH, RADIUS, SEED_RADIUS, HEIGHT = 76, 31, 5, 272
CAPTION_Y = 253
_MIDDLE = 122
_ZOOM = 2  # Pixels are drawn large and reduced, as Pillow does not smooth shapes.
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Hollow(NamedTuple):
    """A pit or a store, by its centre."""

    cell: int
    name: str
    held: int
    x: float
    y: float
    half_height: float
    label_y: float

    def seeds(self) -> list[tuple[float, float, str]]:
        """A sunflower spiral: a new seed moves no other until the hollow is crowded."""
        stretch = math.sqrt(self.half_height / RADIUS)
        spacing = min(6.4, (RADIUS - SEED_RADIUS - 2) * stretch / math.sqrt(max(self.held, 1)))
        spots = []
        for seed in range(self.held):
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


def draw_text(cells: Sequence[int], caption: str) -> str:
    """`Board.cells` as six lines, North on top, ending with `caption`."""
    pits = len(cells) // 2 - 1

    def row(items: Iterable[object]) -> str:
        return " " * 5 + "".join(f"{item:>4}" for item in items)

    return "\n".join(
        [
            row(reversed(LETTERS[1][:pits])) + "         North",
            row(reversed(cells[pits + 1 : -1])),
            f"[{cells[-1]:>3}]{' ' * (4 * pits + 2)}[{cells[pits]:>3}]",
            row(cells[:pits]),
            row(LETTERS[0][:pits]) + "         South",
            caption,
        ]
    )


def draw_svg(cells: Sequence[int], caption: str, highlight: Collection[int] = ()) -> str:
    """A picture of `Board.cells`, with a ring round the cells in `highlight`."""
    width, height = width_of(cells), HEIGHT
    caption = html.escape(caption)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="16" text-anchor="middle" '
        f'fill="{INK}" role="img" aria-label="Kalah board. {caption}">'
        f'<rect width="{width}" height="{height}" rx="26" fill="{WOOD}"/>'
        + "".join(_hollow(each, each.cell in highlight) for each in hollows(cells))
        + f'<text x="{width / 2}" y="{CAPTION_Y + 5}">{caption}</text></svg>'
    )


def draw_grid(boards: Sequence[tuple[Sequence[int], str]], scale: float = 1) -> str:
    """One picture of many boards of one size, each given as its cells and a caption."""
    width, height = width_of(boards[0][0]) + 10, HEIGHT + 10
    columns = math.isqrt(len(boards))
    across, down = columns * width, math.ceil(len(boards) / columns) * height
    placed = (
        f'<g transform="translate({i % columns * width} {i // columns * height})">'
        f"{draw_svg(*board)}</g>"
        for i, board in enumerate(boards)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {across} {down}" '
        f'width="{across * scale}" height="{down * scale}">{"".join(placed)}</svg>'
    )


def _hollow(hollow: Hollow, highlighted: bool) -> str:
    outline = f' stroke="{HIGHLIGHT}" stroke-width="4"' if highlighted else ""
    seeds = "".join(
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{SEED_RADIUS}" fill="{colour}"/>'
        for x, y, colour in hollow.seeds()
    )
    return (
        f'<g data-cell="{hollow.cell}" data-seeds="{hollow.held}">'
        f'<rect x="{hollow.x - RADIUS}" y="{hollow.y - hollow.half_height}" width="{2 * RADIUS}" '
        f'height="{2 * hollow.half_height}" rx="{RADIUS}" fill="{HOLLOW}"{outline}/>{seeds}'
        f'<text x="{hollow.x}" y="{hollow.label_y + 5}">{hollow.name}'
        f'<tspan dx="6" font-weight="bold" fill="{HIGHLIGHT}">{hollow.held}</tspan>'
        "</text></g>"
    )


def draw_image(cells: Sequence[int], caption: str, highlight: Collection[int] = ()) -> Any:
    """A Pillow image of `Board.cells`, with a ring round the cells in `highlight`."""
    from PIL import Image, ImageDraw, ImageFont

    width = width_of(cells)
    image = Image.new("RGB", (width * _ZOOM, HEIGHT * _ZOOM), WOOD)
    draw = ImageDraw.Draw(image)
    font = ImageFont.load_default(16 * _ZOOM)

    def box(x: float, y: float, half_width: float, half_height: float) -> list[float]:
        corners = (x - half_width, y - half_height, x + half_width, y + half_height)
        return [_ZOOM * corner for corner in corners]

    def write(x: float, y: float, text: str, colour: str) -> None:
        draw.text((x * _ZOOM, y * _ZOOM), text, colour, font, anchor="lm")

    def length(text: str) -> float:
        return draw.textlength(text, font) / _ZOOM

    for hollow in hollows(cells):
        outline = HIGHLIGHT if hollow.cell in highlight else None
        area = box(hollow.x, hollow.y, RADIUS, hollow.half_height)
        draw.rounded_rectangle(area, RADIUS * _ZOOM, HOLLOW, outline, 4 * _ZOOM)
        for x, y, colour in hollow.seeds():
            draw.ellipse(box(x, y, SEED_RADIUS, SEED_RADIUS), colour)
        name, count = f"{hollow.name}  ", str(hollow.held)
        left = hollow.x - length(name + count) / 2
        write(left, hollow.label_y, name, INK)
        write(left + length(name), hollow.label_y, count, HIGHLIGHT)
    caption = caption.replace("–", "-")  # Pillow's built-in font has no dash.
    write((width - length(caption)) / 2, CAPTION_Y, caption, INK)
    return image.reduce(_ZOOM)


def draw_png(cells: Sequence[int], caption: str) -> bytes:
    """The picture as a small PNG file, for notebooks to store."""
    file = io.BytesIO()
    draw_image(cells, caption).quantize(128, method=2).save(file, "PNG")  # 2 is the fast octree.
    return file.getvalue()
