"""Users' own functions and objects as agents."""

from typing import Any

import numpy as np

from kalah_agents.agent import BOT_FAULTS, Agent, AgentError
from kalah_env import Positions
from kalah_env.engine.batch import Ints
from kalah_env.positions import checked_actions


class CallableAgent(Agent):
    """A user's bot.

    Args:
        policy: A function from a Board to a move, or an object with `act(board)` or
            `act_batch(positions)`. Its `name`, `deterministic`, `seed(n)` and `new_game()` are
            used if it has them.
        seed: Handed to the policy's `seed`, cut to 32 bits.
    """

    def __init__(self, policy: Any, seed: int | None = None) -> None:
        super().__init__(seed)
        self.policy = policy
        fallback = getattr(policy, "__name__", type(policy).__name__)
        self.name = str(getattr(policy, "name", fallback))
        self.deterministic = getattr(policy, "deterministic", False) is True
        if seed is not None:
            self.reseed(seed)

    def seed(self, seed: int | None) -> None:
        """Pass `seed` on to the policy, cut to 32 bits."""
        if callable(getattr(self.policy, "seed", None)):
            self.policy.seed(seed and seed % (1 << 32))

    @property
    def remembers(self) -> bool:
        """Whether the policy has a `new_game` method."""
        return callable(getattr(self.policy, "new_game", None))

    def new_game(self) -> None:
        """Tell the policy that a game begins, if it asks to know."""
        if self.remembers:
            self.policy.new_game()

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
