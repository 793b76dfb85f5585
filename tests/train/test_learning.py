from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

from kalah_agents import Suite, make_agent
from kalah_agents.models.encoding import encode
from kalah_agents.models.network import Network
from kalah_env import Board, Positions, Rules, counting
from kalah_env.engine.versus import FIXED_SEAT
from kalah_train import AlphaZeroConfig, PPOConfig, Soap, ppo_env, train
from kalah_train.algorithms.alphazero import AlphaZero, play
from kalah_train.algorithms.ppo.recipe import RewardedGames
from kalah_train.algorithms.ppo.trainer import PPO
from tests.reference import DATA, TRAP

SMALL = {"pits": 4, "seeds": 3, "evaluations": 2, "threads": 1, "width": 64, "batch_size": 512}


@pytest.mark.parametrize(
    ("trainer", "settings"),
    [
        ("ppo", {"steps": 80_000, "games": 128, "opponents": ["self"], "snapshot_every": 3}),
        pytest.param(
            "alphazero",
            {"steps": 60_000, "games": 128, "layers": 3, "replay": 10_000},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_self_play_regret_falls(trainer, settings, tmp_path):
    run = train(trainer, tmp_path, **SMALL, **settings, exploitability_every=0)
    assert run.metrics[-1]["regret"] < run.metrics[0]["regret"] / 3
    assert (tmp_path / "curve.png").exists()
    assert list(tmp_path.glob("tensorboard/events.*"))


@pytest.mark.parametrize("start", [TRAP, TRAP.swapped()], ids=str)
@pytest.mark.parametrize("line", [[4, 5, 3], [4, 3]])
@pytest.mark.parametrize("value", ["margin", "outcome"])
def test_value_targets_have_their_own_movers_sign(start, line, value):
    """The search allows one move and knows nothing, so every target comes from the backup."""
    boards, actions = [start], []
    for action in [*line, *[None] * 20]:
        if not boards[-1].is_over:
            legal = boards[-1].legal_actions
            actions.append(action if action in legal else legal[0])
            boards.append(boards[-1].play(actions[-1]))
    *boards, end = boards
    assert any(a.player == b.player for a, b in pairwise(boards))
    assert end.winner is not None
    allowed = iter(np.where(np.eye(6)[[*actions, 0], None], np.float32(0), -np.inf))
    search = SimpleNamespace(
        value=value, search=lambda _: SimpleNamespace(action_values=next(allowed))
    )
    config = AlphaZeroConfig(rollout=len(actions) + 1, trace=1, opening_sowings=0)
    seen, targets, _ = play(config, search, None, (Positions([start]), 0))
    assert seen.tolist() == Positions([*boards, Board()]).observation.tolist()
    for board, target in zip(boards, targets.max(axis=1), strict=False):
        final = end.margin(board.player)
        assert target == (
            final - board.margin(board.player) if value == "margin" else 8 * np.sign(final)
        )


def test_searched_targets_approach_the_exact_values():
    config = AlphaZeroConfig(
        simulations=3000, exploration=8.0, rollout=1, width=8, layers=1, games=2
    )
    starts = Positions([TRAP, TRAP.swapped()])
    for targets in play(config, AlphaZero(config)._search, None, (starts, 0))[1]:
        assert targets[3] < 0 < targets[4] == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("start", [TRAP, TRAP.swapped()], ids=str)
def test_ppo_returns_are_the_learners_own_across_extra_turns(start):
    env = RewardedGames(PPOConfig(games=2, seed_reward=1, win_reward=100))
    env._versus._setup[FIXED_SEAT] = start.player
    env.set_options({"board": start})
    env.reset()
    steps = [env.step(np.array([action] * 2)) for action in (4, 5, 3)]
    assert [step[2][0] for step in steps] == [False, False, True]
    assert sum(step[1][0] for step in steps) == 104


@pytest.mark.parametrize("architecture", ["plain", "gated"])
def test_exported_networks_compute_what_torch_trained(architecture):
    shape = {"architecture": architecture, "width": 16, "layers": 3, "games": 2}
    positions = Positions.openings(50, sowings=(0, 30), seed=0)

    alphazero = AlphaZero(AlphaZeroConfig(**shape))
    network = alphazero.network()
    trained = alphazero.model(torch.from_numpy(encode(positions, network.encoding))).detach()
    np.testing.assert_allclose(network(positions), trained, atol=1e-5)
    np.testing.assert_allclose(network(positions[-3:]), trained[-3:], atol=1e-5)  # Compiled.
    in_self_play = alphazero._search.model(positions)
    np.testing.assert_allclose(in_self_play[0], trained[:, :6], atol=1e-5)

    ppo = PPO(PPOConfig(**shape))
    network = ppo.policy()
    policy = ppo.model.policy.get_distribution(torch.from_numpy(positions.observation))
    exported = torch.from_numpy(network(positions)).log_softmax(1)
    torch.testing.assert_close(exported, policy.distribution.logits)


def test_a_gated_network_does_not_amplify_outliers():
    """Blocks that multiplied each other's output made long runs diverge."""
    model = AlphaZero(AlphaZeroConfig(width=16, layers=8, games=2)).model
    assert model(torch.full((1, 240), 100.0)).abs().max() < 1000


def test_alphazero_keeps_every_position_that_it_plays():
    trainer = AlphaZero(AlphaZeroConfig(pits=4, seeds=3, width=8, games=64, batch_size=512))
    with counting() as used:
        steps, _ = trainer.iterate(0.0)
    assert steps == used.played == len(trainer.replay) == 512
    assert Suite.shipped(Rules(4, 3)).contains(trainer.replay.state_dict()["observations"]).any()


def test_a_stored_zip_of_our_recipe_opens_plays_and_learns_on():
    """It names our extractor, rate, optimizer and rules by their modules, which must stay."""
    path, rules = DATA / "ppo-recipe.zip", Rules(3, 2)
    positions = Positions.from_observations([[2, 2, 2, 0] * 2, [1, 0, 4, 2, 0, 3, 1, 1]], rules)
    assert make_agent(path, allow_pickle=True).act_batch(positions).tolist() == [1, 2]
    config = PPOConfig(pits=3, seeds=2, games=8, opponents=("random",))
    model, seen = MaskablePPO.load(path, ppo_env(config)), torch.from_numpy(positions.observation)

    def logits():
        return model.policy.get_distribution(seen).distribution.logits.detach()

    stored = torch.tensor([[-2.00955, -0.70483, -0.98951], [-1.99691, -0.84388, -0.83423]])
    torch.testing.assert_close(logits(), stored, atol=1e-4, rtol=0)
    assert (type(model.policy.optimizer), model.lr_schedule(0.5)) == (Soap, 0.003)
    assert model.learn(64, reset_num_timesteps=False).num_timesteps == 128
    assert not torch.allclose(logits(), stored, atol=1e-3)


@pytest.mark.parametrize(
    ("trainer", "rules"),
    [
        ("ppo", Rules(1, 1)),
        pytest.param("alphazero", Rules(8, 15, "standard"), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_any_board_trains(trainer, rules, tmp_path, monkeypatch, brief):
    monkeypatch.setattr("kalah_agents.measure.monitoring._POSITIONS", 10)
    settings = SMALL | {"pits": rules.pits, "seeds": rules.seeds, "capture": rules.capture}
    if trainer == "ppo":
        settings["opponents"] = ["random"]
    train(trainer, tmp_path, **settings, steps=1, games=32)
    assert Network.load(tmp_path / "weights.safetensors").rules == rules
