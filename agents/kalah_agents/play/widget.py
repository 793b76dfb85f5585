"""The Jupyter board. Python owns the game and draws the frames; the page shows them.

JupyterLab hides the widgets of a notebook that it does not trust, and has none on a new kernel.
"""

import base64
import html
import json
from pathlib import Path
from typing import Any, Protocol

import anywidget
import traitlets
from IPython.display import display, update_display

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.matches import rules_of
from kalah_agents.play.duel import HINT_AGENT, PERSON
from kalah_agents.play.session import Session, Setup
from kalah_env import Board, GameRecord, IllegalMoveError, Rules
from kalah_env.board import Move, checked_board
from kalah_env.checks import positive_number
from kalah_env.pictures.raster import draw_png
from kalah_env.record import RecordLike, as_record
from kalah_env.rules import seat_number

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


_OTHER_OPPONENTS = ("random", "greedy", "minimax:depth=4", "minimax:depth=8", "search:ms=100")
_OPENING_SECONDS = 1.0
_NOT_LIVE = 'If the kernel is still running, the command "Trust Notebook" brings the board back.'


class _HasRecord(Protocol):
    @property
    def record(self) -> GameRecord | None: ...


class KalahWidget(anywidget.AnyWidget):
    """A board for Jupyter: play an agent, or step through a game.

    Args:
        opponent: The agent to play, as `make_agent` takes it.
        side: Yours: "south" or "north". By default South, or the side of "You" in `resume`.
        start: The position that games start from, as a `Board` or its text.
        rules: The game; by default that of `start`, of `record` or of the agents.
        record: A game to step through instead: a `GameRecord`, its text, the name of its file, or
            a result that holds one, such as a refutation from `certify`.
        resume: A game to play on from its last move, given as `record` is.
        policy: Whose probabilities stand beside the exact values; by default the opponent's.
        show_values: Whether "Show values" is ticked at first.
        hint: The agent that gives hints.
        speed: How many times faster than usual moves are animated.
        seed: Makes the agents' random choices repeatable.

    >>> widget = KalahWidget("greedy")
    >>> widget.play("c")
    >>> widget.record.letters
    ('c',)
    """

    _esm = Path(__file__).with_name("widget.js")
    _css = Path(__file__).with_name("widget.css")
    _comm_id = traitlets.Unicode().tag(sync=True)
    view: Any = traitlets.Dict().tag(sync=True)
    """What the page shows (internal)."""
    progress: Any = traitlets.Dict().tag(sync=True)
    """What is being worked out (internal)."""

    def __init__(
        self,
        opponent: AgentLike = "minimax:depth=4",
        side: str | int | None = None,
        *,
        start: Board | str | None = None,
        rules: Rules | None = None,
        record: RecordLike | _HasRecord | None = None,
        resume: RecordLike | _HasRecord | None = None,
        policy: AgentLike = None,
        show_values: bool = False,
        hint: AgentLike = HINT_AGENT,
        speed: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self._comm_id = self.model_id
        if record is not None and resume is not None:
            raise ValueError("give record= to step through a game or resume= to play on, not both")
        replay = None if record is None else _game_in(record, rules)
        opponents = [make_agent(opponent, seed)]
        judged = None if policy is None else make_agent(policy, seed)
        agents = [*opponents, *filter(None, [judged])]
        start = Board.parse(start, rules) if isinstance(start, str) else start
        played: tuple[int, ...] = ()
        if resume is not None:
            game = _game_in(resume, start.rules if start else rules_of(rules, *agents))
            if start not in (None, game.start):
                raise ValueError(f"the game to resume starts from {game.start}, not from {start}")
            start, played = game.start, game.actions
            if side is None and game.north == PERSON:
                side = "north"
        start = replay.start if replay else start or Board(rules_of(rules, *agents))
        rules_of(checked_board(start, rules).rules, *agents)
        opponents += [make_agent(s, seed) for s in _OTHER_OPPONENTS if s != agents[0].name]
        adviser, speed = make_agent(hint, seed, start.rules), positive_number("speed", speed)
        setup = Setup(start, replay, played, opponents, judged, adviser, speed, show_values)
        self._first_seat = 0 if side is None else seat_number(side)
        self._pictured: int | None = None  # The serial of the view in the notebook's picture.
        self._session = Session(setup, self._first_seat, self._publish, self._has_page())
        self._is_opening = True
        self._session.tasks.wait("reply", _OPENING_SECONDS)  # So that a still picture has it.
        self.on_msg(self._receive)

    @property
    def board(self) -> Board:
        """The position on show."""
        return self._opened().board

    @property
    def record(self) -> GameRecord:
        """The game so far, or the one being stepped through."""
        return self._opened().record

    @property
    def games(self) -> list[GameRecord]:
        """The earlier games in which you moved on this widget, and then `record`."""
        return [*(duel.record for duel in self._session.duels[:-1]), self.record]

    def play(self, move: Move) -> None:
        """Make your move, an action from 0 or a pit's letter, and wait for the opponent's reply."""
        session = self._session
        if session.setup.replay:
            raise ValueError("this widget steps through a record; make one without it to play")
        self._await_reply()
        with session.lock:
            if session.duels[-1].opponent_to_move:
                raise IllegalMoveError(f"the opponent has not replied. {self.view['note']}")
            session.sow(move)
        self._await_reply()
        if session.failure is not None and session.duels[-1].opponent_to_move:
            raise session.failure

    def close(self) -> None:
        """Remove the widget from the page, and stop what it is working out."""
        if hasattr(self, "_session"):
            self._session.interrupt()
            if self._pictured is not None:
                self._pictured = None
                update_display({}, raw=True, display_id=self._comm_id)
        super().close()

    def _has_page(self) -> bool:
        return getattr(self.comm, "kernel", None) is not None

    def _opened(self) -> Session:
        """Code that makes a widget for North expects to find the opponent's first turn played."""
        if self._is_opening:
            self._await_reply()
        return self._session

    def _await_reply(self) -> None:
        self._is_opening = False
        try:
            self._session.tasks.wait("reply")
        except KeyboardInterrupt:
            self._session.interrupt()
            raise

    def _receive(self, _widget: Any, message: Any, _buffers: Any) -> None:
        if message.get("type") == "ping":
            # Colab drops what a thread sends, so the page is told again in answer to its message.
            with self._session.lock:
                is_behind = message.get("revision") != self.view["revision"]
                self.send_state(["view", "progress"] if is_behind else ["progress"])
        else:
            self._is_opening = False
            self._session.obey(message)
        self.send({"done": message.get("id")})

    def _publish(self, name: str, value: Any) -> None:
        setattr(self, name, value)
        if self._pictured not in (None, self.view.get("serial")):
            update_display(self._take_picture(), raw=True, display_id=self._comm_id)

    def _take_picture(self) -> dict[str, str]:
        self._pictured = self.view["serial"]
        return still_output(self._session, self._first_seat, self._comm_id)

    def _ipython_display_(self, **kwargs: Any) -> None:
        """Two outputs: a picture that is saved with the notebook, and the board that hides it."""
        with self._session.lock:
            display(self._take_picture(), raw=True, display_id=self._comm_id)
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        display({**data, "text/plain": _NOT_LIVE}, raw=True, metadata=metadata)

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        board = self._session.board
        pictures = {"image/svg+xml": board.svg(), "image/png": board._repr_png_()}
        return {**data, "text/plain": board.picture(), **pictures}, metadata


def _game_in(source: Any, rules: Rules | None) -> GameRecord:
    game = getattr(source, "record", source)
    if game is None:
        raise ValueError("this result holds no game: nothing was refuted")
    return as_record(game, rules)
