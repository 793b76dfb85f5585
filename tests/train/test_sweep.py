"""Sweeps."""

import shutil

import pandas as pd
import pytest

from kalah_train import run_sweep
from tests.reference import DATA
from tests.train.test_runs import TINY


def test_a_sweep_trains_each_run_once(tmp_path):
    sweep = {"grid": {"width": [4, 8]}, "eval_games": 10, "workers": 1, "steps": 1, **TINY}
    run_sweep("alphazero", tmp_path, [0], **sweep)
    first = (tmp_path / "runs.jsonl").read_text()
    summary = run_sweep("alphazero", tmp_path, [0, 1], **sweep)
    assert (tmp_path / "runs.jsonl").read_text().startswith(first)
    frame = pd.read_json(tmp_path / "runs.jsonl", lines=True)
    assert sorted(zip(frame.width, frame.seed, strict=True)) == [(4, 0), (4, 1), (8, 0), (8, 1)]
    estimate = summary.estimates()["width=8"]["score_depth_4"]
    assert estimate.value == pytest.approx(frame[frame.width == 8].score_depth_4.mean())
    assert "width=4" in (tmp_path / "report.html").read_text()


def test_a_version_1_sweep_opens_without_training(tmp_path):
    folder = shutil.copytree(DATA / "sweep-v1", tmp_path / "old")
    summary = run_sweep("ppo", folder, [0], eval_games=10, workers=1, steps=64, **TINY)
    assert len(summary.runs) == 1
    assert not list(folder.rglob("checkpoint.pt"))


def test_a_version_1_sweep_finishes_a_run_that_was_under_way(tmp_path):
    folder = shutil.copytree(DATA / "sweep-v1", tmp_path / "old")
    (folder / "runs.jsonl").unlink()
    shutil.copytree(DATA / "ppo-run-v1", next(folder.glob("*/seed-0")), dirs_exist_ok=True)
    summary = run_sweep("ppo", folder, [0], eval_games=10, workers=1, steps=64, **TINY)
    assert [run["architecture"] for run in summary.runs] == ["plain"]
