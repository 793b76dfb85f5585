"""What every player can do."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from kalah_env import Board, Positions, Rules
from kalah_env.board import checked_board
from kalah_env.checks import optional_seed
from kalah_env.engine.batch import Ints, sample
from kalah_env.positions import live_positions


class AgentError(ValueError):
    """An agent raised, or answered with something that is not a legal move."""

    @classmethod
    def at(cls, name: str, board: Board, error: BaseException) -> "AgentError":
        return cls(f"agent {name!r} failed in {board}: {type(error).__name__}: {error}")


class Agent(ABC):
    """A player. Subclasses implement `choose`."""

    name = "agent"
    rules: Rules | None = None
    """The only rules it can play, or None if it plays any."""
    deterministic = False
    """Whether a position always gets the same answer."""

    def __init__(self, seed: int | None = None) -> None:
        self._random = random.Random(optional_seed(seed))

    def seed(self, seed: int | None) -> None:
        self._random = random.Random(optional_seed(seed))

    def act(self, board: Board) -> int:
        """The action for one position."""
        return int(self.act_batch([board])[0])

    def act_batch(self, boards: Positions | Iterable[Board]) -> Ints:
        """An action for each of many unfinished positions."""
        boards = boards if isinstance(boards, Positions) else list(boards)
        if not len(boards):
            return np.empty(0, np.int64)
        return self.choose(live_positions(boards, self.rules))

    def probabilities(self, board: Board) -> tuple[float, ...]:
        """A probability per action. An agent with no policy of its own puts all on its choice."""
        checked_board(board, self.rules, live=True)
        return tuple(np.eye(board.rules.pits)[self.act(board)].tolist())

    @abstractmethod
    def choose(self, positions: Positions) -> Ints:
        """Answer positions that `act_batch` has checked."""

    def _key(self) -> int:
        """Random state to hand to a kernel."""
        return self._random.getrandbits(63)

    def __repr__(self) -> str:
        return f"<agent {self.name}>"


class RandomAgent(Agent):
    """Any legal move, each as likely."""

    name = "random"

    def choose(self, positions: Positions) -> Ints:
        actions = np.empty(len(positions), np.int64)
        sample(positions.packed, self._key(), actions, 0, actions.size)
        return actions

    def probabilities(self, board: Board) -> tuple[float, ...]:
        mask = live_positions([board]).action_mask[0]
        return tuple((mask / mask.sum()).tolist())
