"""Agents that play a model's logits: the highest, a sample, or under search."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kalah_agents.models.model import as_floats, check_model, logarithm, model_digest, outputs_of
from kalah_agents.models.network import Network
from kalah_agents.players.agent import Agent, AgentError, Doubles
from kalah_agents.players.puct import MAX_SIMULATIONS, SearchSettings
from kalah_agents.players.tree_search import TreeSearch
from kalah_env import Board, Positions, Rules
from kalah_env.checks import positive_number, whole_number
from kalah_env.engine.batch import Floats, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import kernel

_POSITIONS_AT_ONCE = 4096
_NOT_ACTIONS = (
    ". If that is an action, return or export the logits instead, so that empty pits can be left "
    "out. An SB3 policy's are policy.get_distribution(observation).distribution.logits"
)


class ModelAgent(Agent):
    """Plays the legal action with a model's highest logit. Any further outputs are ignored."""

    deterministic = _ours = True
    gives_probabilities: bool | None = None
    """Whether the model ends in a softmax. None until it has been checked."""

    def __init__(self, model: Any, name: str, rules: Rules | None = None) -> None:
        super().__init__()
        self.model, self.name, self.rules = model, name, rules

    def logits(self, positions: Positions) -> Any:
        """[n, pits], as an array or a tensor."""
        return outputs_of(self.model(positions))[0]

    def legal_logits(self, positions: Positions) -> Floats:
        """[n, pits], with -inf for illegal actions."""
        if self.gives_probabilities is None:
            self.gives_probabilities = check_model(lambda p: [self._shaped(p)], positions.rules)
        firsts = range(0, len(positions), _POSITIONS_AT_ONCE)
        logits = np.concatenate([self._shaped(positions[i : i + firsts.step]) for i in firsts])
        if np.isnan(logits).any():
            board = positions[int(np.isnan(logits).any(axis=1).argmax())]
            raise AgentError(f"agent {self.name!r} gave NaN in {board}")
        return np.where(positions.action_mask, logits.clip(-1e30, 1e30), -np.inf)

    def _shaped(self, positions: Positions) -> Floats:
        logits, shape = as_floats(self.logits(positions)), (len(positions), positions.rules.pits)
        if shape not in (logits.shape, (1, *logits.shape)):  # A single row may have been squeezed.
            raise AgentError(
                f"agent {self.name!r} gave shape {logits.shape}, not {shape} (a logit for "
                f"each pit), for positions such as {positions[0]}"
                + (_NOT_ACTIONS if logits.size == len(positions) else "")
            )
        return logits.reshape(shape)

    def choose(self, positions: Positions) -> Ints:
        return np.asarray(self.legal_logits(positions).argmax(axis=1))

    def probabilities(self, board: Board) -> tuple[float, ...]:
        return tuple(SamplingAgent(self, 1.0).probabilities_batch([board])[0].tolist())

    def fingerprint(self) -> str:
        return f"{model_digest(self.model)}, sims=0"


class SamplingAgent(Agent):
    """Draws its move from the softmax of the logits of `greedy`, divided by `temperature`."""

    _ours = True

    def __init__(self, greedy: ModelAgent, temperature: float, seed: int | None = None) -> None:
        super().__init__(seed)
        self.greedy, self.temperature = greedy, positive_number("temperature", temperature)
        self.rules, self.name = greedy.rules, f"{greedy.name}:temperature={temperature:g}"
        self._oracle, self._steps = greedy._oracle, greedy._steps

    def choose(self, positions: Positions) -> Ints:
        return drawn_from(self.probabilities_batch(positions), self._key())

    def probabilities_batch(self, positions: Positions | Iterable[Board]) -> Doubles:
        positions = self._playable(positions)
        if not len(positions):
            return np.empty((0, positions.rules.pits))
        logits = self.greedy.legal_logits(positions)
        if self.greedy.gives_probabilities:
            logits = np.where(positions.action_mask, logarithm(logits), logits)
        weights = np.exp((logits - logits.max(1, keepdims=True).astype(float)) / self.temperature)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def fingerprint(self) -> str:
        return f"{self.greedy.fingerprint()}, temperature={self.temperature!r}"


def at_temperature(agent: Agent, temperature: float, seed: int | None) -> Agent:
    """A new agent that samples from the model of `agent`, or at 0 plays its best move."""
    greedy = agent.greedy if isinstance(agent, SamplingAgent) else agent
    if not isinstance(greedy, ModelAgent):
        raise ValueError(
            f"agent {agent.name!r} has no logits to sample from; temperature is for a network, "
            "torch module, JAX function, SB3 or ONNX model that plays without search"
        )
    return greedy if temperature == 0 else SamplingAgent(greedy, temperature, seed)


def drawn_from(rows: Doubles, key: int) -> Ints:
    """An action for each row of probabilities."""
    actions = np.empty(len(rows), np.int64)
    _draw(rows, key, actions)
    return actions


@kernel
def _draw(rows: Doubles, key: int, actions: Ints) -> None:
    for game in range(actions.size):
        left = mix(key, game) / 2.0**63
        for pit in range(rows.shape[1]):
            if rows[game, pit] > 0 and left >= 0:
                actions[game] = pit
            left -= rows[game, pit]


# Part of the `pretrained` yardstick, so they never change.
_SETTINGS = SearchSettings(10.0, prior_temperature=3.0, visit_power=1.5, greed=0.5, backup="mean")


class NetworkAgent(ModelAgent):
    """One forward pass, no look-ahead."""

    _ours, gives_probabilities = True, False

    def __init__(self, network: Network) -> None:
        super().__init__(network, "network", network.rules)
        self.network = network

    def logits(self, positions: Positions) -> Any:
        return self.network(positions)[:, : positions.rules.pits]


class SearchingAgent(TreeSearch):
    """A network from `selfplay` or `alphazero` under the search that was tuned for it."""

    _ours, _gives_probabilities = True, False

    def __init__(self, network: Network, sims: int) -> None:
        if not network.has_values:
            raise ValueError(
                "only networks trained by selfplay or alphazero can search; leave out sims"
            )
        super().__init__(network.predict, sims, "margin", rules=network.rules, settings=_SETTINGS)
        self.network, self.name = network, f"network:sims={sims}"

    def fingerprint(self) -> str:
        return f"{model_digest(self.network)}, sims={self.sims}"


def network_agent(network: Network, sims: int = 0) -> Agent:
    if whole_number("sims", sims, 0, MAX_SIMULATIONS):
        return SearchingAgent(network, sims)
    return NetworkAgent(network)
