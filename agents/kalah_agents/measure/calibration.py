"""A model's values against the exact ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kalah_agents.models.model import as_floats
from kalah_agents.models.network import Network
from kalah_agents.models.ntuple import NTupleNetwork
from kalah_agents.players.agent import Agent, Doubles
from kalah_agents.players.networks import ModelAgent, SamplingAgent
from kalah_agents.players.tree_search import TreeSearch
from kalah_agents.statistics import Estimate, paired_difference, positive_mean, shown
from kalah_agents.suites.suite import SolvedPositions
from kalah_env import Positions

_UNITS = {"outcome": "outcomes from -1 to 1", "margin": "net seeds still to be gained"}
_POSITIONS_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a model expects for the mover in n positions, beside what perfect play gets."""

    kind: str
    """Either "outcome" (-1 to 1) or "margin" (net seeds still to be gained), as for a `Model`."""
    predicted: Doubles
    """The model's values, shape (n,)."""
    exact: Doubles
    """Those of perfect play, shape (n,)."""

    @property
    def error(self) -> Estimate | None:
        """The mean absolute error, with its 95% interval."""
        return positive_mean(np.abs(self.predicted - self.exact))

    @property
    def bias(self) -> Estimate | None:
        """The mean of predicted minus exact. Above 0, the model is too hopeful."""
        return paired_difference(self.predicted, self.exact)

    def to_dict(self) -> dict[str, Any]:
        """The kind and the two measures, for JSON."""
        measures = {"error": self.error, "bias": self.bias}
        return {"kind": self.kind} | {name: m and m.to_dict() for name, m in measures.items()}

    def __repr__(self) -> str:
        return (
            f"Its values, read as {_UNITS[self.kind]}, are off by {shown(self.error, '.2f')} on "
            f"average. Their bias is {shown(self.bias, '+.2f')}."
        )


def calibration_of(agent: Agent, solved: SolvedPositions, kind: str | None) -> Calibration | None:
    """None unless the agent's model has values. `kind` is for a model that does not state it."""
    positions, parts = solved.positions, []
    for first in range(0, len(positions), _POSITIONS_AT_ONCE):
        values, stated = _values(agent, positions[first : first + _POSITIONS_AT_ONCE])
        if values is None:
            return None
        parts.append(as_floats(values).ravel())
    predicted, best = np.concatenate(parts).astype(np.float64), solved.margins.max(axis=1)
    if predicted.size != best.size or not np.isfinite(predicted).all():
        return None  # Its second output is something else.
    kind = stated or kind or ("outcome" if np.abs(predicted).max() <= 1 else "margin")
    exact = np.sign(best) if kind == "outcome" else best - positions.margin(positions.player)
    return Calibration(kind, predicted, exact.astype(np.float64))


def _values(agent: Agent, positions: Positions) -> tuple[Any, str | None]:
    """The values of the agent's model, or None; and their kind, if the agent states it."""
    agent = agent.greedy if isinstance(agent, SamplingAgent) else agent
    network = getattr(agent, "network", None)
    if isinstance(agent, TreeSearch):
        return agent.model(positions)[1], agent.value
    if isinstance(network, NTupleNetwork):
        return network.values(positions), "margin"
    if isinstance(network, Network) and network.has_values:
        return network.predict(positions)[1], "margin"
    if isinstance(agent, ModelAgent):
        outputs = agent.model(positions)
        if isinstance(outputs, tuple | list) and len(outputs) > 1 and hasattr(outputs[1], "shape"):
            return outputs[1], None
    return None, None
