"""The Jupyter board. Python owns the game and draws the frames; the page shows them.

JupyterLab hides the widgets of a notebook that it does not trust, and has none on a new kernel.
"""

import base64
import html
import json
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import display, update_display

from kalah_agents.loading.spec import AgentLike, BuiltIn, make_agent
from kalah_agents.matches import rules_of
from kalah_agents.play.duel import DEFAULT_OPPONENT, HINT_AGENT
from kalah_agents.play.session import Session
from kalah_env import Board, GameRecord, IllegalMoveError, Rules
from kalah_env.board import Move, checked_board
from kalah_env.checks import positive_number
from kalah_env.pictures import draw_png
from kalah_env.record import as_record
from kalah_env.rules import seat_number

GameLike = Any
"""A `GameRecord`, its text, the name of its file, or a result whose `record` is one."""

# On a new kernel, JupyterLab puts the bare words "model not found" in the output after this one.
_HIDE_LOST_WIDGET = (
    "<style>.jp-OutputArea-child:has(.kalah-still) + * > .jupyter-widgets:not(:has(*))"
    " { display: none; }</style>"
)
_NOT_LIVE = 'If the kernel is still running, the command "Trust Notebook" brings the board back.'
_OPPONENTS = ("random", "greedy", "minimax:depth=4", "minimax:depth=8", "search:ms=100")
_OPENING_SECONDS = 1.0


