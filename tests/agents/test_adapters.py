"""Every adapter plays the model's own moves, or refuses."""

import importlib
import pickle
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation, TransformAction, TransformObservation
from sb3_contrib import ARS, QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecMonitor, VecNormalize
from torch import nn

from kalah_agents import (
    LADDER,
    AgentError,
    Suite,
    UntrustedFileError,
    evaluate,
    make_agent,
    play_match,
    run_tournament,
)
from kalah_agents.models.weights import SHIPPED
from kalah_env import KalahVecEnv, Positions, Rules, counting
from kalah_train.pieces.layers import export_network
from tests.reference import DATA, TRAP

POSITIONS = Positions.openings(100, sowings=(0, 25), seed=0)
BRIEF = {"n_steps": 4, "batch_size": 8, "n_epochs": 1, "seed": 0}
BRIEF |= {"policy_kwargs": {"net_arch": []}}
pytestmark = pytest.mark.filterwarnings("ignore:.*lifted an empty pit")


def game(**settings):
    return gymnasium.make("kalah_env:Kalah-v0", opening_sowings=5, **settings)


def plays(agent, model, seen):
    """Whether the agent makes the moves that the model makes when it is shown `seen`."""
    own = model.predict(seen, deterministic=True, action_masks=POSITIONS.action_mask)[0]
    return np.array_equal(agent.act_batch(POSITIONS), own)


class Shaped(gymnasium.Wrapper):
    """A user's wrapper. Nothing about it says whether it changes observations."""

    def __init__(self, env, change=lambda seen: seen):
        super().__init__(env)
        self.observation = change

    def reset(self, **options):
        seen, info = self.env.reset(**options)
        return self.observation(seen), info

    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return self.observation(seen), reward + 1, *rest


class Halved(VecEnvWrapper):
    def normalize_obs(self, seen):
        return seen / 2

    def reset(self):
        return self.venv.reset() / 2

    def step_wait(self):
        seen, *rest = self.venv.step_wait()
        return seen / 2, *rest


class BothParts(gymnasium.ObservationWrapper):
    """PettingZoo's form of an observation."""

    def __init__(self, env):
        super().__init__(env)
        mask = gymnasium.spaces.Box(0, 1, (6,), np.int8)
        parts = {"observation": env.observation_space, "action_mask": mask}
        self.observation_space = gymnasium.spaces.Dict(parts)

    def observation(self, cells):
        return {"observation": cells, "action_mask": (cells[..., :6] > 0).astype(np.int8)}


AROUND_A_GAME = {
    "native": None,
    "monitor": Monitor,
    "shaped": Shaped,
    "dict": BothParts,
    "normalized": NormalizeObservation,
    "doubled": lambda env: TransformObservation(env, lambda seen: 2 * seen, None),
    "scaled": lambda env: Shaped(env, lambda seen: seen / 48),
    "swapped": lambda env: Shaped(env, lambda seen: np.roll(seen, 7, -1)),
}
AROUND_ALL = {
    "bare": (),
    "rewards": (lambda env: VecNormalize(env, norm_obs=False),),
    "once": (VecNormalize, VecMonitor),
    "twice": (VecNormalize, VecNormalize),
    "halved": (Halved,),
    "over": (Halved, VecNormalize),
    "under": (VecNormalize, Halved),
}
WRAPPINGS = [("native", outer) for outer in AROUND_ALL]
WRAPPINGS += [(inner, outer) for inner in list(AROUND_A_GAME)[1:] for outer in ("bare", "once")]


