"""Kalah as an OpenSpiel game, and our agents as OpenSpiel's bots and policies.

Importing this module registers the game:

>>> game = pyspiel.load_game("python_kalah", {"pits": 4, "seeds": 3})
>>> state = game.new_initial_state()
>>> state.apply_action(1)  # It earns an extra turn.
>>> print(state, state.current_player())
3,0,4,4/1/3,3,3,3/0 S 0
"""

from typing import Any

import numpy as np

from kalah_env.board import Board, board_of, checked_board, view_of
from kalah_env.checks import needing_extra, one_of
from kalah_env.engine.sowing import play
from kalah_env.positions import Positions
from kalah_env.rules import LETTERS, Rules
from kalah_env.usage import count_simulated, count_sowings

with needing_extra("openspiel"):
    import pyspiel
    from open_spiel.python.observation import IIGObserverForPublicInfoGame
    from open_spiel.python.policy import Policy

__all__ = ["AgentBot", "AgentPolicy", "KalahGame", "KalahState"]

_DEFAULTS = {"pits": 6, "seeds": 4, "capture": "empty", "payoff": "outcome"}
_GAME_TYPE = pyspiel.GameType(
    short_name="python_kalah",
    long_name="Python Kalah",
    dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
    chance_mode=pyspiel.GameType.ChanceMode.DETERMINISTIC,
    information=pyspiel.GameType.Information.PERFECT_INFORMATION,
    utility=pyspiel.GameType.Utility.ZERO_SUM,
    reward_model=pyspiel.GameType.RewardModel.TERMINAL,
    max_num_players=2,
    min_num_players=2,
    provides_information_state_string=True,
    provides_information_state_tensor=True,
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=_DEFAULTS,
)


class KalahGame(pyspiel.Game):  # type: ignore[misc]
    """The game `python_kalah`. Player 0 is South, and an action is one of the mover's pits.

    Args:
        params: `pits`, `seeds` and `capture`, as in `Rules`; and `payoff`, which is "outcome"
            (+1, 0 or -1) or "margin" (the final difference in seeds).
    """

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        settings: dict[str, Any] = _DEFAULTS | (params or {})
        rules = Rules(settings["pits"], settings["seeds"], settings["capture"])
        payoff = one_of("payoff", settings["payoff"], ("outcome", "margin"))
        most = 1.0 if payoff == "outcome" else float(rules.total_seeds)
        info = pyspiel.GameInfo(
            num_distinct_actions=rules.pits,
            max_chance_outcomes=0,
            num_players=2,
            min_utility=-most,
            max_utility=most,
            utility_sum=0.0,
            # Every move stores a seed or brings seeds nearer a store. Storing one moves others
            # back by at most pits * (pits + 1) places in all.
            max_game_length=rules.total_seeds * (rules.pits + 1) ** 2,
        )
        super().__init__(_GAME_TYPE, info, params or {})
        self.rules, self.payoff, self._start = rules, payoff, Board(rules)

    def new_initial_state(self, board: Board | str | None = None) -> "KalahState":
        """The start of a game, or else the position `board`, as a `Board` or as text."""
        if isinstance(board, str):
            board = Board.parse(board, self.rules)
        return KalahState(self, self._start if board is None else checked_board(board, self.rules))

    def make_py_observer(self, kind: Any = None, params: Any = None) -> Any:
        """What OpenSpiel makes observations with. An information state is the position too."""
        if params or (kind is not None and not kind.public_info):
            return IIGObserverForPublicInfoGame(kind, params)
        return _Observer(self.rules)

    def __reduce__(self) -> tuple[Any, ...]:
        return KalahGame, (self.get_parameters(),)


