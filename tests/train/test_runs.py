import errno
import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch

from kalah_agents import Weights, make_agent
from kalah_agents.measure import monitoring as validation
from kalah_env import Positions, Rules
from kalah_train import PPO, AlphaZero, PPOConfig, TDTrainer, train
from kalah_train.algorithms.alphazero import Replay
from tests.reference import DATA, KALAH

TINY = {"pits": 3, "seeds": 3, "width": 8, "layers": 1, "games": 16, "rollout": 4, "threads": 1}
TINY |= {"batch_size": 32, "evaluations": 1}
TRAINERS = "ppo", "alphazero"
KILLS = int(os.environ.get("KALAH_TEST_KILLS", 1))

pytestmark = pytest.mark.usefixtures("brief")


def checkpoint(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)


def start_training(trainer, folder):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]
    command = [KALAH, "train", trainer, "--out", folder, "--resume", *flags]
    steps_before = checkpoint(folder)["steps"] if (folder / "checkpoint.pt").exists() else 0
    process = subprocess.Popen([*command, "--minutes=60", "--checkpoint-seconds=0"])
    while not (folder / "checkpoint.pt").exists() or checkpoint(folder)["steps"] <= steps_before:
        assert process.poll() is None
        time.sleep(0.1)
    return process


@pytest.mark.slow  # The next test repeats a run too.
@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_seed_and_a_step_budget_repeat_the_weights(trainer, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(trainer, tmp_path / name, **TINY, steps=128, seed=seed, exploitability_every=0)
    a, b, c = (checkpoint(tmp_path / name)["trainer"]["optimizer"]["state"] for name in "abc")
    torch.testing.assert_close(a, b, rtol=0, atol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(a, c)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (AlphaZero, TINY | {"steps": 640}),
        (PPO, TINY | {"steps": 640, "opponents": ["self", "greedy"], "snapshot_every": 4}),
        (TDTrainer, {"pits": 3, "seeds": 3, "groups": 16, "steps": 30_000}),
    ],
    ids=["alphazero", "ppo", "td"],
)
def test_a_run_that_ctrl_c_stopped_resumes_as_an_unbroken_one(
    kind, settings, tmp_path, monkeypatch
):
    settings = settings | {"evaluations": 1, "exploitability_every": 0}
    whole, iterate = train(kind, tmp_path / "whole", **settings), kind.iterate

    def interrupting(self, fraction):
        if fraction >= 0.4:
            signal.raise_signal(signal.SIGINT)
        return iterate(self, fraction)

    with monkeypatch.context() as patch:
        patch.setattr(kind, "iterate", interrupting)
        cut = train(kind, tmp_path / "cut", **settings)
    assert (cut.interrupted, 0 < cut.steps < whole.steps, len(cut.metrics)) == (True, True, 1)
    cut = train(kind, cut, resume=True)
    for figure in ("steps", "sowings", "regret"):
        assert [row[figure] for row in cut.metrics] == [row[figure] for row in whole.metrics]
    for name in ("weights.safetensors", "last.safetensors"):
        assert (cut.path / name).read_bytes() == (whole.path / name).read_bytes()


def test_a_checkpoint_with_a_zeroed_block_is_refused_and_the_weights_are_kept(tmp_path):
    train("td", tmp_path, pits=3, seeds=3, groups=16, steps=1, exploitability_every=0)
    weights, path = (tmp_path / "weights.safetensors").read_bytes(), tmp_path / "checkpoint.pt"
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    path.write_bytes(content)
    assert checkpoint(tmp_path)["steps"]  # Torch sees nothing wrong.
    with pytest.raises(ValueError, match=r"checkpoint\.pt is damaged"):
        train("td", tmp_path, resume=True, steps=10_000)
    assert (tmp_path / "weights.safetensors").read_bytes() == weights


@pytest.mark.slow
@pytest.mark.parametrize("trainer", TRAINERS)
def test_kills_lose_only_the_work_since_the_last_checkpoint(trainer, tmp_path):
    rng = random.Random(0)
    for _ in range(KILLS):
        process = start_training(trainer, tmp_path)
        time.sleep(rng.random() / 2)
        with pytest.raises(FileExistsError, match="another process"):
            train(trainer, tmp_path, resume=True)
        saved = checkpoint(tmp_path)["steps"]
        process.kill()
        process.wait()
        assert checkpoint(tmp_path)["steps"] >= saved
        assert make_agent(tmp_path).rules.pits == 3
    steps = checkpoint(tmp_path)["steps"]
    assert train(trainer, tmp_path, resume=True, steps=steps + 1).steps == steps + 64
    assert not list(tmp_path.glob(".*.draft"))


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_leaves_a_usable_run(stop, tmp_path):
    process = start_training("ppo", tmp_path)
    process.send_signal(stop)
    assert process.wait(120) == 130
    assert (
        Weights.load(tmp_path / "last.safetensors").about["steps"] == checkpoint(tmp_path)["steps"]
    )
    assert (tmp_path / "curve.png").exists()


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    train("alphazero", tmp_path, **TINY, steps=64)
    before, write = (tmp_path / "checkpoint.pt").read_bytes(), Path.write_bytes

    def fill_up(path, content):
        write(path, content[:5000])
        if len(content) > 5000:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match=r"No space.*checkpoint\.pt|checkpoint\.pt.*No space"):
        train("alphazero", tmp_path, resume=True, steps=128)
    assert (tmp_path / "checkpoint.pt").read_bytes() == before


