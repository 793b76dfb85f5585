"""Following a run: callbacks, kept checkpoints, their tournament, and curves of any figure."""

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from kalah_agents import (
    Estimate,
    evaluate,
    exploitability,
    make_agent,
    plot_learning_curves,
    read_metrics,
)
from kalah_agents.tournament.ratings import sure_cycles
from kalah_env import BatchEnv, Positions, Rules
from kalah_train import kept_checkpoints, play_checkpoints, run_sweep, train
from tests.train.test_own_trainers import SMALL, Drift
from tests.train.test_resuming import pretend_a_card
from tests.train.test_runs import checkpoint

pytestmark = pytest.mark.usefixtures("brief")
THRICE = SMALL | {"steps": 30, "evaluations": 3}


def test_a_callback_hears_each_grading_adds_figures_and_changes_no_weight(tmp_path):
    heard, openings = [], Positions.openings(50, Rules(3, 3), 3, seed=0)

    def callback(row, agent):
        heard.append((row["steps"], agent.act_batch(openings).tolist()))
        return {"noise": torch.rand(())}

    run = train(Drift, tmp_path / "a", callback=callback, keep_checkpoints=True, **THRICE)
    train(Drift, tmp_path / "b", **THRICE)
    networks = (checkpoint(tmp_path / name)["trainer"]["network"] for name in "ab")
    torch.testing.assert_close(*networks, rtol=0, atol=0)
    assert [0 <= row["noise"] < 1 for row in read_metrics(run)] == [True] * 4
    kept = kept_checkpoints(run).items()
    assert heard == [(n, make_agent(file).act_batch(openings).tolist()) for n, file in kept]
    assert not kept_checkpoints(tmp_path / "b")


def test_kept_checkpoints_play_each_other_and_lost_ones_go(tmp_path):
    run = train(Drift, tmp_path / "run", keep_checkpoints=True, **THRICE)
    (run.path / "checkpoints/0000000099.safetensors").touch()
    train(Drift, run, resume=True, steps=40)
    assert list(kept_checkpoints(run)) == [0, 10, 20, 30, 40]
    standings = play_checkpoints(run, tmp_path / "t", games=4, workers=1)
    assert (standings.anchor, len(standings.cross_table)) == ("0 steps", 20)
    assert (tmp_path / "t/report.html").read_text().count("background: rgb(") == 20
    with pytest.raises(ValueError, match="keep_checkpoints=True"):
        play_checkpoints(tmp_path)


def test_a_run_on_a_small_board_logs_its_exploitability_and_learns_the_same(tmp_path):
    run = train(Drift, tmp_path / "a", keep_checkpoints=True, **THRICE)
    wanted = [exploitability(file).value for file in kept_checkpoints(run).values()]
    assert [row["exploitability"] for row in run.metrics] == pytest.approx(wanted)
    spaced = train(Drift, tmp_path / "b", exploitability_every=3, **THRICE)
    assert ["exploitability" in row for row in spaced.metrics] == [True, False, False, True]
    networks = (checkpoint(tmp_path / name)["trainer"]["network"] for name in "ab")
    torch.testing.assert_close(*networks, rtol=0, atol=0)
    with pytest.raises(ValueError, match="exploitability_every"):
        train(Drift, tmp_path / "c", exploitability_every=-1, **THRICE)
    assert not (tmp_path / "c").exists()


def test_a_figure_names_its_checkpoint_and_the_last_can_be_asked_for(tmp_path):
    class Spoiling(Drift):
        def iterate(self, fraction):
            self.network.weight.data[:] = 0
            self.network.bias.data = torch.arange(3.0) * (1 if fraction else -1)
            return 1000, {}

    run = train(Spoiling, tmp_path, **SMALL | {"steps": 2000, "evaluations": 2})
    best = min(run.metrics, key=lambda row: row["regret"])
    assert best != run.metrics[-1]
    for spec, row in ((run, best), (tmp_path / "last.safetensors", run.metrics[-1])):
        card = evaluate(spec, 0)
        assert card.exploitability.value == pytest.approx(row["exploitability"])
        assert card.steps == card.exploitability.to_dict()["steps"] == row["steps"]
        assert str(card).count(f" at step {row['steps']:,}") == 2
    assert exploitability(f"{tmp_path}:temperature=1").steps == best["steps"]


def test_tensorboard_reads_each_grading_once_though_work_was_lost(tmp_path):
    train(Drift, tmp_path, **SMALL, steps=10)
    early = (tmp_path / "checkpoint.pt").read_bytes()
    train(Drift, tmp_path, resume=True, steps=20)
    (tmp_path / "checkpoint.pt").write_bytes(early)
    run = train(Drift, tmp_path, resume=True, steps=30)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    regrets = {event.step: event.value for event in events.Scalars("validation/regret")}
    assert regrets == pytest.approx({row["steps"]: row["regret"] for row in run.metrics})
    assert [event.step for event in events.Scalars("train/size")] == [10, 30]


def test_only_sure_cycles_are_named():
    def table(wins, reach):
        scores = {(a, b): Estimate(0.8, 0.8 - reach, 0.8 + reach) for a, b in wins}
        return scores | {(b, a): Estimate(0.2, 0.2 - reach, 0.2 + reach) for a, b in wins}

    wins = ["rs", "sp", "pr", "rx", "sx", "px", "xy"]
    assert sure_cycles(table(wins, 0.05)) == [("p", "r", "s")]
    assert sure_cycles(table(wins, 0.29)) == sure_cycles(table(wins[1:], 0.05)) == []


def test_any_figure_is_plotted_against_counted_sowings(tmp_path):
    def iterate(self, fraction):
        BatchEnv(25).step(np.zeros(25, int))
        return Drift.iterate(self, fraction)

    run = train(type("Playing", (Drift,), {"iterate": iterate}), tmp_path, **THRICE)
    (panel,) = plot_learning_curves(run, "sowings", "size").axes
    assert panel.lines[0].get_xdata().tolist() == [25, 50, 75]
    with pytest.raises(ValueError, match="Did you mean 'size'"):
        plot_learning_curves(run, y=["regret", "sise"])


def test_a_sweep_takes_no_gpu_that_it_has_not_reserved(tmp_path, monkeypatch):
    def iterate(self, fraction):
        return 1, {"on_gpu": self.device.type == "cuda"}

    pretend_a_card(monkeypatch)
    kind = type("Asking", (Drift,), {"iterate": iterate})
    assert train(kind, tmp_path / "alone", steps=1, **SMALL).metrics[-1]["on_gpu"]
    (run,) = run_sweep(kind, tmp_path / "s", [0], eval_games=2, workers=1, steps=1, **SMALL).runs
    assert not read_metrics(tmp_path / "s" / run["run"])[-1]["on_gpu"]
