"""What the widget shows, and how each command changes it."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from kalah_agents.play.background import Task, Tasks
from kalah_agents.play.duel import PERSON, Duel
from kalah_agents.play.frames import Frame, move_frames, still
from kalah_agents.players.agent import Agent, AgentError
from kalah_agents.players.perfect import shared_solver
from kalah_agents.solver.prover import Bounds
from kalah_agents.solver.solver import Solution
from kalah_env import Board, GameRecord
from kalah_env.board import Move
from kalah_env.pictures import draw_svg
from kalah_env.rules import SIDES, seat_number

MAX_SECONDS = 60


def _solve(board: Board) -> Solution:
    return shared_solver(board.rules).solve(board, MAX_SECONDS)


def margin_text(bounds: Bounds | None, solving: bool) -> str:
    """What is known so far of a move's final margin."""
    if bounds is None:
        return "solving…" if solving else "not solved"
    if bounds.exact is None:
        return f"not solved: between {bounds.lower:+} and {bounds.upper:+}"
    return str(bounds)


@dataclass(eq=False)
class Session:
    """The games on one widget. Its `game` is stepped through if `is_replay`, and else played on.

    `publish(name, value)` sends the page its "view" or "progress".
    """

    game: GameRecord
    is_replay: bool
    seat: int
    opponents: list[Agent]
    policy: Agent | None
    adviser: Agent
    speed: float
    show_values: bool
    publish: Callable[[str, Any], None]
    is_live: bool

    def __post_init__(self) -> None:
        self.lock = threading.RLock()
        self.tasks = Tasks(self.lock, self._show_progress, self.interrupt, self.is_live)
        self.failure: BaseException | None = None  # The error that the page shows.
        self._solution: Solution | None = None
        names, seat, opponent = [self.game.south, self.game.north], self.seat, self.opponents[0]
        if names.count(PERSON) == 1:  # The players that a record names keep their seats.
            seat = names.index(PERSON)
            opponent = {each.name: each for each in self.opponents}.get(names[1 - seat], opponent)
        self.duels = [Duel(opponent, seat, self.game, self.adviser)]
        self._cursor = self._serial = self._revision = 0
        with self.lock:
            self._arrive()

    @property
    def duel(self) -> Duel:
        """The game being played."""
        return self.duels[-1]

    @property
    def board(self) -> Board:
        """The position on show."""
        return self.game.boards[self._cursor] if self.is_replay else self.duel.board

    @property
    def record(self) -> GameRecord:
        """The game on show."""
        return self.game if self.is_replay else self.duel.record

    def obey(self, message: dict[str, Any]) -> None:
        """Do what the page asks. A failure is shown there, as the kernel's report goes unseen."""
        with self.lock:
            try:
                self._obey(message["type"], message)
            except (Exception, KeyboardInterrupt) as error:
                self._fail(error)
                self._show()

    def sow(self, move: Move) -> None:
        """Play for the side to move, and draw the move before anything else is worked out."""
        frames = list(move_frames(self.board, self.board.action(move)))
        was_ours = bool(self._playable())
        self.duel.play(move)
        self._arrive(frames, extra_turn=was_ours and bool(self._playable()))

    def interrupt(self, reason: str = "Interrupted") -> None:
        """End whatever is being worked out. A stopped solve still brings its bounds."""
        with self.lock:
            if self.tasks.progress is not None:
                self.tasks.stop()
                self.tasks.drop("reply", "hint", "policy")
                self._note, self.failure = f"{reason}.", None
                self._show()

    def _obey(self, command: str, message: dict[str, Any]) -> None:
        replay, duel, playable = self.is_replay, self.duel, self._playable()
        if command == "move" and message["serial"] == self._serial and message["cell"] in playable:
            self.sow(playable[message["cell"]])
        elif command in ("seek", "step") and replay:
            self._seek(int(message["move"]) + (self._cursor if command == "step" else 0))
        elif command == "hint" and playable and "hint" not in self.tasks:
            self._start("hint", "Looking for a hint", duel.adviser, duel.hint, self._suggest)
        elif command == "undo" and not replay and self._can_undo():
            if duel.can_undo:
                duel.undo()
            else:  # It takes back "New game".
                self.duels.pop()
            self._arrive()
        elif command == "new" and not replay:
            opponent, seat = self.opponents[message["opponent"]], seat_number(message["seat"])
            self.duels = [each for each in self.duels if each.can_undo]
            self.duels.append(Duel(opponent, seat, GameRecord((), duel.record.start), duel.adviser))
            self._arrive(note="Undo brings the last game back." if len(self.duels) > 1 else "")
        elif command == "values":
            self.show_values = bool(message["on"])
            self.tasks.drop("policy", "solve")
            if not self._awaits_reply():
                self._note, self.failure = "", None
            self._work_out()
        elif command == "resume":
            self._note, self.failure, self._solution = "", None, None
            self._work_out()
        elif command == "stop":
            self.interrupt("Stopped")

    def _seek(self, move: int) -> None:
        actions = self.game.actions
        target = min(max(move, 0), len(actions))
        if target != self._cursor:
            is_next = target == self._cursor + 1
            frames = list(move_frames(self.board, actions[target - 1])) if is_next else []
            self._cursor = target
            self._arrive(frames)

    def _arrive(
        self, frames: Iterable[Frame] = (), note: str = "", extra_turn: bool = False
    ) -> None:
        """A new position: all that was known or being worked out belongs to the last one."""
        self.tasks.drop("reply", "hint", "policy", "solve")
        self._serial += 1
        self._note, self._extra_turn = note, extra_turn
        self._highlight: tuple[int, ...] = ()
        self._probabilities: tuple[float, ...] | None = None
        self._solution = None
        self.failure = None
        self._work_out(frames)

    def _work_out(self, frames: Iterable[Frame] = ()) -> None:
        duel, policy = self.duel, self._policy()
        self._show(frames, starting=True)
        if self._awaits_reply():
            if "reply" not in self.tasks:
                label = f"{duel.opponent.name} is thinking"
                self._start("reply", label, duel.opponent, duel.opponents_move, self.sow)
        elif self._shows_values():
            if self._solution is None and "solve" not in self.tasks:
                self._start("solve", "Solving", None, _solve, self._keep_solution)
            if policy and self._probabilities is None and "policy" not in self.tasks:
                keep = partial(setattr, self, "_probabilities")
                self._start("policy", f"Asking {policy.name}", policy, policy.probabilities, keep)
            self._show()

    def _start(
        self,
        kind: str,
        label: str,
        agent: Agent | None,
        work: Callable[[Board], Any],
        use: Callable[[Any], None],
    ) -> None:
        def finish(result: Any, error: BaseException | None) -> None:
            if error is None:
                use(result)
            elif not task.stop.is_set():
                culprit = None if isinstance(error, AgentError) else agent
                self._fail(AgentError.at(culprit.name, board, error) if culprit else error)
            self._show()

        board = self.board
        task = Task(label, agent, lambda: work(board), finish)
        self.tasks.start(kind, task)

    def _keep_solution(self, solution: Solution) -> None:
        self._solution = solution
        if not solution.complete and solution.seconds >= MAX_SECONDS:
            self._note = f"The solver ran out of time after {MAX_SECONDS} seconds."

    def _suggest(self, action: int) -> None:
        self._note, self.failure = f"Try {self.board.letter(action)}.", None
        self._highlight = (self.board.explain(action).origin,)

    def _fail(self, error: BaseException) -> None:
        name = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        self._note, self.failure = f"{name}{error}"[:1000], error

    def _policy(self) -> Agent | None:
        return self.policy or (None if self.is_replay else self.duel.opponent)

    def _awaits_reply(self) -> bool:
        return not self.is_replay and self.duel.opponent_to_move

    def _shows_values(self) -> bool:
        return self.show_values and not self.board.is_over and not self._awaits_reply()

    def _can_undo(self) -> bool:
        return self.duel.can_undo or (len(self.duels) > 1 and not self.duel.has_begun)

    def _playable(self) -> dict[int, int]:
        """The cells that may be clicked, and their actions."""
        board = self.board
        if self.is_replay or board.player != self.duel.seat:
            return {}
        return {board.explain(action).origin: action for action in board.legal_actions}

    def _value_row(self, action: int, solving: bool) -> dict[str, Any]:
        solution, chances = self._solution, self._probabilities
        bounds = solution.action_values[action] if solution else None
        return {
            "letter": self.board.letter(action),
            "probability": None if chances is None else float(chances[action]),
            "margin": margin_text(bounds, solving),
            "best": bool(solution and bounds and bounds.lower == solution.value.upper),
        }

    def _show_progress(self) -> None:
        label, fraction = self.tasks.progress or ("", None)
        self.publish("progress", {"label": label, "percent": fraction and int(100 * fraction)})

    def _show(self, frames: Iterable[Frame] = (), starting: bool = False) -> None:
        """Publish the view. With `starting`, the tasks that the position needs are about to run."""
        board, record, duel = self.board, self.record, self.duel
        waiting = self._awaits_reply() and (starting or "reply" in self.tasks)
        actions = board.legal_actions if self._shows_values() else ()
        rows = [self._value_row(action, starting or "solve" in self.tasks) for action in actions]
        unsolved = any(row["margin"].startswith("not solved") for row in rows)
        names = record.south, record.north
        self._revision += 1
        view = {
            "revision": self._revision,
            "serial": self._serial,
            "frames": [
                {"svg": draw_svg(*frame[:3]), "ms": frame.milliseconds / self.speed}
                for frame in (*frames, still(board, self._highlight))
            ],
            "playable": [
                {"cell": cell, "letter": board.letter(action), "action": action}
                for cell, action in self._playable().items()
            ],
            "extra_turn": self._extra_turn,
            "players": [f"{s}: {n}" if n else s for s, n in zip(SIDES, names, strict=True)],
            "moves": record.letters,
            "record": str(record),
            "cursor": self._cursor if self.is_replay else len(record.actions),
            "replay": self.is_replay,
            "waiting": waiting,
            "can_resume": unsolved or (self._awaits_reply() and not waiting),
            "note": self._note,
            "is_error": self.failure is not None,
            "can_undo": self._can_undo(),
            "seat": duel.seat,
            "opponents": [agent.name for agent in self.opponents],
            "opponent": self.opponents.index(duel.opponent),
            "show_values": self.show_values,
            "policy": policy.name if (policy := self._policy()) else "",
            "mover": SIDES[board.player],
            "values": rows,
        }
        self.publish("view", view)
        self._show_progress()
