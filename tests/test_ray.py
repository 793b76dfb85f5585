"""Every job on a real two-node Ray cluster on loopback."""

import os
import signal

import pytest
import ray
import torch
from ray.cluster_utils import Cluster

from kalah_agents import make_suite, run_tournament
from kalah_env import Rules
from kalah_train import run_sweep, train_alphazero
from tests.agents.test_tournament import games_in, ratings
from tests.train.test_runs import TINY, checkpoint

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Without this file Ray's head probes cloud metadata addresses, even with statistics off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    node = {"num_cpus": 1, "object_store_memory": 100 << 20}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        started = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        started.add_node(**node)
        assert started.address.startswith("127.0.0.1:")
        ray.init(started.address, log_to_driver=False)
        yield started
        ray.shutdown()
        started.shutdown()


def test_a_tournament_survives_a_killed_worker_with_the_same_games(cluster, tmp_path):
    armed, killed = tmp_path / "armed", tmp_path / "killed"

    def dies_once(board):
        if armed.exists() and not killed.exists() and sum(board.scores) > 30:
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return board.legal_actions[0]

    field, size = ["mcts:sims=30", "minimax:depth=2", dies_once], {"games": 60, "positions": 0}
    here = run_tournament(field, tmp_path / "here", workers=1, **size)
    armed.touch()
    away = run_tournament(field, tmp_path / "away", ray=cluster.address, **size)
    assert killed.exists()
    assert games_in(tmp_path / "here") == games_in(tmp_path / "away")
    assert ratings(here) == ratings(away)


def test_suites_self_play_and_sweeps_equal_local_ones(cluster, tmp_path):
    results = []
    for name, where in (("here", None), ("away", cluster.address)):
        suite = make_suite(
            Rules(3, 3), positions=60, validation=9, openings=2, workers=1, ray=where
        )
        train_alphazero(tmp_path / name, **TINY, steps=200, actors=2, ray=where)
        folder = tmp_path / f"sweep-{name}"
        sweep = run_sweep(
            "alphazero", folder, [0], eval_games=20, workers=1, ray=where, steps=64, **TINY
        )
        assert checkpoint(folder / sweep.runs[0]["run"])["steps"] == 64
        results.append((suite.test.margins.tolist(), suite.drawn_openings, sweep.estimates()))
    assert results[0] == results[1]
    models = [checkpoint(tmp_path / name)["trainer"]["model"] for name in ("here", "away")]
    torch.testing.assert_close(*models, rtol=0, atol=0)
