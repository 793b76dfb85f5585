"""The picture of a widget that is saved with the notebook, and shown where no widget can be.

JupyterLab hides the widgets of a notebook that it does not trust, and has none on a new kernel.
"""

import base64
import html
import json

from kalah_agents.play.session import Session
from kalah_env import Board
from kalah_env.pictures.raster import draw_png

# On a new kernel, JupyterLab puts the bare words "model not found" in the output after this one.
_HIDE_LOST_WIDGET = (
    "<style>.jp-OutputArea-child:has(.kalah-still) + * > .jupyter-widgets:not(:has(*))"
    " { display: none; }</style>"
)


def still_output(session: Session, first_seat: int, widget_id: str) -> dict[str, str]:
    """A notebook output with the position, and with words on how to get the game back.

    Args:
        session: The widget's games.
        first_seat: The side that the person gets when the cell is run again.
        widget_id: Marks the output, so that the live widget can hide it.
    """
    board, advice = session.board, _advice(session, first_seat)
    png = base64.b64encode(draw_png(board.cells, board.status())).decode()
    page = (
        f'<div class="kalah-still kalah-still-{widget_id}">{_HIDE_LOST_WIDGET}'
        f'<img src="data:image/png;base64,{png}" alt="Kalah board: {board}">'
        f"<p>{html.escape(advice)}</p></div>"
    )
    return {"text/html": page, "text/plain": f"{board.picture()}\n{advice}"}


def _advice(session: Session, first_seat: int) -> str:
    record, duel = session.record, session.duels[-1]
    moves = " ".join(record.letters)
    if session.setup.replay:
        return f"This is a still picture. Run the cell to step through the moves: {moves}"
    advice = "This is a still picture. Run the cell to play."
    if not duel.can_undo:
        return advice
    moves_suffice = record.start == Board() and duel.seat == first_seat
    text = json.dumps(moves if moves_suffice else str(record), ensure_ascii=False)
    return f"{advice} To go on with this game, first add resume={text} to KalahWidget(...)."
