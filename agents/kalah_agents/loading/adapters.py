"""Users' own functions and objects as agents."""

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from kalah_agents.models.model import (
    as_model,
    is_instance,
    name_of,
    rules_of,
    takes_observations,
    unwrapped,
)
from kalah_agents.models.network import Network
from kalah_agents.players.agent import BOT_FAULTS, Agent, AgentError, Doubles, blamed_on
from kalah_agents.players.networks import ModelAgent, NetworkAgent
from kalah_env import Board, Positions, Rules
from kalah_env.engine.batch import Ints
from kalah_env.positions import checked_actions

_OPENSPIEL_PLAYERS = (
    ("pyspiel", "Bot"),
    ("pyspiel", "Policy"),
    ("open_spiel.python.policy", "Policy"),
    ("open_spiel.python.rl_agent", "AbstractAgent"),
)


def is_sb3(candidate: Any) -> bool:
    """Whether it is a Stable-Baselines3 model, or the policy of one."""
    kinds = ("base_class", "BaseAlgorithm"), ("policies", "BasePolicy")
    return any(is_instance(candidate, f"stable_baselines3.common.{m}", name) for m, name in kinds)


def adapt(
    policy: Any, seed: int | None, rules: Rules | None = None, normalize: Any = None
) -> Agent:
    if inspect.isclass(policy):
        with blamed_on(policy.__name__, "__init__()"):
            policy = policy()
    if is_sb3(inner := unwrapped(policy)):
        from kalah_agents.loading.sb3 import sb3_agent

        return sb3_agent(inner, rules, normalize)
    if normalize is not None:
        raise ValueError("normalize is for Stable-Baselines3 models only")
    if isinstance(policy, Agent):
        if seed is not None:
            policy._reseed(seed)
        return policy
    if isinstance(policy, Network):
        return NetworkAgent(policy)
    players = policy if isinstance(policy, list | tuple) else [policy]
    if players and all(any(is_instance(p, *kind) for kind in _OPENSPIEL_PLAYERS) for p in players):
        from kalah_agents.loading.openspiel import openspiel_agent

        return openspiel_agent(players, seed)
    if takes_observations(policy) and not _acts_on_boards(inner, rules):
        return ModelAgent(as_model(policy), name_of(policy), rules_of(policy))
    if callable(policy) or hasattr(policy, "act") or hasattr(policy, "act_batch"):
        return CallableAgent(inner, seed)
    raise TypeError(
        "an agent is an agent string, a function of a Board, an object with act(board), "
        "an SB3 model, a torch module, a JAX function or one of OpenSpiel's players, "
        f"not {type(policy).__name__}"
    )


def _acts_on_boards(module: Any, rules: Rules | None) -> bool:
    """A module's `act` is as often its activation, or a method for observations."""
    if inspect.ismethod(getattr(module, "act_batch", None)):
        method, wanted = module.act_batch, ("positions", "boards")
    elif inspect.ismethod(getattr(module, "act", None)):
        method, wanted = module.act, ("board", "position")
    else:
        return False
    first = str(next(iter(inspect.signature(method).parameters.values()), "")).lower()
    has_forward = any("forward" in vars(kind) for kind in type(module).__mro__[:-2])
    if first.startswith(wanted) or first.rstrip("'").endswith(wanted) or not has_forward:
        return True
    own_rules = getattr(module, "rules", None)
    board = Board(own_rules if isinstance(own_rules, Rules) else rules)
    try:  # Its signature does not say, so ask it.
        board.action(module.act(board))
    except Exception:
        return False
    return True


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
