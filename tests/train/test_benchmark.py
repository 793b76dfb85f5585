"""The benchmark: frozen tasks, a counted budget, baselines that repeat, and honest reports."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch
from torch import nn

from kalah_agents import Encoder, evaluate
from kalah_agents.jobs.folder import read_rows
from kalah_agents.measure.grades import Answers, leak_warning
from kalah_agents.suites.suite import SolvedPositions
from kalah_env import BatchEnv, Rules, counting, sowings_played
from kalah_train import (
    TASKS,
    AlphaZero,
    AlphaZeroConfig,
    Task,
    TDConfig,
    TDTrainer,
    Trainer,
    load_baselines,
    load_benchmark,
    run_benchmark,
)
from kalah_train.benchmark import tasks
from kalah_train.benchmark.baselines import tuned_settings
from tests.reference import DATA, ROOT
from tests.test_ray import cluster  # noqa: F401

SMALL = "kalah-4x3-v2"
TINY = Task("tiny", Rules(3, 2), 200_000, payoff="outcome")
HERE = {"workers": 1, "progress": False}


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
    return [{name: v for name, v in run.items() if name.startswith("test_")} for run in runs]


def test_the_tasks_are_frozen():
    names = [*TASKS, *(name.replace("v2", "v1") for name in TASKS)]
    assert {name: tasks.task_of(name).checksum for name in names} == {
        "kalah-4x3-v2": "2a3372c4d34f2d11",
        "kalah-6x4-v2": "23bb0f8b65006c86",
        "kalah-6x4-standard-v2": "9c792714c57d4771",
        "kalah-6x6-v2": "5e80c94878349577",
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
    monkeypatch.setattr(tasks, "suite_for", lambda *_: edited)
    assert dataclasses.replace(task).checksum != checksum


@pytest.mark.slow
def test_a_baselines_seed_gives_its_stored_grades_which_are_the_report_cards(kalah, tmp_path):
    command = "benchmark", SMALL, "td", "--out", "out", "--workers", 1, "--json"
    status, output, _ = kalah(*command, "--seed", 3, "--runs", 1)
    (run,) = json.loads(output)["runs"]
    assert (status, figures([run])) == (0, figures(load_baselines(SMALL)["td"].runs[3:4]))
    card = evaluate(tmp_path / "out/seed-3", 200, ladder=TASKS[SMALL].ladder)
    assert run["test_lookahead_blunder_rate"] == card.overall.blunder_rate.value
    assert run["test_lookahead_regret"] == card.overall.regret.value
    scores = [match.score for match in card.ladder.values()]
    assert run["test_lookahead_ladder_score"] == pytest.approx(np.mean(scores))
    assert run["test_search_regret"] < run["test_lookahead_regret"]
    assert json.loads(kalah(*command)[1])["runs"] == [run]  # Not run again: the clocks agree.
    assert "was made with trace" in kalah(*command, "--set", "trace=0.123")[2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "alphazero", "dqn"])
def test_a_networks_baseline_repeats_as_far_as_rounding_allows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    stored = load_baselines(SMALL)[name]
    entry = run_benchmark(SMALL, stored.trainer, tmp_path, 1, **HERE).entry
    assert (entry.settings, entry.code) == (stored.settings, stored.code)
    # Another processor rounds otherwise, which is as good as another seed.
    regrets = stored.values("test_policy_regret")
    assert entry.runs[0]["test_policy_regret"] == pytest.approx(regrets[0], abs=3 * np.ptp(regrets))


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
    first = run_benchmark(TINY, Fragile, tmp_path / "out", 2, checkpoint_seconds=0, **options)
    (run,) = first.entry.runs
    assert (run["sowings"], run["self_reported"]) == (200_000, False)
    assert [point["sowings"] for point in run["curve"]] == list(range(0, 200_001, 50_000))
    assert not any(column.startswith("test") for column in run)
    assert first.failures == ("seed-1: RuntimeError('out of luck')",)
    page = (tmp_path / "out/report.html").read_text()
    assert "out of luck" in page
    assert "<b>fragile" not in page
    assert ["sampled_exploitability" in point for point in run["curve"]] == [1, 0, 1, 0, 1]
    assert first.entry.settings["threads"] == 1

    stop.unlink()
    before = sowings_played()
    second = run_benchmark(TINY, Fragile, tmp_path / "out", **HERE)
    assert sowings_played() - before == 100_000
    assert (second.entry.values("sowings"), second.failures) == ([200_000] * 2, ())
    assert second.warnings()[-1] == "Resumed midway, so a rerun may differ: seed-1."


def test_overspending_is_refused_and_uncounted_play_is_marked(tmp_path, brief):
    class Greedy(Stepper):
        def __init__(self, config):
            super().__init__(config)
            self.play(203 * (config.seed == 0))

        def iterate(self, fraction):
            if self.config.seed == 2:
                return 100_000, {}
            self.play(203)
            return 1, {}

    result = run_benchmark(TINY, Greedy, tmp_path, 3, split="validation", **HERE)
    assert ["overspent: 203,000 sowings" in failure for failure in result.failures] == [True] * 2
    assert [(run["seed"], run["self_reported"]) for run in result.entry.runs] == [(2, True)]
    assert "The budget is self-reported" in str(result)
    with pytest.raises(ValueError, match="tiny is a task of your own"):
        load_benchmark(tmp_path)
    assert load_benchmark(tmp_path, TINY).entry == result.entry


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


def test_handed_in_agents_are_self_reported_and_one_fitted_to_the_test_is_flagged(tmp_path, brief):
    task = dataclasses.replace(TASKS[SMALL], name="brief", games=2)
    agents = [fitted_to(task.suite.test), "greedy"]
    result = run_benchmark(task, None, tmp_path, agents=agents, sowings=1000, **HERE)
    assert [bool(run["leak"]) for run in result.entry.runs] == [True, False]
    page = (tmp_path / "report.html").read_text()
    assert "Leak warning for agent 1" in page
    assert "handed-in agents (self-reported, leak)" in page
    assert "no figures as a policy, as these runs do not fit that class: greedy" in page


def test_a_subclass_starts_from_its_parents_tuned_settings_but_keeps_its_own_defaults():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Bolder(TDConfig):
        noise: float = 9.5

    class Same(TDTrainer):
        pass

    class Noisy(Same):
        Config = Bolder

    class DQN(Stepper):
        pass

    task, tuned = TASKS[SMALL], load_baselines(SMALL)["td"].settings
    assert tuned["groups"] != TDConfig().groups
    assert tuned_settings(Same, task) == tuned_settings(TDTrainer, task) == tuned
    assert tuned_settings(Noisy, task) == {name: v for name, v in tuned.items() if name != "noise"}
    assert tuned_settings(DQN, task) == {}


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
        ("kalah-4x3-v1 td", "no longer runs, as its ranking was unfair; use kalah-4x3-v2"),
        ("all --agents greedy --sowings 1", "need a trainer"),
        ("all tdd", "td"),
        ("os:sep td", "Task"),
        (f"{SMALL} --agents pretrained --sowings 1", "plays Kalah(6,4)"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_leaves_no_folder(
    kalah, tmp_path, arguments, cause
):
    status, _, errors = kalah("benchmark", *arguments.split(), "--out", "out")
    assert (status, cause in errors, (tmp_path / "out").exists()) == (1, True, False), errors


@pytest.mark.parametrize("name", ["v1", "v2", "v2-own", "v3"])
def test_a_stored_folder_of_any_version_opens_and_is_left_as_it_is(name, tmp_path, brief):
    folder = shutil.copytree(DATA / f"benchmark-{name}", tmp_path / "out")
    files = {file: file.read_bytes() for file in folder.iterdir()}
    result = load_benchmark(folder)
    assert {file: file.read_bytes() for file in folder.iterdir()} == files
    assert result.entry.runs == tuple(read_rows(folder / "runs.jsonl"))
    assert (result.track is None, "rank by" not in str(result)) == (name == "v1",) * 2
    assert "baseline alphazero" in str(result)
    result.write_report()
    assert "(this entry)" in (folder / "report.html").read_text(encoding="utf-8")


def test_a_stored_folder_gives_the_figures_that_its_release_gave():
    stored = json.loads((DATA / "benchmark-v2-own/summary.json").read_text())
    found = load_benchmark(DATA / "benchmark-v2-own").to_dict()
    assert found.keys() == stored.keys()
    assert (found["track"], found["runs"]) == (stored["track"], stored["runs"])
    for measure, estimate in stored["estimates"]["policy"].items():
        assert found["estimates"]["policy"][measure] == pytest.approx(estimate)


def test_a_folder_keeps_a_setting_that_has_since_gone_and_names_its_revision(tmp_path, brief):
    folder = shutil.copytree(DATA / "benchmark-v2", tmp_path / "out")
    header = json.loads((folder / "benchmark.json").read_text())
    header["settings"]["gone"] = 3
    (folder / "benchmark.json").write_text(json.dumps(header))
    result = run_benchmark(SMALL, "td", folder, **HERE)
    assert load_benchmark(folder).entry.settings == header["settings"]
    revised = dataclasses.replace(result.baselines["td"], code="revision 2")
    assert dataclasses.replace(result, baselines={"td": revised}).name == "td (revision 1)"


def test_results_of_other_origin_are_refused(tmp_path, monkeypatch, brief):
    monkeypatch.syspath_prepend(DATA)
    folder = shutil.copytree(DATA / "benchmark-v2-own", tmp_path / "out")
    assert len(run_benchmark(SMALL, "stepper:Stepper", folder, **HERE).entry.runs) == 2
    td = shutil.copytree(DATA / "benchmark-v2", tmp_path / "td")
    monkeypatch.setattr(TDTrainer, "revision", 9)
    for arguments, cause in (
        ((SMALL, "stepper:Stepper", folder, 3), "cannot tell .* --unchanged"),
        (("kalah-6x4-v2", "stepper:Stepper", folder), f"results of the task {SMALL}"),
        ((SMALL, "ppo", td), "results of td, not ppo"),
        ((SMALL, "td", td, 2), "td has changed .* revision 1, and is now 9"),
    ):
        with pytest.raises(ValueError, match=cause):
            run_benchmark(*arguments)
    header = td / "benchmark.json"
    header.write_text(header.read_text().replace(TASKS[SMALL].checksum, "0"))
    with pytest.raises(ValueError, match="checksum 0, which cannot be compared"):
        load_benchmark(td)
    with pytest.raises(FileNotFoundError, match="holds no benchmark"):
        load_benchmark(tmp_path)


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_workers_and_ray_give_the_stored_grades(cluster, tmp_path):  # noqa: F811
    stored = figures(load_baselines(SMALL)["td"].runs[:2])
    for name, where in ("cores", {"workers": 2}), ("ray", {"ray": cluster.address}):
        assert figures(run_benchmark(SMALL, "td", tmp_path / name, 2, **where).entry.runs) == stored
        assert (tmp_path / name / "seed-1/weights.safetensors").exists()
