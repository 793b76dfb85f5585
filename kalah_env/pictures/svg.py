"""The board as SVG. It brings its own background, so it reads on light and dark pages."""

import html
import math
from collections.abc import Collection, Sequence

from kalah_env.pictures import layout
from kalah_env.pictures.layout import RADIUS


def draw_svg(cells: Sequence[int], caption: str, highlight: Collection[int] = ()) -> str:
    """A picture of `Board.cells`, with a ring round the cells in `highlight`."""
    width, height = layout.width_of(cells), layout.HEIGHT
    caption = html.escape(caption)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="16" text-anchor="middle" '
        f'fill="{layout.INK}" role="img" aria-label="Kalah board. {caption}">'
        f'<rect width="{width}" height="{height}" rx="26" fill="{layout.WOOD}"/>'
        + "".join(_hollow(each, each.cell in highlight) for each in layout.hollows(cells))
        + f'<text x="{width / 2}" y="{layout.CAPTION_Y + 5}">{caption}</text></svg>'
    )


def draw_grid(boards: Sequence[tuple[Sequence[int], str]], scale: float = 1) -> str:
    """One picture of many boards of one size, each given as its cells and a caption."""
    width, height = layout.width_of(boards[0][0]) + 10, layout.HEIGHT + 10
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


def _hollow(hollow: layout.Hollow, highlighted: bool) -> str:
    outline = f' stroke="{layout.HIGHLIGHT}" stroke-width="4"' if highlighted else ""
    seeds = "".join(
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{layout.SEED_RADIUS}" fill="{colour}"/>'
        for x, y, colour in hollow.seeds()
    )
    return (
        f'<g data-cell="{hollow.cell}" data-seeds="{hollow.count}">'
        f'<rect x="{hollow.x - RADIUS}" y="{hollow.y - hollow.half_height}" width="{2 * RADIUS}" '
        f'height="{2 * hollow.half_height}" rx="{RADIUS}" fill="{layout.HOLLOW}"{outline}/>{seeds}'
        f'<text x="{hollow.x}" y="{hollow.label_y + 5}">{hollow.name}'
        f'<tspan dx="6" font-weight="bold" fill="{layout.HIGHLIGHT}">{hollow.count}</tspan>'
        "</text></g>"
    )
