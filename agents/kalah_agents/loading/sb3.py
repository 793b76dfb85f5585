"""Stable-Baselines3 models as agents. Importing this module loads torch."""

import contextlib
import os
import pickle
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from sb3_contrib.ars.policies import ARSPolicy
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.qrdqn.policies import QRDQNPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy

from kalah_agents.loading.imports import working_folder_first
from kalah_agents.models.model import model_digest, unwrapped, weights_digest
from kalah_agents.models.torch_model import TorchModel, evaluating, frozen_copy
from kalah_agents.players.agent import AgentError
from kalah_agents.players.networks import LogitAgent
from kalah_env import Positions, Rules
from kalah_env.files import PathLike
from kalah_env.positions import live_positions
from kalah_env.rules import MAX_SEEDS

_WAY_ROUND = "wrap it in a function from a Board to a move"
_LOGITS: dict[type, Any] = {
    MaskableActorCriticPolicy: lambda p, seen: p.get_distribution(seen).distribution.logits,
    ActorCriticPolicy: lambda p, seen: p.get_distribution(seen).distribution.logits,
    DQNPolicy: lambda p, seen: p.q_net(seen),
    QRDQNPolicy: lambda p, seen: p.quantile_net(seen).mean(dim=1),
    ARSPolicy: lambda p, seen: p.action_net(p.extract_features(seen, p.features_extractor)),
}

Normalize = VecNormalize | PathLike | bool | None


class _Training(NamedTuple):
    """What is known of how a policy was trained."""

    name: str
    env: Any = None
    last_seen: Any = None
    was_normalized: bool = False


class SB3Agent(LogitAgent):
    """Its `rules` are a default: it plays others with as many pits, where they are asked for."""

    _ours = True

    def __init__(self, policy: BasePolicy, name: str, statistics: VecNormalize | None) -> None:
        super().__init__()
        self.model, self.name, self._statistics = TorchModel(policy), name, statistics

    def __getstate__(self) -> dict[str, Any]:
        """Another process gets the policy as it is now, without what training left in it."""
        return vars(self) | {"model": TorchModel(frozen_copy(self.model.module))}

    def plays(self, rules: Rules) -> bool:
        return self.rules is None or rules.pits == self.rules.pits

    def act_batch(self, boards: Any) -> Any:
        boards = boards if isinstance(boards, Positions) else list(boards)
        if len(boards) and self.plays(boards[0].rules):
            return self.choose(live_positions(boards))
        return super().act_batch(boards)

    def logits(self, positions: Positions) -> Any:
        policy: Any = self.model.module
        seen: Any = positions.observation
        if _cells_space(policy).shape != seen.shape[1:]:
            raise AgentError(
                f"{self.name} observes shape {_cells_space(policy).shape}, but {positions.rules} "
                f"has {seen.shape[1]} cells"
            )
        if isinstance(policy.observation_space, spaces.Dict):
            both = {"observation": seen, "action_mask": positions.action_mask.astype(np.int8)}
            seen = {key: both[key] for key in policy.observation_space}
        if self._statistics is not None:
            seen = self._statistics.normalize_obs(seen)
        logits = next(way for kind, way in _LOGITS.items() if isinstance(policy, kind))
        with evaluating(policy):
            return logits(policy, policy.obs_to_tensor(seen)[0])

    def fingerprint(self) -> str:
        text = f"{model_digest(self.model)}, sims=0"
        if self._statistics is None:
            return text
        moments: Any = self._statistics.obs_rms
        parts = moments.values() if isinstance(moments, dict) else [moments]
        return f"{text}, normalized by {weights_digest(np.append(m.mean, m.var) for m in parts)}"


def sb3_agent(model: Any, normalize: Normalize = None, rules: Rules | None = None) -> SB3Agent:
    """The agent for a model or a bare policy. `rules` are those it is wanted for, if known."""
    if isinstance(model, BasePolicy):
        return _agent(model, _Training(type(model).__name__), normalize, rules)
    training = _training(type(model).__name__, vars(model))
    if normalize is None:
        normalize = model.get_vec_normalize_env()
    return _agent(unwrapped(model.policy), training, normalize, rules)


def load_sb3_zip(path: Path, normalize: Normalize, rules: Rules | None) -> SB3Agent:
    """This unpickles, so the user must have asked for it."""
    try:
        with working_folder_first():
            data, parameters, _ = load_from_zip_file(path, device="cpu")
        if not data or "policy_class" not in data:
            raise ValueError("it is not a Stable-Baselines3 model")
        kind = data["policy_class"]
        schedule = () if issubclass(kind, ARSPolicy) else (lambda _: 0.0,)
        both_spaces = data["observation_space"], data["action_space"]
        policy = kind(*both_spaces, *schedule, **data["policy_kwargs"])
        policy.load_state_dict(parameters["policy"])
    except Exception as error:  # The file's own code can raise anything.
        raise ValueError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    return _agent(policy, _training(str(path), data), normalize, rules)


