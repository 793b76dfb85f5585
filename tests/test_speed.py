"""`kalah speed` counts and divides rightly. No test here depends on how fast anything is."""

import json
from types import SimpleNamespace

import gymnasium
import pytest

from kalah_cli.speed import openspiel, runner, workloads
from kalah_env import BatchEnv, KalahVecEnv, sowings_played


def test_rates_are_medians_of_work_over_time_and_ours_is_divided_by_the_peers(monkeypatch):
    now, durations = [0.0], iter([99, 2, 50, 1])  # The first call compiles, and must not count.

    def taking(seconds, work):
        now[0] += seconds
        return work

    monkeypatch.setattr(runner, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    contest = "ours", lambda: taking(next(durations), 60), "peer", lambda: taking(0.25, 3)
    row = runner._measure(contest, repeats=3, seconds=1)
    assert list(row.values()) == ["ours", 30, "peer", 12, 2.5]
    alone = runner._measure(("alone", contest[3]), repeats=1, seconds=1)
    printed = str(runner.Speeds("", [row, alone])).splitlines()[3:5]
    assert [line.split() for line in printed] == [
        ["ours", "30.00", "peer", "12.00", "2.50"],
        ["alone", "12.00", "-", "-", "-"],
    ]


@pytest.mark.parametrize(
    "build", [lambda: workloads.random_steps(BatchEnv(50)), workloads.aec_play]
)
def test_self_play_workloads_claim_the_sowings_that_they_make(build):
    workload, before = build(), sowings_played()
    assert sum(workload() for _ in range(5)) == sowings_played() - before > 50


@pytest.mark.parametrize(
    "build",
    [
        workloads.gymnasium_learner,
        lambda: workloads.random_steps(gymnasium.make_vec("Kalah-v0", 100)),
        lambda: workloads.random_steps(KalahVecEnv(100, infos="shared")),
    ],
)
def test_learner_workloads_claim_only_the_learners_half(build):
    workload, before = build(), sowings_played()
    claimed = sum(workload() for _ in range(100))
    assert claimed / (sowings_played() - before) == pytest.approx(0.5, abs=0.04)


def test_openspiel_is_credited_with_as_many_steps_a_game_as_we_are():
    def steps(workload):
        return sum(workload() for _ in range(100))

    ours = steps(workloads.aec_play())  # Under OpenSpiel's capture rule, games are longer.
    assert 1 < steps(openspiel.state_loop(True)) / ours < 1.25
    assert 1 < steps(openspiel.rl_environment_play(True)) / ours < 1.25
    assert 1 < steps(openspiel.rl_environment_play(True, one_seat=True)) / (ours / 2) < 1.25


def test_both_sides_search_the_same_positions():
    for record in workloads.search_openings():
        state = openspiel.state_after(record)
        north_store, *others = state.observation_tensor(0)[:14]
        assert (*others, north_store) == record.final.cells
        assert state.current_player() == record.final.player


def test_the_command_reports_each_contest_beside_its_peer(kalah):
    arguments = "speed", "envs", "learner", "--repeats", 1, "--seconds", 0.001, "--json"
    rows = json.loads(kalah(*arguments)[1])["measurements"]
    assert [(row["name"].split()[0], row["peer"].split()[0]) for row in rows] == [
        *[("BatchEnv", "pyspiel"), ("kalah_v0.env()", "rl_environment,")] * 2,
        ("Kalah-v0", "rl_environment,"),
        *[(name, "BatchEnv") for name in ("make_vec", "KalahVecEnv", "KalahVecEnv,")],
    ]


def test_a_device_that_torch_cannot_use_is_named(kalah):
    status, _, errors = kalah("speed", "torch", "--device", "cuda:99")
    assert status == 1
    assert "torch cannot use the device 'cuda:99'" in errors


def test_a_device_that_jax_cannot_use_is_named(kalah):
    status, _, errors = kalah("speed", "jax", "--device", "cpu:99")
    assert status == 1
    assert "JAX cannot use the device 'cpu:99'" in errors


@pytest.mark.slow
def test_the_pgx_workload_claims_the_sowings_that_it_makes(monkeypatch):
    from kalah_env.pgx import Kalah

    monkeypatch.setattr("kalah_env.pgx.Kalah", lambda: Kalah(counted=True))
    workload, before = (
        workloads.pgx_play("kalah", 8, workloads.jax_device("cpu")),
        sowings_played(),
    )
    assert workload() + workload() == sowings_played() - before


@pytest.mark.slow
def test_one_command_measures_every_path_that_can_use_an_accelerator(kalah):
    output = kalah("speed", "accelerator", "--repeats", 1, "--seconds", 0.001, "--json")[1]
    rows = json.loads(output)["measurements"]
    names = ["TorchBatchEnv", "TorchBatchEnv", "selfplay", "TreeSearch", "pgx.Kalah"]
    assert [row["name"].split()[0] for row in rows] == names
    assert [row["peer"] for row in rows] == ["BatchEnv", "BatchEnv", "-", "-", "connect_four"]