def trained(inner, outer):
    """A model, and the function from our observations to those that it learnt from."""
    wrap = AROUND_A_GAME[inner]
    env = DummyVecEnv([lambda: Monitor(wrap(game()))] * 2) if wrap else KalahVecEnv(2)
    wrapper, steps = env.envs[0].env if wrap else None, []
    for layer in AROUND_ALL[outer]:
        steps.append(env := layer(env))
    model = MaskablePPO("MultiInputPolicy" if inner == "dict" else "MlpPolicy", env, **BRIEF).learn(
        8
    )

    def observed(seen):
        if inner == "normalized":
            seen = (seen - wrapper.obs_rms.mean) / np.sqrt(wrapper.obs_rms.var + 1e-8)
        elif hasattr(wrapper, "observation"):
            seen = wrapper.observation(seen)
        for step in steps:
            seen = seen if isinstance(step, VecMonitor) else step.normalize_obs(seen)
        return seen

    return model, observed


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
@pytest.mark.parametrize(("inner", "outer"), WRAPPINGS)
def test_an_sb3_model_plays_its_own_moves_or_is_refused(inner, outer, kalah):
    model, observed = trained(inner, outer)
    model.save("model.zip")
    model.env.step(np.stack(model.env.env_method("action_masks")).argmax(axis=1))
    forms = {
        "live": (model, {}),
        "policy": (model.policy, {}),
        "reloaded": (MaskablePPO.load("model.zip", model.env), {}),
    }
    if inner != "swapped":  # A zip holds no wrappers, and reordered counts are still counts.
        forms["zip"] = "model.zip", {}
        forms["zip and statistics"] = "model.zip", {"normalize": model.get_vec_normalize_env()}
    accepted = set()
    for form, (spec, options) in forms.items():
        try:
            agent = make_agent(spec, rules=Rules(), allow_pickle=True, **options)
        except ValueError as error:
            assert "normalize=" in str(error)  # noqa: PT017
            continue
        accepted.add(form)
        if (form, outer) != ("zip and statistics", "under"):  # There the user has told us wrong.
            assert plays(agent, model, observed(POSITIONS.observation)), form
    if inner in ("native", "monitor", "shaped", "dict") and outer in ("bare", "rewards", "once"):
        assert accepted >= {"live", "zip and statistics"}
        assert ("zip" in accepted) == (outer != "once")
        assert ("reloaded" in accepted) == (inner in ("native", "monitor"))
    assert "policy" not in accepted
    told = make_agent(model.policy, rules=Rules(), normalize=observed)
    assert plays(told, model, observed(POSITIONS.observation))


def test_statistics_are_named_in_a_string_and_must_be_those_of_its_training(kalah):
    model, observed = trained("native", "once")
    model.save("model.zip")
    model.get_vec_normalize_env().save("the statistics.pkl")
    agent = make_agent("model.zip:normalize=the statistics.pkl", allow_pickle=True)
    for _ in range(2):
        agent = pickle.loads(pickle.dumps(agent))
    assert plays(agent, model, observed(POSITIONS.observation))
    with pytest.raises(UntrustedFileError, match="allow_pickle"):
        make_agent(model, normalize="the statistics.pkl")
    for spec, statistics in (
        ("model.zip:normalize=false", None),
        (MaskablePPO.load("model.zip", KalahVecEnv(2)), None),
        (MaskablePPO.load("model.zip", VecNormalize(KalahVecEnv(2))), None),
        (trained("native", "bare")[0], model.get_vec_normalize_env()),
    ):
        with pytest.raises(ValueError, match=r"it was not trained (on plain|behind this)"):
            make_agent(spec, allow_pickle=True, normalize=statistics)


def test_a_wrapper_of_actions_is_refused():
    with pytest.raises(ValueError, match="changed its actions"):
        make_agent(PPO("MlpPolicy", TransformAction(game(), lambda action: 5 - action, None)))


@pytest.mark.parametrize("rules", [Rules(6, 6), Rules(capture="standard")], ids=str)
def test_an_sb3_model_plays_its_own_rules_only(rules, kalah):
    model = MaskablePPO("MlpPolicy", game(seeds=rules.seeds, capture=rules.capture))
    model.save("model.zip")
    assert make_agent(model).rules == make_agent("model.zip", allow_pickle=True).rules == rules
    with pytest.raises(ValueError, match=r"not Kalah\(6,4\) with empty"):
        evaluate(model, rules=Rules())


class Counted(gymnasium.Env):
    """Somebody's own environment, which has our cells in our order and does not say so."""

    observation_space = gymnasium.spaces.MultiDiscrete([49] * 14)
    action_space = gymnasium.spaces.Discrete(6)

    def __init__(self):
        games = Shaped(game(), lambda seen: seen.astype(int))
        self.reset, self.step = games.reset, games.step
        self.action_masks = games.unwrapped.action_masks


