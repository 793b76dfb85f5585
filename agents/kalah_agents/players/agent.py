"""What every player can do."""

import asyncio
import contextlib
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from kalah_agents.jobs.process import heed_ctrl_c
from kalah_env import Board, Positions, Rules
from kalah_env.board import checked_board
from kalah_env.checks import optional_seed
from kalah_env.engine.batch import Bools, Ints, sample
from kalah_env.positions import checked_actions, live_positions
from kalah_env.usage import count_oracle

Doubles = NDArray[np.float64]

BOT_FAULTS = (Exception, SystemExit, asyncio.CancelledError)
"""What a user's code may raise without ending the program: `sys.exit()` is a fault too."""


class AgentError(ValueError):
    """An agent raised, or answered with something that is not a legal move."""

    @classmethod
    def at(cls, name: str, board: Board | str, error: BaseException) -> "AgentError":
        """The error for agent `name`, which raised `error` in a position or a named method."""
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SystemExit):
            cause = f"it called sys.exit({'' if error.code is None else repr(error.code)})"
        return cls(f"agent {name!r} failed in {board}: {cause}")


@contextlib.contextmanager
def blamed_on(name: str, where: Board | str) -> Iterator[None]:
    """Turn whatever is raised inside into an `AgentError` of agent `name`, saying `where`."""
    try:
        yield
    except AgentError:
        raise
    except BOT_FAULTS as error:
        raise AgentError.at(name, where, error) from error