class KalahWidget(anywidget.AnyWidget):
    """A board for Jupyter: play an agent, or step through a game.

    Args:
        opponent: The agent to play, as `make_agent` takes it; by default "minimax:depth=4".
        side: Yours: "south" or "north".
        start: The position that games start from, as a `Board` or its text.
        rules: The game; by default that of `start`, of `record` or of the agents.
        record: A game to step through instead: a `GameRecord`, its text, the name of its file, or
            a result that holds one, such as a refutation from `certify`.
        resume: A game to play on from its last move, given as `record` is. If it names "You", it
            brings back your side, and its opponent too if that is in the board's list.
        policy: Whose probabilities stand beside the exact values; by default the opponent's.
            A `record` shows none unless you give this or `opponent`.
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
    _picture: Any = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        opponent: AgentLike = None,
        side: str | int = "south",
        *,
        start: Board | str | None = None,
        rules: Rules | None = None,
        record: GameLike = None,
        resume: GameLike = None,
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
        first = make_agent(DEFAULT_OPPONENT if opponent is None else opponent, seed)
        judged = None if policy is None else make_agent(policy, seed)
        if replay and opponent is not None:
            judged = judged or first
        agents = first, judged or first
        start = Board.parse(start, rules) if isinstance(start, str) else start
        if resume is None:
            game = replay or GameRecord((), start or Board(rules_of(rules, *agents)))
        else:
            game = _game_in(resume, start.rules if start else rules_of(rules, *agents))
            if start not in (None, game.start):
                raise ValueError(f"the game to resume starts from {game.start}, not from {start}")
        rules = rules_of(checked_board(game.start, rules).rules, *agents)
        others = [make_agent(BuiltIn(name), seed) for name in _OPPONENTS if name != first.name]
        self._pictured: int | None = None  # The serial of the view in the notebook's picture.
        self._session = Session(
            game=game,
            is_replay=replay is not None,
            seat=seat_number(side),
            opponents=[first, *others],
            policy=judged,
            adviser=make_agent(hint, seed, rules),
            speed=positive_number("speed", speed),
            show_values=show_values,
            publish=self._publish,
            is_live=self._has_page(),
        )
        self._session.tasks.wait("reply", _OPENING_SECONDS)  # So that a still picture has it.
        self.on_msg(self._receive)

    @property
    def board(self) -> Board:
        """The position on show, once the opponent has replied."""
        return self._settled().board

    @property
    def record(self) -> GameRecord:
        """The game up to `board`, or the one being stepped through."""
        return self._settled().record

    @property
    def games(self) -> list[GameRecord]:
        """The earlier games in which you moved on this widget, and then `record`."""
        return [*(duel.record for duel in self._session.duels[:-1]), self.record]

    def play(self, move: Move) -> None:
        """Make your move, an action from 0 or a pit's letter, and wait for the opponent's reply."""
        session = self._settled()
        if session.is_replay:
            raise ValueError("this widget steps through a record; make one without it to play")
        with session.lock:
            if session.duel.opponent_to_move:
                raise IllegalMoveError(f"the opponent has not replied. {self.view['note']}")
            session.sow(move)
        self._settled()
        if session.failure is not None and session.duel.opponent_to_move:
            raise session.failure

    def close(self) -> None:
        """Remove the widget from the page, and stop what it is working out."""
        if hasattr(self, "_session"):
            self._session.interrupt()
            if self._pictured is not None:
                self._pictured, self._picture = None, {}
                update_display({}, raw=True, display_id=self._comm_id)
        super().close()

    def _has_page(self) -> bool:
        return getattr(self.comm, "kernel", None) is not None

    def _settled(self) -> Session:
        try:
            self._session.tasks.wait("reply")
        except KeyboardInterrupt:
            self._session.interrupt()
            raise
        return self._session

    def _receive(self, _widget: Any, message: Any, _buffers: Any) -> None:
        if message.get("type") == "ping":
            # Colab drops what a thread sends, so the page is told again in answer to its message.
            with self._session.lock:
                is_behind = message.get("revision") != self.view["revision"]
                self.send_state(["view", "progress"] if is_behind else ["progress"])
        else:
            self._session.obey(message)
        self.send({"done": message.get("id")})

    def _publish(self, name: str, value: Any) -> None:
        setattr(self, name, value)
        if self._pictured not in (None, self.view.get("serial")):
            update_display(self._take_picture(), raw=True, display_id=self._comm_id)

    def _take_picture(self) -> Any:
        """An output with the position, and with words on how to get the game back."""
        board, advice = self._session.board, _advice(self._session)
        png = base64.b64encode(draw_png(board.cells, board.status())).decode()
        page = (
            f'<div class="kalah-still kalah-still-{self._comm_id}">{_HIDE_LOST_WIDGET}'
            f'<img src="data:image/png;base64,{png}" alt="Kalah board: {board}">'
            f"<p>{html.escape(advice)}</p></div>"
        )
        self._pictured = self.view["serial"]
        # A reloaded JupyterLab ignores `update_display`, so there the page stores this itself.
        self._picture = {"text/html": page, "text/plain": f"{board.picture()}\n{advice}"}
        return self._picture

    def _ipython_display_(self, **kwargs: Any) -> None:
        """Two outputs: a picture that is saved with the notebook, and the board that hides it."""
        with self._session.lock:
            display(self._take_picture(), raw=True, display_id=self._comm_id)
        data, metadata = self._repr_mimebundle_(**kwargs) or ({}, {})
        display({**data, "text/plain": _NOT_LIVE}, raw=True, metadata=metadata)


def _advice(session: Session) -> str:
    record, duel = session.record, session.duel
    moves = " ".join(record.letters)
    if session.is_replay:
        return f"This is a still picture. Run the cell to step through the moves: {moves}"
    advice = "This is a still picture. Run the cell to play."
    if not duel.can_undo:
        return advice
    cell_says_the_rest = duel.seat == session.seat and duel.opponent is session.opponents[0]
    text = moves if cell_says_the_rest and record.start == Board() else str(record)
    quoted = json.dumps(text, ensure_ascii=False)
    return f"{advice} To go on with this game, first set resume={quoted} in KalahWidget(...)."


def _game_in(source: GameLike, rules: Rules | None) -> GameRecord:
    game = getattr(source, "record", source)
    if game is None:
        raise ValueError("this result holds no game: nothing was refuted")
    return as_record(game, rules)
