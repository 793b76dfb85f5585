"""Stable-Baselines3 models as agents. Importing this module loads torch.

A model plays only if we can tell what it observed in training, or if the user says.
"""

import contextlib
import os
import pickle
import re
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from sb3_contrib.ars.policies import ARSPolicy
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.qrdqn.policies import QRDQNPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy

from kalah_agents.loading.imports import working_folder_first
from kalah_agents.models.model import unwrapped, weights_digest
from kalah_agents.models.torch_model import TorchModel, frozen_copy
from kalah_agents.players.networks import ModelAgent
from kalah_env import Board, KalahVecEnv, Positions, Rules

_WAY_ROUND = "wrap it in a function from a Board to a move"
_LOGITS: dict[type, Any] = {
    MaskableActorCriticPolicy: lambda p, seen: p.get_distribution(seen).distribution.logits,
    ActorCriticPolicy: lambda p, seen: p.get_distribution(seen).distribution.logits,
    DQNPolicy: lambda p, seen: p.q_net(seen),
    QRDQNPolicy: lambda p, seen: p.quantile_net(seen).mean(dim=1),
    ARSPolicy: lambda p, seen: p.action_net(p.extract_features(seen, p.features_extractor)),
}
# What passes observations and actions on as they are, besides the one VecNormalize that we follow.
_TRANSPARENT = re.compile(
    r"(Vec)?Monitor|Vec(CheckNan|Normalize)|(Clip|Normalize|Transform)Reward|ActionMasker"
    r"|TimeLimit|OrderEnforcing|PassiveEnvChecker|RecordEpisodeStatistics|KalahGymEnv"
)


class _Policy(TorchModel):
    """`normalize` is None, a `VecNormalize`, or a function from our observations to its own."""

    def __init__(self, policy: Any, normalize: Any) -> None:
        super().__init__(policy)
        self.normalize = normalize

    def run(self, positions: Positions) -> Any:
        policy: Any = self.module
        seen: Any = positions.observation
        if callable(self.normalize):
            seen = self.normalize(seen)
        elif isinstance(policy.observation_space, spaces.Dict):
            both = {"observation": seen, "action_mask": positions.action_mask.astype(np.int8)}
            seen = {key: both[key] for key in policy.observation_space}
        if isinstance(self.normalize, VecNormalize):
            seen = self.normalize.normalize_obs(seen)
        logits = next(way for kind, way in _LOGITS.items() if isinstance(policy, kind))
        return logits(policy, policy.obs_to_tensor(seen)[0])


class SB3Agent(ModelAgent):
    _ours = True

    def __getstate__(self) -> dict[str, Any]:
        """Another process gets the policy as it is now, without what training left in it."""
        if isinstance(normalize := self.model.normalize, VecNormalize):
            for name in ("class_attributes", "returns"):  # Once unpickled, it fails without them.
                vars(normalize).setdefault(name, {})
        return vars(self) | {"model": _Policy(frozen_copy(self.model.module), normalize)}

    def fingerprint(self) -> str:
        moments = [np.append(each.mean, each.var) for each in _moments(self.model.normalize)]
        return super().fingerprint() + f", normalized by {weights_digest(moments)}" * bool(moments)


def sb3_agent(model: Any, rules: Rules | None, normalize: Any) -> SB3Agent:
    """The agent for a model or a bare policy. The other arguments are those of `make_agent`."""
    policy, state = (model, {}) if isinstance(model, BasePolicy) else (model.policy, vars(model))
    return _agent(type(model).__name__, unwrapped(policy), state, rules, normalize)


def load_sb3_zip(path: Path, rules: Rules | None, normalize: Any) -> SB3Agent:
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
    return _agent(str(path), policy, data, rules, normalize)


def _agent(name: str, policy: Any, state: Any, rules: Rules | None, stated: Any) -> SB3Agent:
    """`state` holds the attributes of the policy's model, if it has one."""
    env = state.get("env")
    if refusal := _why_it_cannot_play(policy, env):
        raise ValueError(f"{name} cannot be an agent as it is: {refusal}")
    rules = _recorded_rules(policy, env) or rules
    if rules is None or rules.pits != policy.action_space.n:
        pits = policy.action_space.n
        raise ValueError(
            f"{name} does not record its rules. If it observed our seed counts in our order, write "
            f"make_agent(model, rules=Rules({pits}, 4, 'empty')), or for a file "
            f"model.zip:pits={pits},seeds=4,capture=empty, with its rules. Otherwise {_WAY_ROUND}"
        )
    normalize = next(iter(_normalizers(env)), None) if stated is None else _statistics(stated)
    doubt = None if callable(normalize) else _contradiction(policy, state, rules, normalize)
    if doubt := doubt or (_lack_of_evidence(policy, state, rules) if stated is None else None):
        raise ValueError(
            f"we cannot tell what {name} observed in training: {doubt}. Say so with "
            "make_agent(model, normalize=False) for our plain seed counts, normalize=vec_normalize "
            "for those statistics, or normalize=lambda seen: ... for what any wrappers made of a "
            "batch. For a file, write model.zip:normalize=false or :normalize=vecnormalize.pkl"
        )
    return SB3Agent(_Policy(policy, normalize), name, rules)


def _why_it_cannot_play(policy: Any, env: Any) -> str | None:
    if isinstance(policy, RecurrentActorCriticPolicy):
        return (
            "a recurrent policy needs its game's history. Write an object whose act(board) "
            "passes the LSTM state to predict, and whose new_game() resets it"
        )
    is_discrete = isinstance(getattr(policy, "action_space", None), spaces.Discrete)
    if not (is_discrete and isinstance(policy, tuple(_LOGITS))):
        return f"{type(policy).__name__} gives no logit for each pit; {_WAY_ROUND}"
    if env is not None and any(env.env_is_wrapped(gymnasium.ActionWrapper)):
        return f"a wrapper changed its actions in training; {_WAY_ROUND}"
    return None


