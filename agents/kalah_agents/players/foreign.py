"""Users' own policies as agents: functions, objects, SB3 models and torch modules."""

import importlib
import inspect
import sys
from pathlib import Path
from typing import Any

import numpy as np

from kalah_agents.agent import Agent, AgentError
from kalah_agents.players.bots import CallableAgent
from kalah_env import Board, Positions
from kalah_env.engine.batch import Floats, Ints
from kalah_env.positions import live_positions


class LogitAgent(Agent):
    """Plays the legal action with the highest logit."""

    deterministic = True

    def logits(self, positions: Positions) -> Floats:
        raise NotImplementedError

    def _legal_logits(self, positions: Positions) -> Floats:
        logits, mask = self.logits(positions), positions.action_mask
        if logits.shape != mask.shape:
            raise AgentError(f"agent {self.name!r} gave shape {logits.shape}, not {mask.shape}")
        if np.isnan(logits).any():
            board = positions[int(np.isnan(logits).any(axis=1).argmax())]
            raise AgentError(f"agent {self.name!r} gave NaN in {board}")
        return np.where(mask, logits.clip(-1e30, 1e30), -np.inf)

    def choose(self, positions: Positions) -> Ints:
        return np.asarray(self._legal_logits(positions).argmax(axis=1))

    def probabilities(self, board: Board) -> tuple[float, ...]:
        logits = self._legal_logits(live_positions([board], self.rules))[0]
        weights = np.exp(logits - logits.max())
        return tuple((weights / weights.sum()).tolist())


class TorchAgent(LogitAgent):
    """An SB3 model, or a module from observations to logits (or to a tuple that starts so)."""

    def __init__(self, model: Any, seed: int | None = None) -> None:
        super().__init__(seed)
        self.name = type(model).__name__
        self.module = model.policy if _is_sb3_model(model) else model

    def logits(self, positions: Positions) -> Floats:
        import torch

        module = self.module
        weight = next(module.parameters(), torch.empty(0))
        observation = torch.as_tensor(positions.observation).to(weight)
        shape = getattr(getattr(module, "observation_space", None), "shape", observation.shape[1:])
        if shape != observation.shape[1:]:
            raise AgentError(
                f"{self.name} observes shape {shape}, but {positions.rules} "
                f"has {observation.shape[1]} cells"
            )
        was_training = module.training
        try:
            with torch.no_grad():
                module.eval()
                if hasattr(module, "get_distribution"):
                    output = module.get_distribution(observation).distribution.logits
                else:
                    is_dqn = hasattr(module, "q_net") and hasattr(module, "observation_space")
                    output = (module.q_net if is_dqn else module)(observation)
        finally:
            module.train(was_training)
        logits = output[0] if isinstance(output, tuple | list) else output
        return np.asarray(logits.float().cpu().numpy())


def _is_instance(candidate: Any, module: str, name: str) -> bool:
    """An instance check that does not import the library to make it."""
    return module in sys.modules and isinstance(candidate, getattr(sys.modules[module], name))


def _is_sb3_model(candidate: Any) -> bool:
    return _is_instance(candidate, "stable_baselines3.common.base_class", "BaseAlgorithm")


def adapt(policy: Any, seed: int | None) -> Agent:
    if inspect.isclass(policy):
        policy = policy()
    if isinstance(policy, Agent):
        if seed is not None:
            policy.seed(seed)
        return policy
    if _is_sb3_model(policy) or _is_instance(policy, "torch.nn", "Module"):
        return TorchAgent(policy, seed)
    if callable(policy) or hasattr(policy, "act") or hasattr(policy, "act_batch"):
        return CallableAgent(policy, seed)
    raise TypeError(
        "an agent is an agent string, a function of a Board, an object with act(board), "
        f"an SB3 model or a torch module, not {type(policy).__name__}"
    )


def import_policy(module_name: str, attribute: str) -> Any:
    """`attribute` of a module that is installed or lies in the working folder."""
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise ValueError(
            f"cannot import {module_name!r}: {type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(folder)
        if folder not in sys.path:
            sys.path.append(folder)  # For the module's later imports, without shadowing ours.
    if not hasattr(module, attribute):
        offered = [name for name, value in vars(module).items() if callable(value)]
        raise ValueError(f"{module_name} has no {attribute!r}; it has {', '.join(offered)}")
    return getattr(module, attribute)


def load_sb3_zip(path: Path) -> Any:
    """The policy in an SB3 archive. This unpickles, so the user must have asked for it."""
    from stable_baselines3.common.save_util import load_from_zip_file

    data, parameters, _ = load_from_zip_file(path, device="cpu")
    if not data or "policy_class" not in data:
        raise ValueError(f"{path} is not a Stable-Baselines3 model")
    spaces = data["observation_space"], data["action_space"]
    policy = data["policy_class"](*spaces, lambda _: 0.0, **data["policy_kwargs"])
    policy.load_state_dict(parameters["policy"])
    return policy