def test_a_failed_write_for_tensorboard_names_its_file_in_this_thread(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.EFBIG, "File too large")

    monkeypatch.setattr("tensorboard.summary.writer.record_writer.RecordWriter.write", fail)
    with pytest.raises(OSError, match=r"too large.*tfevents|tfevents.*too large"):
        train("alphazero", tmp_path, **TINY, steps=64)


def test_a_checkpoint_whose_tensors_are_marked_cuda_loads_on_a_cpu(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        train("alphazero", tmp_path, **TINY, steps=64)
    assert b"cuda:0" in (tmp_path / "checkpoint.pt").read_bytes()
    assert train("alphazero", tmp_path, resume=True, steps=128, device="cpu").steps == 128


def test_a_run_is_never_overwritten_or_bent(tmp_path):
    train("ppo", tmp_path, **TINY, steps=64)
    with pytest.raises(FileExistsError, match="--resume"):
        train("ppo", tmp_path, **TINY)
    with pytest.raises(ValueError, match="made with width 8"):
        train("ppo", tmp_path, resume=True, width=9)
    with pytest.raises(ValueError, match="trained by ppo"):
        train("alphazero", tmp_path, resume=True)
    (tmp_path / "checkpoint.pt").write_bytes(b"junk")
    with pytest.raises(ValueError, match="damaged"):
        train("ppo", tmp_path, resume=True)


def test_flags_win_over_a_config_file_saved_on_windows(kalah):
    lines = ["# tiny", "", "[ppo]", *(f"{k} = {v}" for k, v in TINY.items()), "Learning-Rate = 1"]
    Path("c.toml").write_bytes("\r\n".join([*lines, "minutes = 9"]).encode("utf-8-sig"))
    flags = "--steps", 64, "--width", 5, "--opponents", "self", "random"
    assert kalah("train", "ppo", "--out", "run", "--config", "c.toml", *flags)[0] == 0
    about = json.loads(Path("run/config.json").read_text())
    chosen = [about["config"][key] for key in ("width", "learning_rate", "minutes", "opponents")]
    assert chosen == [5, 1.0, None, ["self", "random"]]
    assert about["versions"]["torch"] == torch.__version__


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learnig_rate": 1}, "Did you mean 'learning_rate'"),
        ({"gamma": 2}, "gamma must be from 0 to 1"),
        ({"minutes": float("nan")}, "minutes must be"),
        ({"width": "wide"}, "width must be a whole number"),
        ({"architecture": "transformer"}, "plain, gated"),
        ({"device": "tpu"}, "auto, cpu, cuda"),
        ({"device": "CUDA:99"}, "torch cannot use cuda:99"),
        ({"ray": "local"}, "shares out no work"),
    ],
)
def test_bad_settings(settings, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        train("ppo", tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("device", ["mps", "cuda:1"])
def test_other_gpus_can_be_named(device):
    assert PPOConfig(device=device).device == device


def test_a_board_without_a_suite_says_what_it_waits_for(monkeypatch, capsys):
    said = []
    monkeypatch.setattr(validation, "_quick_validation", lambda _: said.append(capsys.readouterr()))
    validation.Validation(Rules(8, 15))
    assert "Solving validation positions of Kalah(8,15)" in said[0].err


@pytest.mark.parametrize(
    "stored", sorted(DATA.glob("[ap][lp]*-run-v*")), ids=lambda path: path.name
)
def test_stored_runs_resume_and_a_new_revision_is_marked(stored, tmp_path):
    trainer, version = stored.name.split("-run-v")
    folder = shutil.copytree(stored, tmp_path / "run")
    for steps in (256, 320):  # The second time from the files that the first rewrote.
        run = train(trainer, folder, resume=True, steps=steps, exploitability_every=0)
    assert [row["steps"] for row in run.metrics] == [0, 128, 256, 320]
    marked = [row["steps"] for row in run.metrics if "end_of_revision" in row]
    assert marked == ([128] if trainer == "alphazero" and int(version) < 4 else [])
    assert make_agent(run).network.architecture == ("plain" if version == "1" else "gated")


def test_a_stored_replay_buffer_keeps_its_positions():
    stored = checkpoint(DATA / "alphazero-run-v3")["trainer"]["replay"]
    replay = Replay(Rules(3, 3), 1000)
    replay.load_state_dict(stored)
    positions = Positions.from_observations(replay.state_dict()["observations"], Rules(3, 3))
    assert positions.packed[:4].T.tolist() == stored["rows"].tolist()
