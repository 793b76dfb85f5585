"""Sweeps."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy.stats import trim_mean

from kalah_agents import evaluate, exploitability, plot_learning_curves, read_metrics
from kalah_agents.jobs.folder import ResultFolder, claimed
from kalah_train import RunConfig, SweepSummary, Trainer, run_sweep
from kalah_train.study.estimates import MEASURES
from tests.agents.test_jobs import is_running, wait_until
from tests.agents.test_tournament_folders import as_csv, csv_rows, page_rows
from tests.reference import DATA
from tests.train.test_runs import TINY

QUICK = {"eval_games": 2, "workers": 1, "steps": 1, "evaluations": 1, "pits": 3, "seeds": 2}
OWN_TRAINER = """
from dataclasses import dataclass
import torch
from kalah_train import RunConfig, Trainer

@dataclass(frozen=True, kw_only=True)
class Settings(RunConfig):
    width: int = 4

class Net(torch.nn.Sequential):
    pass

class Mine(Trainer):
    Config, saved = Settings, ("network",)

    def __init__(self, config):
        super().__init__(config)
        self.network = Net(torch.nn.Linear(8, config.width), torch.nn.Linear(config.width, 3))

    def iterate(self, fraction):
        print("learning")
        return 1, {}

    def policy(self):
        return self.network
"""
RIVALS = """
from dataclasses import dataclass
import torch
from kalah_train import RunConfig, Trainer

class Plain(Trainer):
    saved = ("network",)

    def __init__(self, config):
        super().__init__(config)
        self.network = torch.nn.Linear(8, 3)

    def iterate(self, fraction):
        self.network.bias.data[0] += getattr(self.config, "bias", -1)
        return 1, {}

    def policy(self):
        return self.network

@dataclass(frozen=True, kw_only=True)
class Settings(RunConfig):
    bias: int = 0

class Biased(Plain):
    Config = Settings
"""


@dataclass(frozen=True, kw_only=True)
class GuessConfig(RunConfig):
    width: int = 4
    note: str = "none"


class Guess(Trainer):
    """Learns nothing, so its grades are those of the weights that its seed gives."""

    Config, name, saved = GuessConfig, "guess", ("network",)

    def __init__(self, config):
        super().__init__(config)
        sizes = (2 * config.pits + 2, config.width), (config.width, config.pits)
        self.network = torch.nn.Sequential(*(torch.nn.Linear(*size) for size in sizes))

    def iterate(self, fraction):
        return (1, {}) if self.config.note != "exits" else sys.exit()

    def policy(self):
        return self.network


def figures(summary):
    """All but the times, and the folders' names."""
    result = summary.to_dict()
    runs = [run | {"trained_seconds": 0, "run": ""} for run in result.pop("runs")]
    return result | {"runs": runs, "test_runs": None}


def check_that_reports_agree(folder):
    stored = json.loads((folder / "summary.json").read_text())
    blank = dict.fromkeys(key for run in stored["runs"] for key in run)
    assert csv_rows(folder / "runs.csv") == as_csv(blank | run for run in stored["runs"])
    shown = {}
    for recipe, _, *cells in page_rows(folder):
        shown.setdefault(recipe.removesuffix(" (chosen)"), set()).update(
            c.split()[0] for c in cells
        )
    for recipe, estimates in [*stored["recipes"].items(), *stored["test"].items()]:
        for measure, estimate in estimates.items():
            spec = MEASURES[measure][1]
            assert format(estimate["value"], spec) in shown[recipe]