def _training(name: str, state: dict[str, Any]) -> _Training:
    # Only behind VecNormalize does an on-policy algorithm keep an original observation.
    was_normalized = state.get("_last_original_obs") is not None and "buffer_size" not in state
    return _Training(name, state.get("env"), state.get("_last_obs"), was_normalized)


def _agent(policy: Any, training: _Training, normalize: Normalize, rules: Rules | None) -> SB3Agent:
    if refusal := _why_it_cannot_play(policy, training.env):
        raise ValueError(f"{training.name} cannot be an agent as it is: {refusal}")
    statistics = _statistics(normalize)
    seen = _cells_of(training.last_seen)
    if statistics is not None and seen is not None and not _are_counts(seen, policy):
        seen = None  # As expected behind VecNormalize.
    is_unexplained = seen is None and training.was_normalized and normalize is None
    if is_unexplained or (seen is not None and not _are_counts(seen, policy)):
        raise ValueError(
            f"{training.name} was not trained on plain seed counts. If VecNormalize scaled them, "
            "give its saved statistics, as in model.zip:normalize=vecnormalize.pkl (or "
            f"make_agent(model, normalize=...)); for any other wrapper, {_WAY_ROUND}"
        )
    agent = SB3Agent(policy, training.name, statistics)
    agent.rules = _rules_of(policy, training, rules)
    return agent


def _why_it_cannot_play(policy: Any, env: Any) -> str | None:
    space, actions = policy.observation_space, policy.action_space
    if isinstance(policy, RecurrentActorCriticPolicy):
        return (
            "a recurrent policy needs its game's history. Write an object whose act(board) "
            "passes the LSTM state to predict, and whose new_game() resets it"
        )
    if not isinstance(policy, tuple(_LOGITS)) or not isinstance(actions, spaces.Discrete):
        return f"{type(policy).__name__} gives no logit for each pit; {_WAY_ROUND}"
    if isinstance(space, spaces.Dict) and set(space) - {"action_mask"} != {"observation"}:
        return f"it observes {', '.join(space)}, not observation and action_mask; {_WAY_ROUND}"
    if _cells_space(policy).shape != (2 * actions.n + 2,):
        return f"it observes shape {_cells_space(policy).shape}, not seed counts; {_WAY_ROUND}"
    if env is not None and any(env.env_is_wrapped(gymnasium.ActionWrapper, 0)):
        return f"a wrapper changed its actions in training; {_WAY_ROUND}"
    return None


def _statistics(normalize: Normalize) -> VecNormalize | None:
    if normalize is None or normalize is False:
        return None
    statistics: Any = normalize
    if isinstance(normalize, str | os.PathLike):
        content = Path(normalize).expanduser().read_bytes()
        with contextlib.suppress(Exception):
            statistics = pickle.loads(content)
    if not isinstance(statistics, VecNormalize):
        raise ValueError(f"{normalize} is not a VecNormalize, or a file that one saved")
    return statistics if statistics.norm_obs else None


def _cells_of(observation: Any) -> Any:
    is_both = isinstance(observation, dict | spaces.Dict)
    return observation["observation"] if is_both else observation


def _cells_space(policy: Any) -> Any:
    return _cells_of(policy.observation_space)


def _are_counts(seen: Any, policy: Any) -> bool:
    totals = seen.sum(axis=1)
    is_whole = (seen >= 0).all() and (seen % 1 == 0).all() and (totals == totals[0]).all()
    return bool(is_whole and totals[0] >= 2 * policy.action_space.n)


def _rules_of(policy: Any, training: _Training, wanted: Rules | None) -> Rules:
    space, pits = _cells_space(policy), int(policy.action_space.n)
    if hasattr(space, "kalah_rules"):
        return Rules(**space.kalah_rules)
    env = training.env
    if env is not None and env.has_attr("rules") and isinstance(env.get_attr("rules")[0], Rules):
        known: Rules = env.get_attr("rules")[0]
        return known
    seeds = float(space.high.max()) / (2 * pits)
    is_known = seeds.is_integer() and 1 <= seeds * 2 * pits <= MAX_SEEDS
    assumed = Rules(pits, int(seeds)) if is_known else Rules(pits)
    if wanted is not None and wanted.pits == pits:
        return replace(assumed, capture=wanted.capture) if is_known else wanted
    warnings.warn(
        f"{training.name} does not record its {'capture rule' if is_known else 'rules'}; "
        f"{assumed} is assumed, unless you give the rules",
        stacklevel=2,
    )
    return assumed
