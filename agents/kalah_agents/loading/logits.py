"""Agents that play their model's highest logit."""

from abc import abstractmethod
from typing import Any

import numpy as np

from kalah_agents.agent import Agent, AgentError
from kalah_agents.models.model import as_floats, model_digest
from kalah_env import Board, Positions, Rules
from kalah_env.engine.batch import Floats, Ints
from kalah_env.positions import live_positions

_POSITIONS_AT_ONCE = 4096


class LogitAgent(Agent):
    """Plays the legal action with the highest logit."""

    deterministic = True

    @abstractmethod
    def logits(self, positions: Positions) -> Any:
        """[n, pits], as an array or a tensor."""

    def legal_logits(self, positions: Positions) -> Floats:
        """[n, pits], with -inf for illegal actions."""
        firsts = range(0, len(positions), _POSITIONS_AT_ONCE)
        return np.concatenate(
            [self._checked(positions[i : i + _POSITIONS_AT_ONCE]) for i in firsts]
        )

    def _checked(self, positions: Positions) -> Floats:
        logits, mask = as_floats(self.logits(positions)), positions.action_mask
        if logits.shape != mask.shape:
            raise AgentError(
                f"agent {self.name!r} gave shape {logits.shape}, not {mask.shape} (a logit for "
                f"each pit), for positions such as {positions[0]}"
            )
        if np.isnan(logits).any():
            board = positions[int(np.isnan(logits).any(axis=1).argmax())]
            raise AgentError(f"agent {self.name!r} gave NaN in {board}")
        return np.where(mask, logits.clip(-1e30, 1e30), -np.inf)

    def choose(self, positions: Positions) -> Ints:
        return np.asarray(self.legal_logits(positions).argmax(axis=1))

    def probabilities(self, board: Board) -> tuple[float, ...]:
        logits = self.legal_logits(live_positions([board], self.rules))[0]
        weights = np.exp(logits - logits.max())
        return tuple((weights / weights.sum()).tolist())


class ModelAgent(LogitAgent):
    """A model with no search. It may give logits alone, or a tuple that starts with them."""

    ours = True

    def __init__(self, model: Any, name: str, rules: object = None) -> None:
        super().__init__()
        self.model, self.name = model, name
        self.rules = rules if isinstance(rules, Rules) else None

    def logits(self, positions: Positions) -> Any:
        output = self.model(positions)
        return output[0] if isinstance(output, tuple | list) else output

    def fingerprint(self) -> str:
        return f"{model_digest(self.model)}, sims=0"
