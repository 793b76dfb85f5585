"""The benchmark: frozen tasks, a counted budget, baselines that repeat, and honest reports."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch
from torch import nn

from kalah_agents import Encoder, TreeSearch, evaluate
from kalah_agents.measure.grades import Answers, leak_warning
from kalah_agents.suites.suite import SolvedPositions
from kalah_env import BatchEnv, counting, sowings_played
from kalah_train import (
    TASKS,
    AlphaZero,
    AlphaZeroConfig,
    TDConfig,
    TDTrainer,
    Trainer,
    load_baselines,
    run_benchmark,
)
from kalah_train.benchmark import tasks
from tests.reference import ROOT
from tests.test_ray import cluster  # noqa: F401

SMALL = "kalah-4x3-v1"
HERE = {"workers": 1, "progress": False}
CLOCKS = ("cpu_seconds", "memory_mb", "package_version")


class Stepper(Trainer):
    """Plays 50,000 sowings an iteration, and owns up to one."""

    saved = ("network",)

    def __init__(self, config):
        super().__init__(config)
        self.network = nn.Linear(2 * config.pits + 2, config.pits)
        self.env = BatchEnv(1000, config.rules)

    def play(self, thousands):
        for _ in range(thousands):
            self.env.step(self.env.sample_actions())

    def iterate(self, fraction):
        self.play(50)
        return 1, {}

    def policy(self):
        return self.network


def figures(runs):
    rows = [{name: value for name, value in run.items() if name not in CLOCKS} for run in runs]
    # Curves keep four decimals, and a score such as 1473/2400 = 0.61375 may round either way.
    for row in rows:
        row["curve"] = [
            point | {"ladder_score": round(point["ladder_score"] * 2400)} for point in row["curve"]
        ]
    return rows


def test_the_tasks_are_frozen():
    assert {name: task.checksum for name, task in TASKS.items() if "v1" in name} == {
        "kalah-4x3-v1": "ee78d30d5b775503",
        "kalah-6x4-v1": "f8b9439eb7b2c40b",
        "kalah-6x4-standard-v1": "a39ad8fbe93a4ca2",
        "kalah-6x6-v1": "bfb91ec299d40517",
    }


def test_a_checksum_covers_the_budget_and_each_label(monkeypatch):
    task, checksum = TASKS[SMALL], TASKS[SMALL].checksum
    assert dataclasses.replace(task).checksum == checksum
    assert dataclasses.replace(task, sowings=task.sowings + 1).checksum != checksum
    margins = task.suite.test.margins.copy()
    margins[-1, margins[-1].argmax()] += 2
    edited = dataclasses.replace(
        task.suite, test=SolvedPositions(task.suite.test.positions, margins)
    )
    monkeypatch.setattr(tasks, "shipped_suites", lambda _: (edited,))
    assert dataclasses.replace(task).checksum != checksum


@pytest.mark.parametrize("task", [name for name in TASKS if "v1" in name])
def test_every_baseline_has_five_counted_runs_within_budget_and_no_leak(task):
    baselines = load_baselines(task)
    assert sorted(baselines) == ["alphazero", "dqn", "ppo", "td"]
    for entry in baselines.values():
        assert entry.values("seed") == [0, 1, 2, 3, 4]
        assert len(set(entry.values("test_bare_regret"))) > 1
        for run in entry.runs:
            assert 0.9 < run["sowings"] / TASKS[task].sowings <= 1.01
            assert (run["leak"], run["self_reported"], run["resumed"]) == (None, False, False)


@pytest.mark.slow
def test_a_baselines_seed_gives_its_stored_grades_which_are_the_report_cards(kalah, tmp_path):
    command = "benchmark", SMALL, "td", "--out", "out", "--workers", 1, "--json"
    status, output, _ = kalah(*command, "--seed", 3, "--runs", 1)
    (run,) = json.loads(output)["runs"]
    assert (status, figures([run])) == (0, figures(load_baselines(SMALL)["td"].runs[3:4]))
    card = evaluate(tmp_path / "out/seed-3", 200, ladder=TASKS[SMALL].ladder)
    assert run["test_bare_blunder_rate"] == card.overall.blunder_rate.value
    assert run["test_bare_regret"] == card.overall.regret.value
    scores = [match.score for match in card.ladder.values()]
    assert run["test_bare_ladder_score"] == pytest.approx(np.mean(scores))
    assert run["test_search_regret"] < run["test_bare_regret"]
    assert json.loads(kalah(*command)[1])["runs"] == [run]  # Not run again: the clocks agree.
    assert "was made with trace 0.6" in kalah(*command, "--set", "trace=0.123")[2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "alphazero", "dqn"])
def test_a_networks_baseline_repeats_as_far_as_rounding_allows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    stored = load_baselines(SMALL)[name]
    entry = run_benchmark(SMALL, stored.trainer, tmp_path, 1, **HERE).entry
    assert (entry.settings, entry.code) == (stored.settings, stored.code)
    # Another processor rounds otherwise, which is as good as another seed.
    regrets = stored.values("test_bare_regret")
    assert entry.runs[0]["test_bare_regret"] == pytest.approx(regrets[0], abs=3 * np.ptp(regrets))


def test_the_budget_is_counted_and_a_failed_run_loses_no_other(tmp_path, brief):
    stop = tmp_path / "stop"

    class Fragile(Stepper):
        name = "<b>fragile</b>"

        def iterate(self, fraction):
            if self.config.seed == 1 and fraction >= 0.5 and stop.exists():
                raise RuntimeError("out of luck")
            return super().iterate(fraction)

    stop.touch()
    options = HERE | {"split": "validation"}
    first = run_benchmark(SMALL, Fragile, tmp_path / "out", 2, checkpoint_seconds=0, **options)
    (run,) = first.entry.runs
    assert (run["sowings"], run["self_reported"]) == (200_000, False)
    assert [point["sowings"] for point in run["curve"]] == list(range(0, 200_001, 50_000))
    assert not any(column.startswith("test") for column in run)
    assert first.failures == ("seed-1: RuntimeError('out of luck')",)
    page = (tmp_path / "out/report.html").read_text()
    assert "out of luck" in page
    assert "<b>fragile" not in page
    assert first.improvements()["td"]["regret"].value == 0

    stop.unlink()
    before = sowings_played()
    second = run_benchmark(SMALL, Fragile, tmp_path / "out", **HERE)
    assert sowings_played() - before == 100_000
    assert (second.entry.values("sowings"), second.failures) == ([200_000] * 2, ())
    assert second.warnings() == ["Resumed midway, so a rerun may differ: seed-1."]


def test_overspending_is_refused_and_uncounted_play_is_marked(tmp_path):
    class Greedy(Stepper):
        def __init__(self, config):
            super().__init__(config)
            self.play(203 * (config.seed == 0))

        def iterate(self, fraction):
            if self.config.seed == 2:
                return 100_000, {}
            self.play(203)
            return 1, {}

    result = run_benchmark(SMALL, Greedy, tmp_path, 3, split="validation", **HERE)
    assert ["overspent: 203,000 sowings" in failure for failure in result.failures] == [True] * 2
    assert [(run["seed"], run["self_reported"]) for run in result.entry.runs] == [(2, True)]
    assert "The budget is self-reported" in str(result)


def test_our_self_play_is_counted():
    rules = {"pits": 4, "seeds": 3}
    trainer = AlphaZero(AlphaZeroConfig(**rules, games=5, rollout=3, width=8, batch_size=8))
    with counting() as used:
        trainer.iterate(0)
    assert (used.played, used.simulated) == (15, 15 * 8)

    # Kalah(1,1) is one sowing long, and it is the only move to try.
    trainer = TDTrainer(TDConfig(pits=1, seeds=1, groups=16, opening_sowings=0))
    with counting() as used:
        steps, _ = trainer.iterate(0)
    assert used.played == used.simulated == steps == 512


def fitted_to(solved):
    torch.manual_seed(0)
    encoder = Encoder(solved.positions.rules)
    network = nn.Sequential(encoder, nn.Linear(encoder.features, 256), nn.ReLU(), nn.Linear(256, 4))
    seen, margins = torch.tensor(solved.positions.observation), torch.tensor(solved.margins)
    features, optimizer = encoder(seen), torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(150):
        logits = network[1:](features).masked_fill(margins == -1000, -1e9)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, margins.argmax(1)).backward()
        optimizer.step()
    return network


def test_handed_in_agents_are_self_reported_and_one_fitted_to_the_test_is_flagged(tmp_path):
    def knows_nothing(positions):
        return np.zeros(positions.action_mask.shape), np.zeros(len(positions))

    def hides_a_search(board):
        return search.act(board)

    suite, search = TASKS[SMALL].suite, TreeSearch(knows_nothing, 1, "margin")
    agents = [fitted_to(suite.test), search, "greedy", hides_a_search]
    result = run_benchmark(SMALL, None, tmp_path, agents=agents, sowings=1000, **HERE)
    cheat, searcher, greedy = result.entry.runs
    assert (bool(cheat["leak"]), searcher["leak"], greedy["leak"]) == (True, None, None)
    assert searcher["test_search_regret"] < searcher["test_bare_regret"] / 2
    assert "searches by itself" in result.failures[0]
    assert list(result.estimates()) == ["bare"]  # Only one of them can search.
    page = (tmp_path / "report.html").read_text()
    assert "Leak warning for agent 1" in page
    assert "handed-in agents (self-reported, leak)" in page


def test_chance_alone_raises_no_leak_warning():
    suite, rng = TASKS[SMALL].suite, np.random.default_rng(0)

    def answers(solved, slips):
        random = (rng.random(solved.margins.shape) * solved.positions.action_mask).argmax(axis=1)
        slipped = rng.random(len(solved)) < slips
        return Answers(solved, np.where(slipped, random, solved.margins.argmax(axis=1)))

    for slips in (0, 0.002, 0.05, 1) * 50:
        assert not leak_warning(answers(suite.test, slips), answers(suite.validation, slips))
    assert leak_warning(answers(suite.test, 0.1), answers(suite.validation, 0.3))
    assert not leak_warning(answers(suite.test, 0.3), answers(suite.validation, 0.1))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("kalah-6x4-v3 td", "kalah-6x4-v2"),
        (f"{SMALL} td --set steps=5", "fixes steps"),
        (f"{SMALL} td --set seed=5", "--seed"),
        (f"{SMALL} td --set grups=16", "groups"),
        (f"{SMALL} td --runs 0", "runs"),
        (SMALL, "either a trainer"),
        (f"{SMALL} td --agents greedy --sowings 1", "either a trainer"),
        (f"{SMALL} --agents greedy", "how many sowings"),
        (f"{SMALL} --agents greedy --sowings 200001", "overspent"),
        (f"{SMALL} --agents greedy greedy --sowings 1", "twice"),
        (f"{SMALL} --agents minimax:depth=6 --sowings 1", "neither class"),
        (f"{SMALL} --agents perfect --sowings 1", "neither class"),
        (f"{SMALL} --agents pretrained --sowings 1", "plays Kalah(6,4)"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_leaves_no_folder(
    kalah, tmp_path, arguments, cause
):
    status, _, errors = kalah("benchmark", *arguments.split(), "--out", "out")
    assert (status, cause in errors, (tmp_path / "out").exists()) == (1, True, False), errors


def test_a_stored_folder_opens_and_results_of_other_origin_are_refused(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/benchmark-v1", tmp_path / "out")
    stored = [json.loads(line) for line in (folder / "runs.jsonl").read_text().splitlines()]
    assert run_benchmark(SMALL, "td", folder, **HERE).entry.runs == tuple(stored)
    with pytest.raises(ValueError, match="results of the task kalah-4x3-v1"):
        run_benchmark("kalah-6x4-v1", "td", folder)
    with pytest.raises(ValueError, match="results of td, not ppo"):
        run_benchmark(SMALL, "ppo", folder)
    header = json.loads((folder / "benchmark.json").read_text())
    for change, cause in ({"checksum": "0"}, "another version"), ({"code": "0"}, "has changed"):
        (folder / "benchmark.json").write_text(json.dumps(header | change))
        with pytest.raises(ValueError, match=cause):
            run_benchmark(SMALL, "td", folder)


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_workers_and_ray_give_the_stored_grades(cluster, tmp_path):  # noqa: F811
    stored = figures(load_baselines(SMALL)["td"].runs[:2])
    for name, where in ("cores", {"workers": 2}), ("ray", {"ray": cluster.address}):
        assert figures(run_benchmark(SMALL, "td", tmp_path / name, 2, **where).entry.runs) == stored
        assert (tmp_path / name / "seed-1/weights.safetensors").exists()