def test_a_sweep_trains_each_run_once(tmp_path, brief):
    sweep = {"grid": {"width": [4, 8]}, **QUICK}
    run_sweep(Guess, tmp_path, [0], **sweep)
    first = (tmp_path / "runs.jsonl").read_text()
    summary = run_sweep(Guess, tmp_path, [0, 1], **sweep)
    assert (tmp_path / "runs.jsonl").read_text().startswith(first)
    frame = pd.read_json(tmp_path / "runs.jsonl", lines=True)
    assert sorted(zip(frame.width, frame.seed, strict=True)) == [(4, 0), (4, 1), (8, 0), (8, 1)]
    estimate = summary.estimates()["width=8"]["score_depth_4"]
    assert estimate.value == pytest.approx(frame[frame.width == 8].score_depth_4.mean())
    assert "width=4" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_table_and_the_curves_are_both_interquartile_means(tmp_path):
    regrets = [9.0, 0.1, 1.0, 2.0, 6.0]  # Their mean, median and interquartile mean all differ.
    for seed, regret in enumerate(regrets):
        (tmp_path / str(seed)).mkdir()
        rows = ({"steps": steps, "regret": regret} for steps in (0, 10))
        (tmp_path / str(seed) / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    blank = dict.fromkeys(("score_depth_4", "score_depth_6", "blunder_rate")) | {"recipe": "a"}
    blank |= {"pits": 6, "seeds": 4, "capture": "empty"}
    runs = [blank | {"run": str(seed), "regret": regret} for seed, regret in enumerate(regrets)]
    summary = SweepSummary(tmp_path, tuple(runs), ())
    found, (panel,) = summary.estimates()["a"]["regret"], summary.plot().axes
    assert found.value == trim_mean(regrets, 0.25) == 3
    assert panel.lines[0].get_ydata().tolist() == [3, 3]
    assert panel.collections[0].get_paths()[0].vertices[:, 1].max() == found.high


def test_twelve_long_names_get_their_own_colours_and_fit_the_picture():
    names = [f"learning_rate=0.003 architecture=gated batch_size=1024 width={n}" for n in range(12)]
    figure = plot_learning_curves(dict.fromkeys(names, DATA / "ppo-run-v2"))
    FigureCanvasAgg(figure).draw()
    (legend,) = figure.legends
    assert len({line.get_color() for line in legend.get_lines()}) == 12
    assert all(figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())


def test_settings_are_chosen_on_validation_and_only_the_choice_is_tested(tmp_path, brief):
    summary = run_sweep(Guess, tmp_path, [0], {"width": [2, 3]}, **QUICK)
    best = min(summary.runs, key=lambda run: run["regret"])
    (tested,) = summary.test_runs
    assert (summary.best, tested["run"]) == ((best["recipe"],), best["run"])
    for row in (best, tested):
        card = evaluate(tmp_path / row["run"], 0, split=row["split"])
        assert row["regret"] == card.overall.regret.value
    assert (best["split"], tested["split"]) == ("validation", "test")
    assert summary.estimates()[best["recipe"]]["regret"][1:] == (0, float("inf"))
    run_sweep(Guess, tmp_path, workers=1)
    assert len((tmp_path / "test.jsonl").read_text().splitlines()) == 1
    check_that_reports_agree(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for fact in ("guess", "Kalah(3,2)", "1 steps", "(chosen)", "Test set, for reporting"):
        assert fact in page


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 4))]
)
def test_random_instalments_give_the_summary_of_a_single_sweep(tmp_path, monkeypatch, brief, seed):
    rng, widths, append = random.Random(seed), [2, 3], ResultFolder.append
    whole = run_sweep(Guess, tmp_path / "whole", [0, 1], {"width": widths}, note="x", **QUICK)

    def killed_at_random(folder, journal, rows):
        if rng.random() < 0.3:
            with (folder.path / journal).open("a") as file:
                file.write('{"run": "wid')
            raise KeyboardInterrupt
        return append(folder, journal, rows)

    def instalment(*plan, **flags):
        while True:
            try:
                return run_sweep(Guess, tmp_path / "parts", *plan, **flags | {"workers": 1})
            except KeyboardInterrupt:
                plan, flags = (), {}

    monkeypatch.setattr(ResultFolder, "append", killed_at_random)
    rng.shuffle(widths)
    first = rng.randrange(2)
    instalment([first], {"width": widths[:1]}, note="x", **QUICK)
    for plan in rng.sample([([1 - first], None), (None, {"width": widths})], 2):
        summary = instalment(*plan, **{k: v for k, v in QUICK.items() if rng.random() < 0.3})
    assert figures(summary) == figures(whole)


def test_a_rerun_trains_the_grid_as_typed_and_what_is_missing_and_reports_all(tmp_path, brief):
    first = run_sweep(Guess, tmp_path, [0], {"width": [2]}, **QUICK)
    shutil.rmtree(tmp_path / first.runs[0]["run"])
    assert figures(run_sweep(Guess, tmp_path, workers=1)) == figures(first)
    summary = run_sweep(Guess, tmp_path, grid={"width": [3]}, steps=2, workers=1)
    assert [run["recipe"] for run in summary.runs] == ["width=2 steps=1", "width=3 steps=2"]
    assert figures(run_sweep([], tmp_path, workers=1)) == figures(summary)
    with pytest.raises(ValueError, match="eval_games 2, not 4"):
        run_sweep(Guess, tmp_path, eval_games=4)


