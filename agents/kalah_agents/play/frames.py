"""A move as a series of pictures: the sowing, then any capture, extra turn and sweep."""

from collections.abc import Iterator
from typing import NamedTuple

from PIL.Image import Dither

from kalah_env import Board
from kalah_env.files import PathLike, replacing
from kalah_env.pictures import draw_image
from kalah_env.record import RecordLike, as_record
from kalah_env.rules import SIDES

_SEED_MS, _PAUSE_MS = 170, 750


class Frame(NamedTuple):
    """One picture: `Board.cells`, a caption, the cells to ring, and how long it stays."""

    cells: tuple[int, ...]
    caption: str
    highlight: tuple[int, ...] = ()
    milliseconds: int = _PAUSE_MS


def still(board: Board, highlight: tuple[int, ...] = ()) -> Frame:
    """A position at rest."""
    return Frame(board.cells, board.status(), highlight)


def move_frames(board: Board, action: int) -> Iterator[Frame]:
    """The pictures from `board` up to, but without, the position after `action`."""
    sowing, pits, cells = board.explain(action), board.rules.pits, list(board.cells)
    side, store = SIDES[board.player], board.player * (pits + 1) + pits
    title = f"{side} sows {board.letter(action)}"
    yield Frame(board.cells, title, (sowing.origin,), 2 * _SEED_MS)
    cells[sowing.origin] = 0
    for sown, cell in enumerate(sowing.path, 1):
        cells[cell] += 1
        yield Frame(tuple(cells), f"{title}: {len(sowing.path) - sown} in hand", (cell,), _SEED_MS)
    if sowing.captured:
        emptied = sowing.path[-1], 2 * pits - sowing.path[-1]
        caption = f"{side} captures {sowing.captured}"
        yield Frame(tuple(cells), caption, emptied)
        cells[emptied[0]] = cells[emptied[1]] = 0
        cells[store] += sowing.captured
        yield Frame(tuple(cells), caption, (store,))
    if sowing.extra_turn:
        yield Frame(tuple(cells), f"Last seed in the store: {side} moves again", (store,))
    elif tuple(cells) != sowing.result.cells:
        swept = tuple(
            cell for cell, count in enumerate(sowing.result.cells) if count != cells[cell]
        )
        yield Frame(tuple(cells), "One row is empty: the other goes to its store", swept)


def save_gif(game: RecordLike, path: PathLike) -> None:
    """Save a game as an animated GIF.

    Args:
        game: A `GameRecord`, its text, or the name of its file.
        path: The file to write.
    """
    record = as_record(game)
    frames = [still(record.start)]
    for board, action in zip(record.boards, record.actions, strict=False):
        frames += move_frames(board, action)
    frames.append(still(record.final)._replace(milliseconds=4 * _PAUSE_MS))
    palette = draw_image(*frames[1][:3]).quantize(64)
    first, *rest = (
        draw_image(*frame[:3]).quantize(palette=palette, dither=Dither.NONE) for frame in frames
    )
    durations = [frame.milliseconds for frame in frames]
    with replacing(path) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
