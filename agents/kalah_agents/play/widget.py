"""The Jupyter board. Python owns the game and draws the frames; the page shows them."""

from functools import partial
from pathlib import Path
from typing import Any, Protocol

import anywidget
import traitlets

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.matches.match import rules_of
from kalah_agents.play.duel import HINT_AGENT
from kalah_agents.play.session import Session, Setup
from kalah_env import Board, GameRecord, IllegalMoveError, Rules
from kalah_env.board import Move, checked_board
from kalah_env.checks import positive_number
from kalah_env.record import RecordLike, as_record
from kalah_env.rules import seat_number

_OTHER_OPPONENTS = ("random", "greedy", "minimax:depth=4", "minimax:depth=8", "search:ms=100")
_OPENING_SECONDS = 1.0


class _HasRecord(Protocol):
    @property
    def record(self) -> GameRecord | None: ...


class KalahWidget(anywidget.AnyWidget):
    """A board for Jupyter: play an agent, or step through a game.

    Args:
        opponent: The agent to play, as `make_agent` takes it.
        side: Yours: "south" or "north".
        start: The position that games start from, as a `Board` or its text.
        rules: The game; by default that of `start`, of `record` or of the agents.
        record: A game to step through instead: a `GameRecord`, its text, the name of its file, or
            a result that holds one, such as a refutation from `certify`.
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
    _ipython_display_ = None  # That of ipywidgets 7 would hide the still picture.
    _comm_id = traitlets.Unicode().tag(sync=True)
    view: Any = traitlets.Dict().tag(sync=True)
    """What the page shows (internal)."""
    progress: Any = traitlets.Dict().tag(sync=True)
    """What is being worked out (internal)."""

    def __init__(
        self,
        opponent: AgentLike = "minimax:depth=4",
        side: str | int = "south",
        *,
        start: Board | str | None = None,
        rules: Rules | None = None,
        record: RecordLike | _HasRecord | None = None,
        policy: AgentLike = None,
        show_values: bool = False,
        hint: AgentLike = HINT_AGENT,
        speed: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self._comm_id = self.model_id
        replay = None if record is None else _game_in(record, rules)
        opponents = [make_agent(opponent, seed)]
        judged = None if policy is None else make_agent(policy, seed)
        agents = [*opponents, *filter(None, [judged])]
        start = Board.parse(start, rules) if isinstance(start, str) else start
        start = replay.start if replay else start or Board(rules_of(rules, *agents))
        rules_of(checked_board(start, rules).rules, *agents)
        opponents += [make_agent(s, seed) for s in _OTHER_OPPONENTS if s != agents[0].name]
        adviser, speed = make_agent(hint, seed, start.rules), positive_number("speed", speed)
        setup = Setup(start, replay, opponents, judged, adviser, speed, show_values)
        self._session = Session(setup, seat_number(side), partial(setattr, self), self._has_page())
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
        self._is_opening = False
        self._session.obey(message)
        self.send({"done": message.get("id")})

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        board = self._session.board
        pictures = {"image/svg+xml": board.svg(), "image/png": board._repr_png_()}
        return {**data, "text/plain": board.picture(), **pictures}, metadata


def _game_in(source: Any, rules: Rules | None) -> GameRecord:
    game = getattr(source, "record", source)
    if game is None:
        raise ValueError("this result holds no game to step through: nothing was refuted")
    return as_record(game, rules)