def test_a_model_that_records_no_rules_is_refused_until_they_are_given(kalah):
    model = MaskablePPO("MlpPolicy", Counted(), **BRIEF | {"n_steps": 8}).learn(8)
    model.save("model.zip")
    with pytest.raises(ValueError, match=r"does not record its rules.*rules=Rules\(6, 4"):
        play_match(model, "random", 2)
    assert play_match(model, "random", 2, rules=Rules()).games == 2
    assert not run_tournament([model], games=2, rules=Rules(), positions=0, workers=1).failures
    assert plays(make_agent(model, rules=Rules()), model, POSITIONS.observation.astype(int))
    with pytest.raises(ValueError, match=r"not trained on plain seed counts of Kalah\(6,6\)"):
        make_agent(model, rules=Rules(6, 6))
    rest = "random", "--games", 2, "--allow-pickle"
    assert "model.zip:pits=6,seeds=4,capture=empty" in kalah("match", "model.zip", *rest)[2]
    assert "standard" in kalah("match", "model.zip:pits=6,seeds=4,capture=standard", *rest)[1]


@pytest.mark.parametrize(
    ("kind", "options"),
    [(DQN, {"buffer_size": 10}), (QRDQN, {"buffer_size": 10}), (ARS, {"zero_policy": False})],
)
def test_other_algorithms_play_as_they_predict(kind, options, kalah):
    model = kind("MlpPolicy", game(), seed=1, **options).learn(4)
    model.save("model.zip")
    expected = model.predict(POSITIONS.observation, deterministic=True)[0]
    legal = POSITIONS.action_mask[np.arange(len(expected)), expected]
    assert len(set(expected[legal])) > 1
    for agent in (make_agent(model), make_agent("model.zip", allow_pickle=True)):
        np.testing.assert_array_equal(agent.act_batch(POSITIONS)[legal], expected[legal])


def test_an_sb3_model_with_a_compiled_policy_plays():
    model, _ = trained("native", "bare")
    model.policy = torch.compile(model.policy, backend="eager")
    assert plays(make_agent(model), model, POSITIONS.observation)


def test_openspiels_learners_play_their_own_moves_in_their_own_game_only():
    from open_spiel.python import rl_environment
    from open_spiel.python.algorithms.tabular_qlearner import QLearner

    import kalah_env.openspiel  # noqa: F401

    def taught(name, **settings):
        env = rl_environment.Environment(name, **settings)
        pair = [QLearner(seat, env.action_spec()["num_actions"]) for seat in (0, 1)]
        step = env.reset()
        action = pair[0].step(step).action
        pair[0]._q_values[str(step.observations["info_state"][0])][action] = 1
        return make_agent(pair), action

    agent, action = taught("python_kalah", seeds=3)
    assert agent.probabilities(Positions.openings(1, Rules(6, 3))[0])[action] == 1
    for other, reason in (
        (agent, r"its table is of observations such as \[3.0"),
        (taught("python_kalah", pits=4)[0], "it has 4 actions"),
        (taught("mancala")[0], "it has 14 actions. Train it on python_kalah"),
    ):
        with pytest.raises(AgentError, match=reason):
            play_match(other, "random", 2)


def test_a_recurrent_policy_is_refused_with_the_way_round():
    with pytest.raises(ValueError, match=r"RecurrentPPO cannot be an agent.*act\(board\)"):
        make_agent(RecurrentPPO("MlpLstmPolicy", gymnasium.make("kalah_env:Kalah-v0")))


def test_a_zip_finds_its_extractor_in_the_working_folder(kalah, monkeypatch):
    Path("feats.py").write_text(
        "from stable_baselines3.common.torch_layers import FlattenExtractor\n"
        "class Feats(FlattenExtractor): pass\n"
    )
    with monkeypatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        layout = {"features_extractor_class": importlib.import_module("feats").Feats}
        MaskablePPO("MlpPolicy", KalahVecEnv(2), policy_kwargs=layout).save("model.zip")
    command = "match", "model.zip", "random", "--games", 2, "--allow-pickle"
    del sys.modules["feats"]
    assert kalah(*command)[0] == 0
    del sys.modules["feats"]
    Path("feats.py").unlink()
    assert "No module named 'feats'" in kalah(*command)[2]


