"""The board as SVG. It brings its own background, so it reads on light and dark pages."""

import html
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