class Agent(ABC):
    """A player. Subclasses implement `choose`, and may override `seed` and `new_game`.

    One that chooses at random can override `probabilities_batch`, for an exact `exploitability`.

    Args:
        seed: Makes its random choices repeatable.

    >>> class FirstPit(Agent):
    ...     def choose(self, positions):
    ...         return positions.action_mask.argmax(axis=1)
    >>> FirstPit().act(Board())
    0
    """

    name = "agent"
    """What results and errors call it."""
    rules: Rules | None = None
    """The only rules it can play, or None if it plays any."""
    deterministic = False
    """Whether a position always gets the same answer."""

    # What referees and graders need to know. The underscores leave these names free for users.
    _searches = False
    """Whether it looks further ahead than the result of each of its moves."""
    _timed = False
    """Whether its answers depend on the clock."""
    _oracle: str | None = None
    """What it knows without a user having taught it, for `kalah_env.counting`."""
    _steps: int | None = None
    """How far training had come, if it is from a run's weights."""
    _ours = False
    """Whether its class is part of kalah-env. A subclass does not inherit this."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls._ours = vars(cls).get("_ours", False)

    def __init__(self, seed: int | None = None) -> None:
        self._random = random.Random(optional_seed(seed))

    @abstractmethod
    def choose(self, positions: Positions) -> Ints:
        """Actions, shape (n,), for n positions that `act_batch` has checked."""

    def seed(self, seed: int | None) -> None:
        """Restart its random choices from `seed`, or from fresh entropy if that is None."""
        self._random = random.Random(optional_seed(seed))

    def new_game(self) -> None:  # noqa: B027
        """Hear that a game begins. An agent that overrides this gets one game at a time."""

    @property
    def _remembers(self) -> bool:
        """Whether it keeps state through a game, so that games must not be interleaved."""
        return type(self).new_game is not Agent.new_game

    def act(self, board: Board) -> int:
        """The action for one unfinished `board`."""
        return int(self.act_batch([board])[0])

    def act_batch(self, boards: Positions | Iterable[Board]) -> Ints:
        """Actions, shape (n,), for n unfinished `boards`."""
        boards = boards if isinstance(boards, Positions) else list(boards)
        if not len(boards):
            return np.empty(0, np.int64)
        return self.choose(self._playable(boards))

    def probabilities(self, board: Board) -> tuple[float, ...]:
        """How much it favours each action in `board`, for display. The numbers sum to 1.

        They are those of `probabilities_batch`, except that a network which always plays its best
        move shows its softmax here, and a tree search its visits.
        """
        checked_board(board, self.rules, live=True)
        if type(self).probabilities_batch is Agent.probabilities_batch:
            return tuple(np.eye(board.rules.pits)[self.act(board)].tolist())
        return tuple(self.probabilities_batch(Positions([board]))[0].tolist())

    def probabilities_batch(self, positions: Positions | Iterable[Board]) -> Doubles:
        """The chance that it plays each action, shape (n, pits), in n unfinished `positions`.

        Unless it states its probabilities, each row is all on the one move that it chose this time.
        """
        positions = self._playable(positions)
        rows = np.zeros((len(positions), positions.rules.pits))
        if not self.deterministic and type(self).probabilities is not Agent.probabilities:
            for index, board in enumerate(positions):
                rows[index] = self.probabilities(board)
        elif len(positions):
            rows[np.arange(len(rows)), self._answer(positions)] = 1
        return rows

    @property
    def _knows_probabilities(self) -> bool:
        """Whether it is deterministic, or gives the probabilities by which it chooses."""
        kind = type(self)
        return (
            self.deterministic
            or kind.probabilities_batch is not Agent.probabilities_batch
            or kind.probabilities is not Agent.probabilities
        )

    @property
    def _admits_chance(self) -> bool:
        """Whether it is known to be random or to have a clock. A user's agent need not say."""
        return not self.deterministic and (self._ours or self._timed)

    def _answer(self, positions: Positions) -> Ints:
        """`act_batch` as a referee calls it: legal actions, shape (n,), for n `positions`.

        Raises:
            AgentError: With the agent's name and the position, whatever went wrong.
        """
        try:
            actions, games = self.act_batch(positions), positions.packed
            heed_ctrl_c()  # A bot's bare `except:` swallows it.
            return checked_actions(positions.rules, games, actions, allow_empty=False)[0]
        except AgentError:
            raise
        except BOT_FAULTS as error:
            for index in range(len(positions) if len(positions) > 1 else 0):
                self._answer(positions[index : index + 1])  # Finds the position at fault.
            raise AgentError.at(self.name, positions[0], error) from error

    def _reseed(self, seed: int | None) -> None:
        """`seed` as a referee calls it. A failure is an `AgentError`.

        An overridden `seed` gets 32 bits, the most that `numpy.random.seed` takes.
        """
        if seed is not None and type(self).seed is not Agent.seed:
            seed %= 1 << 32
        with blamed_on(self.name, f"seed({seed})"):
            self.seed(seed)

    def _begin_game(self) -> None:
        """`new_game` as a referee calls it. A failure is an `AgentError`."""
        with blamed_on(self.name, "new_game()"):
            self.new_game()

    def _playable(self, boards: Positions | Iterable[Board]) -> Positions:
        """`boards`, checked to be unfinished and of rules that it plays."""
        if self._oracle:
            count_oracle(self._oracle)
        return live_positions(boards, self.rules)

    def _key(self) -> int:
        """Random state to hand to a kernel."""
        return self._random.getrandbits(63)

    def __repr__(self) -> str:
        return f"<agent {self.name}>"


def evenly(chosen: Bools) -> Doubles:
    """Equal probabilities for the actions that are `chosen`, shape (n, pits)."""
    return np.asarray(chosen / chosen.sum(axis=1, keepdims=True))


class RandomAgent(Agent):
    """Any legal move, each as likely."""

    name, _ours = "random", True

    def choose(self, positions: Positions) -> Ints:
        """A random legal action, shape (n,), in each of n `positions`."""
        actions = np.empty(len(positions), np.int64)
        sample(positions.packed, self._key(), actions, 0, actions.size)
        return actions

    def probabilities_batch(self, positions: Positions | Iterable[Board]) -> Doubles:
        """The same probability for each legal action: shape (n, pits)."""
        return evenly(self._playable(positions).action_mask)