class PrefersFirst(nn.Module):
    def forward(self, observation):
        return -torch.arange(6.0).expand(len(observation), 6)


def test_a_modules_act_is_called_if_it_takes_a_board():
    def with_act(act):
        return make_agent(type("Policy", (PrefersFirst,), {"act": act})())

    assert with_act(lambda self, board: board.legal_actions[-1]).act(TRAP) == 4
    assert with_act(lambda self, state: state.legal_actions[-1]).act(TRAP) == 4
    assert with_act(lambda self, state: self(state).argmax(1)).act(TRAP) == 3
    assert with_act(nn.ReLU()).act(TRAP) == 3
    with pytest.raises(AgentError, match="ZeroDivisionError"):
        with_act(lambda self, board: 1 / 0).act(TRAP)


def test_each_submodule_keeps_its_mode():
    module = nn.Sequential(nn.BatchNorm1d(14).eval(), nn.Dropout(0.9), nn.Linear(14, 6))
    agent = make_agent(module)
    assert (agent.act_batch(POSITIONS) == agent.act_batch(POSITIONS)).all()
    assert [part.training for part in module.modules()] == [True, False, True, True]


@pytest.mark.parametrize("middle", [[nn.LayerNorm(8), nn.Tanh()], [nn.ReLU6()], []])
def test_a_network_that_is_not_ours_is_not_saved_as_ours(middle):
    model = nn.Sequential(nn.Linear(240, 8), *middle, nn.Linear(8, 6))
    with pytest.raises(ValueError, match="neither a plain nor a gated"):
        export_network(Rules(), "pits-v1", model)


@pytest.mark.parametrize("spec", ["pretrained", "mcts", "mcts:sims=5", "random"])
def test_a_run_folder_with_a_built_in_agents_name_is_ambiguous(spec, kalah):
    folder = spec.partition(":")[0]
    for name in (folder, "minimax"):
        shutil.copytree(DATA / "alphazero-run-v2", name)
    status, _, errors = kalah("eval", spec)
    assert (status, "ambiguous" in errors, f"write ./{spec};" in errors) == (1, True, True)
    assert make_agent(f"./{spec}").rules.pits == 3
    assert make_agent(Path(folder)).name == f"./{folder}"
    assert make_agent(LADDER[0]).rules is make_agent("minimax:depth=2").rules is None


@pytest.mark.parametrize("file", sorted(SHIPPED.glob("*.safetensors")), ids=lambda file: file.stem)
def test_each_file_of_shipped_weights_has_a_name_and_counts_when_it_plays(file):
    agent = make_agent(file.stem, temperature=None if file.stem.endswith("-td") else 1)
    with counting() as used:
        agent.act_batch(Positions.openings(1, agent.rules))
    assert list(used.oracles) == ["shipped weights"]


def test_rungs_of_one_name_each_get_a_row():
    rungs = [lambda board: board.legal_actions[0], lambda board: board.legal_actions[-1]]
    card = evaluate("greedy", 20, ladder=rungs, positions=5)
    first, second = card.ladder.values()
    assert list(card.ladder) == [first.opponent, second.opponent] == ["<lambda>", "<lambda> (2)"]
    assert first.moves != second.moves


def test_a_suite_brings_its_rules():
    suite = Suite.load(DATA / "suite-v1.json")
    card = evaluate(nn.Linear(10, 4), 0, suite=suite, exploitability=False)
    assert (card.rules, card.overall.positions) == (Rules(4, 3), len(suite.test))


@pytest.mark.parametrize("spec", ["pretrained", "pretrained:sims=2", "random", nn.Linear(14, 6)])
def test_no_positions_get_no_actions(spec):
    for nothing in ([], POSITIONS[:0]):
        actions = make_agent(spec).act_batch(nothing)
        assert (actions.shape, actions.dtype) == ((0,), np.int64)
