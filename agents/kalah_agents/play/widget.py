"""The Jupyter board. Python owns the game and draws the frames; the page shows them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from kalah_agents.agent import Agent
from kalah_agents.evaluation.match import rules_of
from kalah_agents.play.duel import HINT_AGENT, Duel
from kalah_agents.play.frames import Frame, move_frames, still
from kalah_agents.players.spec import AgentLike, make_agent
from kalah_agents.solver.perfect import shared_solver
from kalah_env import Board, GameRecord, Rules
from kalah_env.board import Move, checked_board
from kalah_env.checks import positive_number
from kalah_env.pictures.svg import draw_svg
from kalah_env.rules import SIDES, seat_number

_OTHER_OPPONENTS = ("random", "greedy", "minimax:depth=4", "minimax:depth=8", "search:ms=100")
_OVERLAY_SECONDS = 15


class KalahWidget(anywidget.AnyWidget):
    """Play `opponent` from `side`, or step through a `record`.

    "Show values" sets the exact margin of each move beside the probabilities of `policy`, which
    is the opponent unless given. `speed` scales the animation.
    """

    _esm = Path(__file__).with_name("widget.js")
    _css = Path(__file__).with_name("widget.css")
    view: Any = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        opponent: AgentLike = "minimax:depth=4",
        side: str | int = "south",
        *,
        start: Board | None = None,
        rules: Rules | None = None,
        record: GameRecord | str | None = None,
        policy: AgentLike = None,
        show_values: bool = False,
        hint: AgentLike = HINT_AGENT,
        speed: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        if record is not None and not isinstance(record, GameRecord):
            record = GameRecord.parse(record, rules)
        self._replay, self._cursor = record, 0
        self._opponents = [make_agent(opponent, seed)]
        self._policy = None if policy is None else make_agent(policy, seed)
        agents = [*self._opponents, *filter(None, [self._policy])]
        start = record.start if record else start or Board(rules_of(rules, *agents))
        self._start = checked_board(start, rules)
        rules_of(start.rules, *agents)
        self._opponents += [make_agent(s, seed) for s in _OTHER_OPPONENTS if s != agents[0].name]
        self._hint, self._speed = hint, positive_number("speed", speed)
        self._show_values = show_values
        self._begin(self._opponents[0], seat_number(side))
        self.on_msg(self._receive)

    @property
    def board(self) -> Board:
        """The position on show."""
        return self._replay.boards[self._cursor] if self._replay else self._duel.board

    @property
    def record(self) -> GameRecord:
        """The game so far, or the one being stepped through."""
        return self._replay or self._duel.record

    def play(self, move: Move) -> None:
        """Make your move, as a click does; the opponent replies."""
        if self._replay:
            raise ValueError("this widget steps through a record; make one without it to play")
        self._sow(self.board.action(move))
        self._let_opponent_reply()

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return {
            **data,
            "text/plain": self.board.picture(),
            "image/svg+xml": self.board.svg(),
        }, metadata

    def _begin(self, opponent: Agent, seat: int) -> None:
        self._duel = Duel(opponent, seat, self._start, self._hint)
        self._publish()
        if not self._replay:
            self._let_opponent_reply()

    def _sow(self, action: int) -> None:
        frames = list(move_frames(self.board, action))
        self._duel.play(action)
        self._publish(frames)

    def _let_opponent_reply(self) -> None:
        while self._duel.opponent_to_move:
            self._sow(self._duel.opponents_move())

    def _receive(self, _widget: Any, message: Any, _buffers: Any) -> None:
        """Do what the page asks, unless it was looking at an older view."""
        if message.get("serial") != self.view["serial"]:
            return
        try:
            self._obey(message.get("type"), message)
        except Exception as error:  # The kernel's own report of it would go unseen.
            self._show_values = False
            self._publish(note=str(error))

    def _obey(self, command: str, message: dict[str, Any]) -> None:
        playable = self._playable()
        if command == "values":
            self._show_values = bool(message["on"])
            self._publish()
        elif command == "seek" and self._replay:
            target = min(max(int(message["move"]), 0), len(self._replay.actions))
            is_next = target == self._cursor + 1
            frames = move_frames(self.board, self._replay.actions[target - 1]) if is_next else ()
            self._cursor = target
            self._publish(frames)
        elif command == "move" and message["cell"] in playable:
            self.play(playable[message["cell"]])
        elif command == "hint" and playable:
            action = self._duel.hint()
            origin = self.board.explain(action).origin
            self._publish(note=f"Try {self.board.letter(action)}.", highlight=(origin,))
        elif command == "new":
            self._begin(self._opponents[message["opponent"]], seat_number(message["seat"]))
        else:
            if command == "undo":
                self._duel.undo()
            self._publish()

    def _playable(self) -> dict[int, int]:
        """The cells that may be clicked, and their actions."""
        board = self.board
        if self._replay or board.player != self._duel.seat:
            return {}
        return {board.explain(action).origin: action for action in board.legal_actions}

    def _publish(
        self, frames: Iterable[Frame] = (), note: str = "", highlight: tuple[int, ...] = ()
    ) -> None:
        board, record, duel = self.board, self.record, self._duel
        waiting = not self._replay and duel.opponent_to_move and not note
        names = record.south, record.north
        self.view = {
            "serial": self.view.get("serial", 0) + 1,
            "frames": [
                {"svg": draw_svg(*frame[:3]), "ms": frame.milliseconds / self._speed}
                for frame in (*frames, still(board, highlight))
            ],
            "playable": [
                {"cell": cell, "letter": board.letter(action), "action": action}
                for cell, action in self._playable().items()
            ],
            "players": [f"{s}: {n}" if n else s for s, n in zip(SIDES, names, strict=True)],
            "moves": record.letters,
            "cursor": self._cursor if self._replay else len(record.actions),
            "replay": self._replay is not None,
            "waiting": waiting,
            "note": f"{duel.opponent.name} is thinking…" if waiting else note,
            "can_undo": duel.can_undo,
            "seat": duel.seat,
            "opponents": [agent.name for agent in self._opponents],
            "opponent": self._opponents.index(duel.opponent),
            "show_values": self._show_values,
            "policy": (self._policy or duel.opponent).name,
            "values": self._values() if self._show_values and not waiting else [],
        }

    def _values(self) -> list[dict[str, Any]]:
        board = self.board
        if board.is_over:
            return []
        probabilities = (self._policy or self._duel.opponent).probabilities(board)
        solution = shared_solver(board.rules).solve(board, _OVERLAY_SECONDS)
        return [
            {
                "letter": board.letter(action),
                "probability": probabilities[action],
                "margin": str(bounds),
                "best": bounds.lower == solution.value.upper,
            }
            for action, bounds in enumerate(solution.action_values)
            if bounds is not None
        ]