def test_one_command_compares_trainers_by_exploitability(kalah, brief):
    Path("rivals.py").write_text(RIVALS)
    command = "sweep rivals:Plain rivals:Biased --out s --pits 3 --seeds 2 --steps 2 --runs 3"
    command += " --set evaluations=2 --set bias=9 --eval-games 2 --workers 1"
    status, output, _ = kalah(*command.split(), "--choose-by", "sampled-exploitability")
    assert (status, "by exploitability when it samples," in output) == (0, True)
    summary = run_sweep([], "s", workers=1)
    check_that_reports_agree(Path("s"))
    assert [run.get("bias") for run in summary.runs] == [9] * 3 + [None] * 3
    sampled = {name: each["sampled_exploitability"] for name, each in summary.estimates().items()}
    assert summary.best == (min(sampled, key=sampled.get),)
    for run in summary.runs[::3]:
        folder = f"s/{run['run']}"
        assert run["exploitability"] == pytest.approx(exploitability(folder).value)
        drawing = exploitability(f"{folder}:temperature=1").value
        assert run["sampled_exploitability"] == pytest.approx(drawing, abs=1e-6)
        log = read_metrics(folder)
        assert (run["last_exploitability"], run["threads"]) == (log[-1]["exploitability"], 1)
        assert ["sampled_exploitability" in row for row in log] == [True] * 3
    panels = summary.plot().axes[-2:]
    assert [panel.get_title()[:14] for panel in panels] == ["Exploitability"] * 2
    assert [(len(panel.lines), len(panel.collections)) for panel in panels] == [(2, 2)] * 2

    page = Path("s/report.html").read_text(encoding="utf-8")
    dots = re.findall(r'--ink: (#\w+)"><bdi dir="ltr">([^<]+)', page)
    assert dots == re.findall(r'color: (#\w+)"></i>([^<]+)', page)
    assert [colour for colour, _ in dots] == [line.get_color() for line in panels[0].lines]
    assert len(set(dots)) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name a trainer"),
        ("td td", "same name"),
        ("td ppo --set grups=1", "grups"),
        ("td --choose-by exploitability", "small board"),
        ("td --choose-by luck", "regret"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_leaves_no_folder(kalah, arguments, cause):
    status, _, errors = kalah("sweep", *arguments.split(), "--out", "out")
    assert (status, cause in errors, Path("out").exists()) == (1, True, False), errors


def test_an_edit_to_a_module_that_training_imports_is_refused(tmp_path, monkeypatch, brief):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("late.py").write_text(OWN_TRAINER.replace('print("learning")', "import late_helper"))
    Path("late_helper.py").write_text("RATE = 1")
    run_sweep("late:Mine", "s", [0], **QUICK)
    assert len(run_sweep("late:Mine", "s", [1], workers=1).runs) == 2
    Path("late_helper.py").write_text("RATE = 0")
    for seeds in ([2], None):
        with pytest.raises(ValueError, match=r"late:Mine has changed.*late_helper"):
            run_sweep("late:Mine", "s", seeds, workers=1)
    assert len(run_sweep("late:Mine", "s", [2], workers=1, unchanged=True).runs) == 3


def test_a_sweep_of_an_earlier_release_opens_and_adding_needs_your_word(
    tmp_path, monkeypatch, brief
):
    monkeypatch.syspath_prepend(DATA)
    folder = shutil.copytree(DATA / "sweep-v2-own", tmp_path / "old")
    (run,) = run_sweep("stepper:Stepper", folder, workers=1).runs
    with pytest.raises(ValueError, match=r"cannot tell .* --unchanged"):
        run_sweep("stepper:Stepper", folder, [1], workers=1)
    options = {"workers": 1, "unchanged": True, "choose_by": "exploitability"}
    old, new = run_sweep("stepper:Stepper", folder, [1], **options).runs
    assert (old["regret"], new["run"]) == (run["regret"], run["run"].replace("seed-0", "seed-1"))
    assert old["exploitability"] == pytest.approx(exploitability(folder / old["run"]).value)


def test_a_version_3_sweep_opens(tmp_path, brief):
    folder = shutil.copytree(DATA / "sweep-v3", tmp_path / "old")
    (stored,) = map(json.loads, (folder / "runs.jsonl").read_text().splitlines())
    (estimates,) = run_sweep([], folder, workers=1).estimates().values()
    assert estimates["sampled_exploitability"].value == stored["sampled_exploitability"]


def test_a_sweep_over_a_setting_that_has_since_gone_opens_whole(tmp_path, monkeypatch, brief):
    @dataclass(frozen=True, kw_only=True)
    class Shorter(RunConfig):
        width: int = 4

    first = run_sweep(Guess, tmp_path, [0], {"note": ["a", "b"]}, **QUICK)
    monkeypatch.setattr(Guess, "Config", Shorter)
    for trainers in ([], Guess):
        assert run_sweep(trainers, tmp_path, workers=1).runs == first.runs
    monkeypatch.setattr(Guess, "revision", 2)
    with pytest.raises(ValueError, match="revision 1, and is now 2"):
        run_sweep(Guess, tmp_path, [1], workers=1)


def test_an_edited_run_is_named_and_not_pooled(tmp_path, brief):
    (run,) = run_sweep(Guess, tmp_path, [0], **QUICK).runs
    config = tmp_path / run["run"] / "config.json"
    config.write_text(config.read_text().replace('"width": 4', '"width": 5'))
    (tmp_path / "runs.jsonl").unlink()
    (failure,) = run_sweep(Guess, tmp_path, workers=1, width=5).failures
    assert "config.json has width=5, but the run was trained with width=4" in failure


def test_a_failed_run_loses_no_other_and_is_not_tried_for_ever(tmp_path, brief):
    summary = run_sweep(Guess, tmp_path, [0], {"note": ["exits", "fine"]}, **QUICK)
    assert (summary.best, summary.failures) == (
        ("note=fine",),
        ("note=exits, seed 0: SystemExit()",),
    )
    assert run_sweep(Guess, tmp_path, grid={"note": ["fine"]}, workers=1).failures == ()


def test_a_folder_never_has_code_imported_unasked(tmp_path):
    folder = shutil.copytree(DATA / "sweep-v2", tmp_path / "sent")
    header = folder / "sweep.json"
    header.write_text(header.read_text().replace('"random"', '"unknown_module:bot"'))
    with pytest.raises(ValueError, match=r"would import .*unknown_module:bot"):
        run_sweep("ppo", folder, workers=1)


@pytest.mark.slow
def test_a_trainer_of_your_own_is_swept_on_workers_and_its_run_enters_a_tournament(kalah, python):
    Path("own_trainer.py").write_text(OWN_TRAINER)
    Path("small.toml").write_text("pits = 3\nseeds = 3\nevaluations = 1")
    flags = "--config", "small.toml", "--steps", 1, "--runs", 2, "--eval-games", 4, "--json"
    results = []
    for workers in (1, 2):
        status, output, _ = kalah(
            "sweep",
            "own_trainer:Mine",
            "--out",
            workers,
            "--workers",
            workers,
            "--set",
            "width=2,3",
            *flags,
        )
        check_that_reports_agree(Path(str(workers)))
        results.append([status, *map(json.loads(output).get, ("recipes", "test"))])
    assert results[0] == results[1]
    arguments = [
        "tournament",
        f"2/{json.loads(output)['runs'][0]['run']}",
        "--games=4",
        "--workers=2",
    ]
    statuses = f"main({arguments}), main({[*arguments, '--allow-pickle']})"
    assert python(f"from kalah_cli.app import main\nprint({statuses})").endswith("1 0")


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_a_sweep_ends_its_workers_and_does_not_block_the_rerun(tmp_path, stop):
    (tmp_path / "tiny.toml").write_text("\n".join(f"{k} = {v}" for k, v in TINY.items()))
    flags = "--out", "s", "--config", "tiny.toml", "--minutes", "60", "--workers", "2"
    code = """
import signal, sys
from kalah_cli.app import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())
"""
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", code, "sweep", "ppo", *flags], **options) as job:
        wait_until(lambda: len(list(tmp_path.rglob("checkpoint.pt"))) == 2, 300)
        children = psutil.Process(job.pid).children(recursive=True)
        (os.killpg if stop == signal.SIGINT else os.kill)(job.pid, stop)
        assert b"Traceback" not in job.communicate(timeout=60)[1]
    assert (job.returncode, any(map(is_running, children))) == (130, False)
    for config in tmp_path.rglob("config.json"):
        with claimed(config.parent, config.name):
            assert (config.parent / "checkpoint.pt").exists()


def test_a_version_1_sweep_opens_without_training(tmp_path, brief):
    folder = shutil.copytree(DATA / "sweep-v1", tmp_path / "old")
    summary = run_sweep("ppo", folder, [0], eval_games=10, workers=1, steps=64, **TINY)
    assert len(summary.runs) == 1
    assert not list(folder.rglob("checkpoint.pt"))
    # Its stored grades were those of the test set.
    assert (summary.runs[0]["split"], summary.test_runs[0]["score_depth_4"]) == ("validation", 0.1)


@pytest.mark.slow
def test_a_version_1_sweep_finishes_a_run_that_was_under_way(tmp_path, brief):
    folder = shutil.copytree(DATA / "sweep-v1", tmp_path / "old")
    (folder / "runs.jsonl").unlink()
    shutil.copytree(DATA / "ppo-run-v1", next(folder.glob("*/seed-0")), dirs_exist_ok=True)
    summary = run_sweep("ppo", folder, [0], eval_games=10, workers=1, steps=64, **TINY)
    assert [run["architecture"] for run in summary.runs] == ["plain"]


@pytest.mark.parametrize("version", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_a_seed_added_to_an_old_sweep_has_its_settings(tmp_path, brief, version):
    folder = shutil.copytree(DATA / f"sweep-v{version}", tmp_path / "old")
    summary = run_sweep("ppo", folder, [0, 1], workers=1)
    assert [(run["recipe"], run["architecture"]) for run in summary.runs] == [("ppo", "plain")] * 2
    assert pd.read_csv(folder / "runs.csv").width.tolist() == [8, 8]
