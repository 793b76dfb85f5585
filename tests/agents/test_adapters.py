"""Every adapter plays the model's own moves, or refuses."""

import importlib
import pickle
import shutil
import sys
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import ARS, QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from kalah_agents import AgentError, Encoder, Suite, TreeSearch, evaluate, make_agent
from kalah_env import Board, KalahVecEnv, Positions, Rules
from kalah_train.pieces.layers import export_network
from tests.reference import DATA, TRAP

POSITIONS = Positions.openings(300, sowings=(0, 25), seed=0)
BRIEF = {"n_steps": 16, "batch_size": 32, "n_epochs": 1, "seed": 0}
pytestmark = pytest.mark.filterwarnings("ignore:.*lifted an empty pit")


def own_moves(model, observation):
    return model.predict(observation, deterministic=True, action_masks=POSITIONS.action_mask)[0]


def test_a_model_behind_vecnormalize_plays_its_own_moves_or_is_refused(kalah):
    env = VecNormalize(KalahVecEnv(4))
    model = MaskablePPO("MlpPolicy", env, **BRIEF).learn(128)
    expected = own_moves(model, env.normalize_obs(POSITIONS.observation))
    assert (expected != own_moves(model, POSITIONS.observation)).any()
    model.save("model.zip")
    env.save("the statistics.pkl")
    agents = [
        make_agent(model),
        pickle.loads(pickle.dumps(make_agent(model))),
        make_agent("model.zip:normalize=the statistics.pkl", allow_pickle=True),
        make_agent(MaskablePPO.load("model.zip"), normalize=env),
    ]
    for agent in agents:
        np.testing.assert_array_equal(agent.act_batch(POSITIONS), expected)
    for bare in ("model.zip", MaskablePPO.load("model"), MaskablePPO.load("model", KalahVecEnv(4))):
        with pytest.raises(ValueError, match=r"not trained on plain seed counts.*normalize="):
            make_agent(bare, allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        make_agent(model, normalize="the statistics.pkl")


def test_normalised_rewards_alone_need_no_statistics(kalah):
    model = MaskablePPO("MlpPolicy", VecNormalize(KalahVecEnv(4), norm_obs=False), **BRIEF)
    model.learn(64).save("model.zip")
    for agent in (make_agent(model), make_agent("model.zip", allow_pickle=True)):
        assert (agent.act_batch(POSITIONS) == own_moves(model, POSITIONS.observation)).all()


def test_other_wrappers_of_observations_or_actions_are_refused():
    plain = gymnasium.make("kalah_env:Kalah-v0")
    scaled = gymnasium.wrappers.TransformObservation(plain, lambda seen: seen / 7, None)
    with pytest.raises(ValueError, match="not trained on plain seed counts"):
        make_agent(PPO("MlpPolicy", scaled, **BRIEF | {"batch_size": 16}).learn(16))
    mirrored = gymnasium.wrappers.TransformAction(plain, lambda action: 5 - action, None)
    with pytest.raises(ValueError, match="changed its actions"):
        make_agent(PPO("MlpPolicy", mirrored))


@pytest.mark.parametrize("rules", [Rules(6, 6), Rules(capture="standard")], ids=str)
def test_an_sb3_model_is_graded_on_its_own_rules(rules, kalah):
    model = MaskablePPO("MlpPolicy", KalahVecEnv(2, seeds=rules.seeds, capture=rules.capture))
    model.save("model.zip")
    for agent in (model, make_agent("model.zip", allow_pickle=True)):
        assert evaluate(agent, 2, ladder=["random"], positions=5).rules == rules
    with pytest.warns(UserWarning, match=r"but plays Kalah\(6,4\) with empty"):
        assert evaluate(model, 2, rules=Rules(), ladder=["random"], positions=5).rules == Rules()


def test_rules_that_a_zip_does_not_record_are_said_to_be_assumed(kalah):
    model = MaskablePPO("MlpPolicy", KalahVecEnv(2, seeds=6))
    vars(model.observation_space).pop("kalah_rules")
    model.save("model.zip")
    _, output, errors = kalah("match", "model.zip", "random", "--games", 2, "--allow-pickle")
    assert "Kalah(6,6) with empty capture is assumed" in errors
    assert "Kalah(6,6)" in output
    with warnings.catch_warnings(action="error"):
        agent = make_agent("model.zip", rules=Rules(6, 6, "standard"), allow_pickle=True)
    assert agent.rules.capture == "standard"


class BothParts(gymnasium.ObservationWrapper):
    """PettingZoo's form of an observation."""

    def __init__(self, env):
        super().__init__(env)
        mask = gymnasium.spaces.Box(0, 1, (6,), np.int8)
        parts = {"observation": env.observation_space, "action_mask": mask}
        self.observation_space = gymnasium.spaces.Dict(parts)

    def observation(self, cells):
        return {"observation": cells, "action_mask": (cells[..., :6] > 0).astype(np.int8)}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (DQN, {"buffer_size": 10}),
        (QRDQN, {"buffer_size": 10}),
        (ARS, {"zero_policy": False}),
        (PPO, {"policy": "MultiInputPolicy"}),
    ],
)
def test_other_algorithms_play_as_they_predict(kind, options, kalah):
    env, seen = gymnasium.make("kalah_env:Kalah-v0"), POSITIONS.observation
    if "policy" in options:
        env = BothParts(env)
        seen = env.observation(seen)
    model = kind(**{"policy": "MlpPolicy"} | options, env=env, seed=1)
    model.save("model.zip")
    expected = model.predict(seen, deterministic=True)[0]
    legal = POSITIONS.action_mask[np.arange(len(expected)), expected]
    assert len(set(expected[legal])) > 1
    for agent in (make_agent(model), make_agent("model.zip", allow_pickle=True)):
        np.testing.assert_array_equal(agent.act_batch(POSITIONS)[legal], expected[legal])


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