def _recorded_rules(policy: Any, env: Any) -> Rules | None:
    if env is not None and env.has_attr("rules") and isinstance(env.get_attr("rules")[0], Rules):
        return env.get_attr("rules")[0]  # type: ignore[no-any-return]
    recorded = getattr(_cells(policy.observation_space), "kalah_rules", None)
    return Rules(**recorded) if recorded else None


def _contradiction(policy: Any, state: Any, rules: Rules, statistics: Any) -> str | None:
    """What shows that it did not observe our seed counts, through the `statistics` if any."""
    space, last = policy.observation_space, state.get("_last_obs")
    if isinstance(space, spaces.Dict) and set(space) - {"action_mask"} != {"observation"}:
        return f"it observes {', '.join(space)}, not observation and action_mask"
    if _cells(space).shape != (2 * rules.pits + 2,):
        return f"it observes shape {_cells(space).shape}, not seed counts"
    raw = last if statistics is None else state.get("_last_original_obs")
    if raw is not None and not _are_counts(raw, rules):
        return f"it was not trained on plain seed counts of {rules}"
    if statistics is not None and state.get("num_timesteps"):
        has_seen_nothing = any(each.count < 1 for each in _moments(statistics))
        if has_seen_nothing or (last is not None and _are_counts(last, rules)):
            return "it was not trained behind this VecNormalize"
    return None


def _lack_of_evidence(policy: Any, state: Any, rules: Rules) -> str | None:
    """Why neither its environment nor its last observation shows what it observed."""
    if not state:
        return "only its model knows, and this is the policy alone"
    env, last = state.get("env"), state.get("_last_obs")
    is_trained = state["num_timesteps"] or getattr(getattr(policy, "optimizer", None), "state", 0)
    if env is None:
        return "it has kept no observation" if is_trained and last is None else None
    layers, normalizers = _layers(env), _normalizers(env)
    outer = _unknown(type(layer).__name__ for layer in layers[:-1])
    inner = [] if isinstance(layers[-1], KalahVecEnv) else _unknown(_wrapper_names(layers[-1]))
    # Only behind VecNormalize does an on-policy algorithm keep an original observation.
    was_normalized = state.get("_last_original_obs") is not None and "buffer_size" not in state
    if last is None and was_normalized and state["_vec_normalize_env"] is None:
        return "it was not trained on plain seed counts, but behind VecNormalize"
    if len(normalizers) > 1 or (normalizers and outer):
        return f"it has VecNormalize and {(outer or ['another'])[0]}"
    if not outer and not inner:
        return None
    doubt = f"{' or '.join(outer + inner)} may have changed the seed counts"
    if last is None:
        is_plain = not outer and not any(env.env_is_wrapped(gymnasium.ObservationWrapper))
        is_both = isinstance(policy.observation_space, spaces.Dict)
        return None if not is_trained and (is_plain or is_both) else doubt
    if not (env.has_attr("board") and isinstance(env.get_attr("board")[0], Board)):
        return None  # Somebody's own game, whose rules the user has given.
    # The games may have gone on since its last observation, so take the newest that there is.
    shown = vars(normalizers[0]).get("old_obs", last) if normalizers else last
    if isinstance(layers[-1], DummyVecEnv) and not outer:
        shown = layers[-1].buf_obs.get(None, layers[-1].buf_obs)  # type: ignore[call-overload]
    are_same = np.array_equal(_cells(shown), Positions(env.get_attr("board")).observation)
    return None if are_same and _are_counts(shown, rules) else doubt


def _layers(env: Any) -> list[Any]:
    return [env, *_layers(env.venv)] if isinstance(env, VecEnvWrapper) else [env]


def _normalizers(env: Any) -> list[VecNormalize]:
    return [layer for layer in _layers(env) if isinstance(layer, VecNormalize) and layer.norm_obs]


def _wrapper_names(env: Any) -> list[str]:
    """The games may be in other processes, but their text names them: <Monitor<Game<id>>>."""
    texts = env.env_method("__str__")
    return [name for text in texts for name in re.findall(r"<(\w+)(?=[< ])", text) or [text]]


def _unknown(names: Any) -> list[str]:
    return [name for name in dict.fromkeys(names) if not _TRANSPARENT.fullmatch(name)]


def _statistics(stated: Any) -> Any:
    if stated is False or str(stated).lower() == "false":
        return None
    statistics = stated
    if isinstance(stated, str | os.PathLike):
        content = Path(stated).expanduser().read_bytes()
        with contextlib.suppress(Exception):
            statistics = pickle.loads(content)
    if isinstance(statistics, VecNormalize):
        return statistics if statistics.norm_obs else None
    if not callable(stated):
        raise ValueError(f"{stated} is not a VecNormalize, a file that one saved, or a function")
    return stated


def _moments(statistics: Any) -> list[Any]:
    moments = statistics.obs_rms if isinstance(statistics, VecNormalize) else {}
    return list(moments.values()) if isinstance(moments, dict) else [moments]


def _cells(observation: Any) -> Any:
    is_both = isinstance(observation, dict | spaces.Dict)
    return dict(observation).get("observation") if is_both else observation


def _are_counts(observation: Any, rules: Rules) -> bool:
    with contextlib.suppress(ValueError, TypeError):
        return bool(Positions.from_observations(_cells(observation), rules))
    return False