class _Place:
    """Where a game stands. OpenSpiel copies it for a clone, whose moves are then simulated."""

    def __init__(self, board: Board, is_clone: bool = False) -> None:
        self.board, self.is_clone = board, is_clone

    def __deepcopy__(self, memo: object) -> "_Place":
        return _Place(self.board, is_clone=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Place, (self.board, True)


class KalahState(pyspiel.State):  # type: ignore[misc]
    """One game. `kalah_env.counting` sees its moves as played, and a clone's as simulated."""

    def __init__(self, game: KalahGame, board: Board) -> None:
        super().__init__(game)
        self._place, self._most = _Place(board), game.max_utility()

    @property
    def board(self) -> Board:
        """The position."""
        return self._place.board

    def current_player(self) -> Any:
        """0 for South and 1 for North. It stays the same after an extra turn."""
        return pyspiel.PlayerId.TERMINAL if self.board.is_over else self.board.player

    def is_terminal(self) -> bool:
        """Whether the game has ended."""
        return self.board.is_over

    def returns(self) -> list[float]:
        """South's payoff and North's. Both are 0 until the game ends."""
        margin = self.board.margin(0) if self.board.is_over else 0
        return [float(max(-self._most, min(each, self._most))) for each in (margin, -margin)]

    def _legal_actions(self, player: int) -> list[int]:
        return list(self.board.legal_actions)

    def _apply_action(self, action: int) -> None:
        board, rules = self.board, self.board.rules
        self._place.board = board_of(rules, play(rules.packed, board.packed, board.action(action)))
        (count_simulated if self._place.is_clone else count_sowings)(1)

    def _action_to_string(self, player: int, action: int) -> str:
        return LETTERS[player][action]

    def __str__(self) -> str:
        return str(self.board)


class _Observer:
    """Our observation: a player's own pits and store, then the opponent's."""

    def __init__(self, rules: Rules) -> None:
        self.tensor = np.zeros(2 * rules.pits + 2, np.float32)
        self.dict = {"observation": self.tensor}

    def set_from(self, state: KalahState, player: int) -> None:
        self.tensor[:] = np.frombuffer(view_of(state.board, player), np.uint8)

    def string_from(self, state: KalahState, player: int) -> str:
        return str(state.board)


class AgentBot(pyspiel.Bot):  # type: ignore[misc]
    """An agent as an OpenSpiel bot, for either seat.

    Args:
        agent: What `kalah_agents.make_agent` returns.
    """

    def __init__(self, agent: Any) -> None:
        super().__init__()
        self.agent = _checked_agent(agent)

    def step(self, state: KalahState) -> int:
        """The agent's move."""
        return int(self.agent._answer(Positions([_board_in(state)]))[0])

    def restart(self) -> None:
        """Tell the agent that a game begins."""
        self.agent._begin_game()

    def restart_at(self, state: KalahState) -> None:
        """The same, wherever it begins."""
        self.restart()


class AgentPolicy(Policy):  # type: ignore[misc]
    """An agent as an OpenSpiel policy, for both seats.

    Args:
        game: A `python_kalah` game.
        agent: What `kalah_agents.make_agent` returns. It must be deterministic, or state the
            probabilities by which it chooses.
    """

    def __init__(self, game: KalahGame, agent: Any) -> None:
        super().__init__(game, [0, 1])
        self.agent = _checked_agent(agent)
        if agent._remembers or not agent._knows_probabilities:
            raise ValueError(
                f"agent {agent.name!r} is no policy: it does not give a fixed probability to each "
                "move of a position. It can play as an AgentBot"
            )

    def action_probabilities(self, state: KalahState, player_id: Any = None) -> dict[int, float]:
        """The chance that the agent plays each legal action."""
        board = _board_in(state)
        chances = self.agent.probabilities_batch(Positions([board]))[0]
        return {action: float(chances[action]) for action in board.legal_actions}


def _checked_agent(agent: Any) -> Any:
    if not hasattr(agent, "_answer"):
        raise TypeError(f"expected an agent, not {type(agent).__name__}; make_agent(...) gives one")
    return agent


def _board_in(state: Any) -> Board:
    if not isinstance(state, KalahState):
        raise TypeError(f"our agents play the game python_kalah, not {state.get_game()}")
    return state.board


pyspiel.register_game(_GAME_TYPE, KalahGame)
