"""Networks as agents, bare or with search."""

from pathlib import Path

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.models.network import Network, split_heads
from kalah_agents.players.foreign import LogitAgent
from kalah_agents.search import puct
from kalah_env import Board, Positions
from kalah_env.checks import whole_number
from kalah_env.engine.batch import Floats, Ints
from kalah_env.positions import live_positions

_SHIPPED = Path(__file__).parents[1] / "data"
_POSITIONS_AT_ONCE = 4096
_STYLE = puct.Style(exploration=10.0, prior_temperature=3.0, visit_power=1.5, greed=0.5)


class NetworkAgent(LogitAgent):
    """One forward pass, no look-ahead."""

    name = "network"

    def __init__(self, network: Network, seed: int | None = None) -> None:
        super().__init__(seed)
        self.network, self.rules = network, network.rules

    def logits(self, positions: Positions) -> Floats:
        parts = [
            self.network(positions[first : first + _POSITIONS_AT_ONCE])
            for first in range(0, len(positions), _POSITIONS_AT_ONCE)
        ]
        return np.concatenate(parts)[:, : positions.rules.pits]


class SearchingAgent(Agent):
    """The best move after `sims` simulations of tree search guided by a network."""

    deterministic = True

    def __init__(self, network: Network, sims: int, seed: int | None = None) -> None:
        super().__init__(seed)
        if not network.has_values:
            raise ValueError("only networks trained by alphazero can search; leave out sims")
        self.network, self.rules, self.sims = network, network.rules, sims
        self.name = f"network:sims={sims}"

    def choose(self, positions: Positions) -> Ints:
        return self._search(positions).best

    def probabilities(self, board: Board) -> tuple[float, ...]:
        visits = self._search(live_positions([board], self.rules)).visits[0]
        return tuple((visits / visits.sum()).tolist())

    def _search(self, positions: Positions) -> puct.Verdict:
        return puct.search(positions, evaluator(self.network), self.sims, _STYLE)


def evaluator(network: Network) -> puct.Evaluator:
    def evaluate(positions: Positions) -> puct.Guess:
        heads = split_heads(network(positions), network.rules.pits)
        return puct.Guess(*map(np.ascontiguousarray, heads))

    return evaluate


def network_agent(network: Network, sims: int = 0, seed: int | None = None) -> Agent:
    if whole_number("sims", sims, 0, puct.MAX_SIMULATIONS):
        return SearchingAgent(network, sims, seed)
    return NetworkAgent(network, seed)


def pretrained(sims: int = 0, seed: int | None = None) -> Agent:
    agent = network_agent(Network.load(_SHIPPED / "pretrained.safetensors"), sims, seed)
    agent.name = f"pretrained:sims={sims}" if sims else "pretrained"
    return agent


def pretrained_ppo(seed: int | None = None) -> Agent:
    agent = NetworkAgent(Network.load(_SHIPPED / "pretrained-ppo.safetensors"), seed)
    agent.name = "pretrained-ppo"
    return agent