def test_a_run_folder_with_a_built_in_agents_name(kalah):
    shutil.copytree(DATA / "alphazero-run-v2", "pretrained")
    _, output, _ = kalah("train", "alphazero", "--out", "pretrained", "--resume")
    assert "kalah eval ./pretrained\n" in output
    assert "means the built-in agent" in output
    assert make_agent(Path("pretrained")).name == "./pretrained"
    assert make_agent("./pretrained").rules.pits == 3
    with pytest.warns(UserWarning, match="for the run folder, write ./pretrained"):
        assert make_agent("pretrained").rules.pits == 6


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


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(Encoder(), nn.Linear(242, 7))

    def forward(self, observation):
        outputs = self.body(observation)
        return outputs[:, :6], outputs[:, 6].tanh()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("batch", [1, 7, None])
def test_an_onnx_file_plays_and_searches_as_its_module(batch, kalah):
    import onnx

    torch.manual_seed(0)
    module, sample = TwoHeads(), torch.from_numpy(Positions.openings(batch or 2).observation)
    axes = None if batch else {"seen": [0]}
    torch.onnx.export(
        module, (sample,), "m.onnx", input_names=["seen"], dynamic_axes=axes, dynamo=False
    )
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="m.data")
    agent, searcher = make_agent("m.onnx"), make_agent("m.onnx:sims=20,value=outcome")
    assert "pits" not in kalah("eval", "m.onnx", "--games", 0, "--positions", 9)[2]
    assert "value=outcome" in kalah("eval", "m.onnx:sims=20")[2]
    assert "'m.onnx' failed in" in kalah("match", "m.onnx", "random", "--pits", 4)[2]
    Path("m.data").unlink()
    travelled = pickle.loads(pickle.dumps(agent))
    assert (travelled.act_batch(POSITIONS) == make_agent(module).act_batch(POSITIONS)).all()
    assert searcher.probabilities(Board()) == TreeSearch(module, 20).probabilities(Board())
    Path("m.onnx").write_text("junk")
    assert "not a usable ONNX model" in kalah("eval", "m.onnx")[2]
