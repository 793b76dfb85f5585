"""Users' own functions and objects as agents."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kalah_agents.players.agent import BOT_FAULTS, Agent, AgentError, Doubles
from kalah_env import Board, Positions
from kalah_env.engine.batch import Ints
from kalah_env.positions import checked_actions


class CallableAgent(Agent):
    """A user's bot.

    Args:
        policy: A function from a Board to a move, or an object with `act(board)` or
            `act_batch(positions)`. Its `name`, `deterministic`, `seed(n)`, `new_game()`, and
            `probabilities_batch(positions)` or `probabilities(board)` are used if it has them.
        seed: Handed to the policy's `seed`, cut to 32 bits.
    """

    def __init__(self, policy: Any, seed: int | None = None) -> None:
        super().__init__(seed)
        self.policy = policy
        fallback = getattr(policy, "__name__", type(policy).__name__)
        self.name = str(getattr(policy, "name", fallback))
        self.deterministic = getattr(policy, "deterministic", False) is True
        if seed is not None:
            self._reseed(seed)

    def seed(self, seed: int | None) -> None:
        """Pass `seed` on to the policy, cut to 32 bits."""
        if self._has("seed"):
            self.policy.seed(seed and seed % (1 << 32))

    @property
    def _remembers(self) -> bool:
        """Whether the policy has a `new_game` method."""
        return self._has("new_game")

    def new_game(self) -> None:
        """Tell the policy that a game begins, if it asks to know."""
        if self._remembers:
            self.policy.new_game()

    @property
    def _knows_probabilities(self) -> bool:
        """Whether the policy is deterministic, or has a method for its probabilities."""
        return self.deterministic or self._has("probabilities_batch") or self._has("probabilities")

    @property
    def _admits_chance(self) -> bool:
        """Whether the policy says `deterministic = False`."""
        return getattr(self.policy, "deterministic", None) is False

    def probabilities_batch(self, positions: Positions | Iterable[Board]) -> Doubles:
        """The policy's own probabilities, if it gives any: shape (n, pits)."""
        positions = self._playable(positions)
        if self.deterministic or not self._knows_probabilities:
            return super().probabilities_batch(positions)
        if self._has("probabilities_batch"):
            rows = self.policy.probabilities_batch(positions)
        else:
            rows = [self.policy.probabilities(board) for board in positions]
        return np.asarray(rows.detach().double().cpu() if hasattr(rows, "detach") else rows, float)

    def _has(self, method: str) -> bool:
        return callable(getattr(self.policy, method, None))

    def choose(self, positions: Positions) -> Ints:
        """The policy's actions, shape (n,), in n `positions`."""
        if hasattr(self.policy, "act_batch"):
            answer = self.policy.act_batch(positions)
            return checked_actions(positions.rules, positions.packed, answer, allow_empty=False)[0]
        act = getattr(self.policy, "act", self.policy)
        actions = []
        for board in positions:
            try:
                actions.append(board.action(act(board)))
            except BOT_FAULTS as error:
                raise AgentError.at(self.name, board, error) from error
        return np.array(actions, np.int64)
