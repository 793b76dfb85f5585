"""Every job on a real two-node Ray cluster on loopback."""

import os
import signal
from functools import partial

import pytest
import ray
import torch
from ray.cluster_utils import Cluster

from kalah_agents import make_suite, run_tournament
from kalah_agents.jobs.workers import Workers
from kalah_env import Rules
from kalah_train import run_sweep, train
from tests.agents import test_tournament_folders as tournaments
from tests.agents.test_tournament import games_in
from tests.train import test_sweep as sweeps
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

    field, size = ["mcts:sims=5", "minimax:depth=2", dies_once], {"games": 24, "positions": 60}
    here = run_tournament(field, tmp_path / "here", workers=1, **size)
    armed.touch()
    away = run_tournament(field, tmp_path / "away", ray=cluster.address, **size)
    assert killed.exists()
    assert games_in(tmp_path / "here") == games_in(tmp_path / "away")
    assert tournaments.figures(here) == tournaments.figures(away)
    tournaments.check_that_reports_agree(tmp_path / "away")


@pytest.mark.slow
def test_suites_and_sweeps_equal_local_ones(cluster, tmp_path):
    results = []
    for name, where in (("here", None), ("away", cluster.address)):
        suite = make_suite(
            Rules(3, 3), positions=60, validation=9, openings=2, workers=1, ray=where
        )
        folder = tmp_path / f"sweep-{name}"
        sweep = run_sweep(
            "alphazero", folder, [0], eval_games=20, workers=1, ray=where, steps=64, **TINY
        )
        assert checkpoint(folder / sweep.runs[0]["run"])["steps"] == 64
        sweeps.check_that_reports_agree(folder)
        results.append((suite.test.margins.tolist(), suite.drawn_openings, sweep.estimates()))
    assert results[0] == results[1]


def test_games_on_actors_give_the_same_weights(cluster, tmp_path, brief):
    for name, where in (("here", None), ("away", cluster.address)):
        train("alphazero", tmp_path / name, **TINY, steps=200, actors=2, ray=where)
    here, away = (checkpoint(tmp_path / name) for name in ("here", "away"))
    torch.testing.assert_close(here["trainer"]["model"], away["trainer"]["model"], rtol=0, atol=0)
    assert here["metrics"][-1]["sowings"] == away["metrics"][-1]["sowings"] == 256


@pytest.mark.slow
def test_the_clock_ends_a_bot_on_ray(cluster):
    def loops(board):
        while sum(board.scores) > 20:
            pass
        return board.legal_actions[0]

    standings = run_tournament(
        [loops, "random"], games=4, positions=0, move_seconds=1, ray=cluster.address
    )
    assert "took more than 1 s" in standings.unranked["loops"]
    assert [row["rank"] for row in standings.rows()] == [1, 2, None]


@pytest.mark.slow
def test_a_trainer_in_the_working_folder_is_swept_on_ray(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "far_trainer.py").write_text(sweeps.OWN_TRAINER)
    here, away = (
        run_sweep("far_trainer:Mine", name, [0, 1], ray=where, **sweeps.QUICK)
        for name, where in (("here", None), ("away", cluster.address))
    )
    assert (len(away.runs), sweeps.figures(here)) == (2, sweeps.figures(away))


def test_work_queues_up_for_nodes_that_are_yet_to_join_and_can_ask_for_a_gpu(cluster, monkeypatch):
    monkeypatch.setattr(ray, "cluster_resources", dict)  # As a head with no CPUs answers.
    # Ray starts a new process after each task that had a GPU, which would take a minute here.
    monkeypatch.setattr(ray, "remote", partial(ray.remote, max_calls=0))

    def tasks():
        yield from range(40)  # None can start yet, so only a long queue gets past them.
        cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=100 << 20)

    with Workers(ray=cluster.address, gpus=1) as workers:
        results = dict(workers.run(lambda _: len(ray.get_gpu_ids()), tasks()))
    assert results == dict.fromkeys(range(40), 1)
