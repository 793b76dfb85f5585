"""The board as pixels, with no display needed."""

import io
from collections.abc import Collection, Sequence

from PIL import Image, ImageDraw, ImageFont

from kalah_env.pictures import layout
from kalah_env.pictures.layout import RADIUS, SEED_RADIUS

_ZOOM = 2  # Drawn large and reduced, as Pillow does not smooth shapes.


def draw_image(cells: Sequence[int], caption: str, highlight: Collection[int] = ()) -> Image.Image:
    """An RGB picture of `Board.cells`, with a ring round the cells in `highlight`."""
    width = layout.width_of(cells)
    image = Image.new("RGB", (width * _ZOOM, layout.HEIGHT * _ZOOM), layout.WOOD)
    draw = ImageDraw.Draw(image)
    font = ImageFont.load_default(16 * _ZOOM)

    def box(x: float, y: float, half_width: float, half_height: float) -> list[float]:
        corners = (x - half_width, y - half_height, x + half_width, y + half_height)
        return [_ZOOM * corner for corner in corners]

    def write(x: float, y: float, text: str, colour: str) -> None:
        draw.text((x * _ZOOM, y * _ZOOM), text, colour, font, anchor="lm")

    def length(text: str) -> float:
        return draw.textlength(text, font) / _ZOOM

    for hollow in layout.hollows(cells):
        outline = layout.HIGHLIGHT if hollow.cell in highlight else None
        area = box(hollow.x, hollow.y, RADIUS, hollow.half_height)
        draw.rounded_rectangle(area, RADIUS * _ZOOM, layout.HOLLOW, outline, 4 * _ZOOM)
        for x, y, colour in hollow.seeds():
            draw.ellipse(box(x, y, SEED_RADIUS, SEED_RADIUS), colour)
        name, count = f"{hollow.name}  ", str(hollow.count)
        left = hollow.x - length(name + count) / 2
        write(left, hollow.label_y, name, layout.INK)
        write(left + length(name), hollow.label_y, count, layout.HIGHLIGHT)
    caption = caption.replace("–", "-")  # Pillow's built-in font has no dash.
    write((width - length(caption)) / 2, layout.CAPTION_Y, caption, layout.INK)
    return image.reduce(_ZOOM)


def draw_png(cells: Sequence[int], caption: str) -> bytes:
    """The picture as a small PNG file, for notebooks to store."""
    file = io.BytesIO()
    draw_image(cells, caption).quantize(128, Image.Quantize.FASTOCTREE).save(file, "PNG")
    return file.getvalue()
