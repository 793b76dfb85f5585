"""Users' own functions and objects as agents."""

from typing import Any

import numpy as np

from kalah_agents.agent import Agent, AgentError
from kalah_env import Positions
from kalah_env.engine.batch import Ints
from kalah_env.positions import checked_actions


class CallableAgent(Agent):
    """A function from a Board to a move, or an object with `act(board)` or `act_batch`."""

    def __init__(self, policy: Any, seed: int | None = None) -> None:
        super().__init__(seed)
        self.policy = policy
        fallback = getattr(policy, "__name__", type(policy).__name__)
        self.name = str(getattr(policy, "name", fallback))
        self.deterministic = getattr(policy, "deterministic", False) is True
        if seed is not None:
            self.seed(seed)

    def seed(self, seed: int | None) -> None:
        if callable(getattr(self.policy, "seed", None)):
            self.policy.seed(seed)

    def choose(self, positions: Positions) -> Ints:
        if hasattr(self.policy, "act_batch"):
            answer = self.policy.act_batch(positions)
            return checked_actions(positions.rules, positions.packed, answer, allow_empty=False)[0]
        act = getattr(self.policy, "act", self.policy)
        actions = []
        for board in positions:
            try:
                actions.append(board.action(act(board)))
            except Exception as error:
                raise AgentError.at(self.name, board, error) from error
        return np.array(actions, np.int64)
