"""The benchmark's shipped results, and the reports that stand on them."""

import json
import re
from statistics import fmean

import pytest

from kalah_agents import make_agent
from kalah_train import TASKS, BenchmarkResult, OverallResult, load_baselines, load_benchmark
from kalah_train.benchmark.baselines import SHIPPED, tuned_settings
from kalah_train.benchmark.grading import grades
from kalah_train.runs.config import trainer_class
from kalah_train.study.runner import code_of
from tests.reference import ROOT

SMALL, SECOND = "kalah-4x3-v2", list(TASKS)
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


@pytest.mark.parametrize("name", EXPECTED)
def test_every_baseline_is_of_todays_trainer(name, monkeypatch):
    """If this fails, run scripts/baselines.py for that trainer."""
    monkeypatch.syspath_prepend(ROOT / "examples")
    for task in TASKS.values():
        entry = load_baselines(task)[name]
        kind = trainer_class(entry.trainer)
        assert (entry.code, entry.settings) == (code_of(kind), tuned_settings(kind, task))


@pytest.mark.parametrize("task", SECOND)
def test_every_baseline_has_counted_runs_of_its_best_trial(task, tmp_path):
    tuning = json.loads((SHIPPED / "tuning.json").read_text())
    for name, (track, classes) in EXPECTED.items():
        result = result_of(name, task, tmp_path)
        entry, trials = result.entry, tuning["trials"][result.entry.trainer]
        assert (result.track, list(result.estimates())) == (track, classes)
        assert entry.values("seed") == list(range(max(5, len(entry.runs))))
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


def test_a_report_opens_on_the_entry_keeps_classes_apart_and_says_what_is_left_out(tmp_path):
    result = result_of("td", SMALL, tmp_path)
    first, second, remark, *_ = result.sections()
    assert (first.title[:19], second.title[:16]) == ("The lookahead class", "The search class")
    assert "td (this entry)" in [row[0] for row in first.rows]
    assert "checkpoint with the least regret" in remark
    assert remark.endswith("no row: policy and unlimited.")
    ranked, apart = result.verdict().split("being of another track:")
    assert ("alphazero" in ranked, "dqn" in ranked, "dqn" in apart) == (True, False, True)
    figure = result.plot()
    assert "in the lookahead class" in figure.get_suptitle()
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "td (this entry)",
        "baseline td",
    ]

    result.write_report()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "their curves are of another class: baseline" in page
    dots = set(re.findall(r'--ink: (#\w+)"><bdi dir="ltr">([^<]+)', page))
    assert set(re.findall(r'color: (#\w+)"></i>([^<]+)', page)) < dots
    assert len(dots) == len(dict(dots)) == len({name for _, name in dots})
    paper = {file.name: file.read_bytes() for file in (tmp_path / "paper").iterdir()}
    for name in "blunders-with-search", "learning-curves-in-the-lookahead-class":
        assert paper[f"{name}.pdf"].startswith(b"%PDF")
    assert re.search(rb"baseline dqn +& +model-free +& +\d+ &", paper["tables.tex"])
    assert re.search(rb"\| greedy +\| +reference \| +1 \|", paper["tables.md"])


def test_the_score_across_tasks_is_the_share_of_random_blunders_avoided(tmp_path, brief):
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
    overall.write_report()
    assert json.loads((tmp_path / "summary.json").read_text())["track"] == "model-free"
    assert "dqn:DQN (this entry)" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_one_command_runs_all_tasks_and_a_seed_gives_its_stored_grades(kalah, tmp_path):
    status, output, _ = kalah("benchmark", "all", "td", "--runs", 1, "--out", "out", "--json")
    found = json.loads(output)
    assert (status, found["track"], list(found["tasks"])) == (0, "model-based", SECOND)
    for task, summary in found["tasks"].items():
        figures = {k: v for k, v in summary["runs"][0].items() if k.startswith("test_")}
        assert figures.items() <= load_baselines(task)["td"].runs[0].items()
    assert load_benchmark(tmp_path / "out").to_dict()["scores"] == found["scores"]
