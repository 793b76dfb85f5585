"""Reading the probabilities of an agent, and checking that it plays by them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from kalah_agents.players.agent import BOT_FAULTS, Agent, AgentError, Doubles
from kalah_env import Positions
from kalah_env.engine.batch import OWN, Ints
from kalah_env.engine.jit import kernel
from kalah_env.engine.sowing import seeds_in

_CHECKED = 1000  # Pairs of moves of a user's agent that are compared with its probabilities.
_TOLERANCE = 1e-4  # Allows for 32-bit numbers.
_NEGLIGIBLE = 1e-9
_STANDARD_ERRORS = 6
_FAULTS = ("", "one is negative or not a number", "one is on an empty pit", "they do not sum to 1")


class UnknownProbabilitiesError(ValueError):
    """An agent chooses at random, and does not say how."""

    reason = "the agent is random or has a clock, and does not give its probabilities"

    def __init__(self, agent: Agent) -> None:
        super().__init__(
            f"agent {agent.name!r} is random or has a clock, and does not give its probabilities. "
            "For exact values, it needs a method probabilities_batch(positions)"
        )


def refuse_memory(agent: Agent) -> None:
    """Raise unless the agent's moves depend on the position alone."""
    if agent._remembers:
        raise ValueError(
            f"agent {agent.name!r} remembers its game (it has a new_game method), but a worst case "
            "needs moves that depend on the position alone. Judge it with a match instead"
        )


def chances_of(agent: Agent, positions: Positions) -> Doubles:
    """The agent's `probabilities_batch`, checked. A fault is an `AgentError` with the position."""
    try:
        rows = agent.probabilities_batch(positions)
    except AgentError:
        raise
    except BOT_FAULTS as error:
        for index in range(len(positions) if len(positions) > 1 else 0):
            chances_of(agent, positions[index : index + 1])  # Finds the position at fault.
        raise AgentError.at(agent.name, positions[0], error) from error
    return checked_chances(rows, positions, f"agent {agent.name!r}")


def checked_chances(given: ArrayLike, positions: Positions, source: str) -> Doubles:
    """A copy of `given`, checked to be probabilities of legal actions, and made to sum to 1."""
    rows, shape = np.array(given, np.float64, order="C"), (len(positions), positions.rules.pits)
    if rows.shape != shape:
        raise AgentError(
            f"{source} gave probabilities of shape {rows.shape}, not {shape}, for positions such "
            f"as {positions[0]}"
        )
    game, fault = _normalize(positions.packed[OWN], rows)
    if fault:
        raise AgentError(
            f"{source} gave the probabilities {rows[game].tolist()} in {positions[game]}: "
            f"{_FAULTS[fault]}"
        )
    return rows


class Policy:
    """An agent as a function from positions to probabilities, for results that claim to be exact.

    An agent that says nothing of chance is taken to be deterministic, as long as it repeats every
    answer. Call `confirm` after the last question.

    Raises:
        UnknownProbabilitiesError: It is random, or turns out to be.
    """

    def __init__(self, agent: Agent) -> None:
        refuse_memory(agent)
        if not agent._knows_probabilities and agent._admits_chance:
            raise UnknownProbabilitiesError(agent)
        self.agent = agent
        self._sample: list[tuple[Positions, Doubles]] = []
        self._sampled = 0

    def __call__(self, positions: Positions) -> Doubles:
        rows = chances_of(self.agent, positions)
        if not self.agent._knows_probabilities:
            self._play(positions, rows)
        if (room := _CHECKED - self._sampled) > 0:
            self._sample.append((positions[:room], rows[:room]))
            self._sampled += len(positions)
        return rows

    def confirm(self) -> None:
        """Raise if the moves of a user's agent do not fit its probabilities."""
        if self.agent._ours or not self._sample:
            return
        # Two tests: how likely its moves are, and how often two of them agree.
        surpluses, variances = np.zeros((2, 2))
        for positions, rows in self._sample * math.ceil(_CHECKED / self._sampled):
            first, second = self._play(positions, rows), self._play(positions, rows)
            expected = (rows**2).sum(axis=1)
            found = np.stack([rows[np.arange(len(rows)), first], first == second])
            surpluses += (found - expected).sum(axis=1)
            variances += (np.stack([(rows**3).sum(axis=1), expected]) - expected**2).sum(axis=1)
        if (np.abs(surpluses) > _STANDARD_ERRORS * np.sqrt(variances + 1)).any():
            raise AgentError(
                f"agent {self.agent.name!r} does not play by the probabilities that it gives. "
                "If it always plays its favourite move, give it deterministic = True"
            )

    def _play(self, positions: Positions, rows: Doubles) -> Ints:
        """Its moves, checked to have a chance in `rows`."""
        actions = self.agent._answer(positions)
        chances = rows[np.arange(len(rows)), actions]
        if chances.all():
            return actions
        if self.agent.deterministic or not self.agent._knows_probabilities:
            raise UnknownProbabilitiesError(self.agent)
        game = int(chances.argmin())
        raise AgentError(
            f"agent {self.agent.name!r} played action {actions[game]} in {positions[game]}, "
            "although it gives that a probability of 0"
        )


@kernel
def _normalize(own: Ints, rows: Doubles) -> tuple[int, int]:
    """The first row at fault and its place in `_FAULTS`, or zeros."""
    for game in range(len(rows)):
        total = stray = 0.0
        for pit in range(rows.shape[1]):
            if not rows[game, pit] >= 0:
                return game, 1
            total += rows[game, pit]
            stray += rows[game, pit] * (seeds_in(own[game], pit) == 0)
        if stray > _NEGLIGIBLE:
            return game, 2
        if not abs(total - 1) <= _TOLERANCE:
            return game, 3
        scale = 1 / (total - stray)
        for pit in range(rows.shape[1]):
            rows[game, pit] *= scale * (seeds_in(own[game], pit) != 0)
    return 0, 0
