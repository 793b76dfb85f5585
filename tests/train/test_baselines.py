"""The shipped results of version 2 of the benchmark, and the reports that stand on them."""

import json
import shutil
from statistics import fmean

import pytest

from kalah_agents import make_agent
from kalah_train import TASKS, BenchmarkResult, OverallResult, load_baselines, run_benchmark
from kalah_train.benchmark.baselines import SHIPPED
from kalah_train.benchmark.grading import grades
from tests.reference import DATA

SMALL, SECOND = "kalah-4x3-v2", [name for name in TASKS if name.endswith("-v2")]
ALL_CLASSES = ["policy", "lookahead", "search"]
EXPECTED = {
    "selfplay": ("model-free", ALL_CLASSES),
    "ppo": ("model-free", ["policy"]),
    "dqn": ("model-free", ALL_CLASSES),
    "td": ("model-based", ["lookahead", "search"]),
    "alphazero": ("model-based", ALL_CLASSES),
}


def result_of(name, task, folder):
    baselines = load_baselines(task)
    return BenchmarkResult(folder, TASKS[task], "test", baselines[name], baselines, ())


def test_the_tasks_are_frozen():
    assert [TASKS[name].checksum for name in SECOND] == [
        "2a3372c4d34f2d11",
        "23bb0f8b65006c86",
        "9c792714c57d4771",
        "5e80c94878349577",
    ]


@pytest.mark.parametrize("task", SECOND)
def test_every_baseline_has_ten_counted_runs_of_its_best_trial(task, tmp_path):
    tuning = json.loads((SHIPPED / "tuning.json").read_text())
    for name, (track, classes) in EXPECTED.items():
        result = result_of(name, task, tmp_path)
        entry, trials = result.entry, tuning["trials"][result.entry.trainer]
        assert (result.track, list(result.estimates())) == (track, classes)
        assert entry.values("seed") == list(range(10))
        assert [len(trial["regret"]) for trial in trials] == [2] * 12
        best = min(trials, key=lambda trial: fmean(trial["regret"]))
        assert best["settings"].items() <= entry.settings.items()
        for run in entry.runs:
            assert 0.9 < run["sowings"] / TASKS[task].sowings <= 1.01
            assert (run["leak"], run["self_reported"], run["resumed"]) == (None, False, False)
            assert run["exact"] == (task == SMALL)


def test_a_reference_gives_its_stored_grades_so_the_adversary_is_unchanged():
    (stored,) = load_baselines("kalah-6x4-v2")["greedy"].runs
    graded = grades({"policy": make_agent("greedy", seed=0)}, TASKS["kalah-6x4-v2"], "test", {})
    figures = {name: value for name, value in graded.items() if name != "samples"}
    assert "test_lookahead_exploitability" in figures
    assert figures.items() <= stored.items()


def test_a_stored_folder_opens_and_is_ranked_only_within_its_track(tmp_path):
    folder = shutil.copytree(DATA / "benchmark-v2", tmp_path / "out")
    stored = [json.loads(line) for line in (folder / "runs.jsonl").read_text().splitlines()]
    result = run_benchmark(SMALL, "td", folder, workers=1)
    assert result.entry.runs == tuple(stored)
    assert ("alphazero" in result.verdict(), "dqn" in result.verdict()) == (True, False)
    paper = {file.name: file.read_bytes() for file in (folder / "paper").iterdir()}
    for name in "blunders", "exploitability", "learning":
        assert paper[f"{name}.pdf"].startswith(b"%PDF")
    assert b"baseline dqn & model-free & 10 &" in paper["tables.tex"]
    assert b"| random | reference | 1 |" in paper["tables.md"]


def test_the_score_across_tasks_is_the_share_of_random_blunders_avoided(tmp_path):
    results = {task: result_of("dqn", task, tmp_path) for task in SECOND}
    overall = OverallResult(tmp_path, results)
    assert overall.scores("random")["policy"].value == pytest.approx(0, abs=0.03)
    shares = [
        result.estimates()["policy"]["blunder_rate"].value
        / result.baselines["random"].runs[0]["test_policy_blunder_rate"]
        for result in results.values()
    ]
    value, low, high = overall.scores()["policy"]
    assert value == pytest.approx(1 - fmean(shares), abs=0.01)
    assert value - 0.03 < low < value < high < value + 0.03
    assert overall.to_dict()["track"] == "model-free"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("all --agents greedy --sowings 1", "need a trainer"),
        ("all tdd", "td"),
        ("os:sep td", "Task"),
    ],
)
def test_bad_input_leaves_no_folder(kalah, tmp_path, arguments, cause):
    status, _, errors = kalah("benchmark", *arguments.split(), "--out", "out")
    assert (status, cause in errors, (tmp_path / "out").exists()) == (1, True, False), errors


@pytest.mark.slow
def test_one_command_runs_all_tasks_and_a_seed_gives_its_stored_grades(kalah, tmp_path):
    status, output, _ = kalah("benchmark", "all", "td", "--runs", 1, "--out", "out", "--json")
    found = json.loads(output)
    assert (status, found["track"], list(found["tasks"])) == (0, "model-based", SECOND)
    for task, summary in found["tasks"].items():
        figures = {k: v for k, v in summary["runs"][0].items() if k.startswith("test_")}
        assert figures.items() <= load_baselines(task)["td"].runs[0].items()
    assert "Score across the tasks" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
