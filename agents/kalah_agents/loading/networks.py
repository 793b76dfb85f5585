"""Our own networks as agents, bare or with search."""

from typing import Any

from kalah_agents.agent import Agent
from kalah_agents.loading.logits import LogitAgent
from kalah_agents.models.model import model_digest
from kalah_agents.models.network import Network
from kalah_agents.search.puct import MAX_SIMULATIONS, SearchSettings
from kalah_agents.search.tree_search import TreeSearch
from kalah_env import Positions
from kalah_env.checks import whole_number

# Part of the `pretrained` yardstick, so they never change.
_SETTINGS = SearchSettings(10.0, prior_temperature=3.0, visit_power=1.5, greed=0.5, backup="mean")


class NetworkAgent(LogitAgent):
    """One forward pass, no look-ahead."""

    name, ours = "network", True

    def __init__(self, network: Network, seed: int | None = None) -> None:
        super().__init__(seed)
        self.network, self.rules = network, network.rules

    def logits(self, positions: Positions) -> Any:
        return self.network(positions)[:, : positions.rules.pits]

    def fingerprint(self) -> str:
        return f"{model_digest(self.network)}, sims=0"


class SearchingAgent(TreeSearch):
    """A network from `selfplay` or `alphazero` under the search that was tuned for it."""

    ours = True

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
