"""Checks for a machine with a CUDA card: `make test-gpu`. The slow tests run them on a CPU."""

import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

from kalah_env import BatchEnv, Rules, TorchBatchEnv
from kalah_train import train
from kalah_train.runs.config import trainer_class
from tests.reference import ROOT

DEVICES = [pytest.param("cuda", marks=pytest.mark.gpu), pytest.param("cpu", marks=pytest.mark.slow)]
TRAINERS = {
    "selfplay": {"steps": 150_000, "width": 32},
    "ppo": {"steps": 60_000, "width": 32, "games": 128, "batch_size": 512, "opponents": ["self"]},
    "alphazero": {"steps": 40_000, "width": 32, "layers": 2, "games": 128, "batch_size": 512},
    "td": {"steps": 200_000, "groups": 16, "device": "auto"},  # It must leave the card alone.
    "dqn:DQN": {"steps": 50_000, "width": 64},
}
WITHOUT_A_GPU = """
import torch
from kalah_agents import evaluate, make_agent
from kalah_train import train

assert not torch.cuda.is_available()
agent = make_agent("run/last.safetensors", allow_pickle=True)
print(evaluate(agent, 0, split="validation", exploitability=False).overall.regret.value)
print(train({!r}, "run", resume=True, device="cpu", steps={}, exploitability_every=0).steps)
"""


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", TRAINERS)
def test_a_trainer_learns_resumes_and_is_then_graded_and_resumed_on_a_cpu(
    name, device, tmp_path, monkeypatch, python, brief
):
    shutil.copy(ROOT / "examples/dqn.py", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    kind, used = trainer_class(name), set()
    iterate = kind.iterate

    def stopping_half_way(self, fraction):
        used.add(self.device.type)
        if fraction >= 0.5 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            signal.raise_signal(signal.SIGINT)
        return iterate(self, fraction)

    monkeypatch.setattr(kind, "iterate", stopping_half_way)
    settings = {"pits": 4, "seeds": 3, "evaluations": 1, "device": device} | TRAINERS[name]
    assert train(name, tmp_path / "run", exploitability_every=0, **settings).interrupted
    run = train(name, tmp_path / "run", resume=True, exploitability_every=0)
    assert (run.interrupted, used) == (False, {"cpu" if name == "td" else device})
    assert run.metrics[-1]["regret"] < run.metrics[0]["regret"] / 2

    printed = python(WITHOUT_A_GPU.format(name, run.steps + 1), CUDA_VISIBLE_DEVICES="")
    regret, steps = map(float, printed.split())
    assert regret == pytest.approx(run.metrics[-1]["regret"], abs=0.02)  # Near ties may flip.
    assert steps > run.steps


@pytest.mark.gpu
@pytest.mark.parametrize("compile", [False, True])
def test_a_cuda_graph_replays_the_engines_games(compile):
    rules = Rules(3, 3)
    games = TorchBatchEnv(500, rules, reward="seeds", device="cuda", compile=compile)
    engine, graph = BatchEnv(500, rules, reward="seeds"), torch.cuda.CUDAGraph()
    games.step(games.sample_actions())  # Nothing may compile during the capture.
    graph.register_generator_state(games.generator)
    with torch.cuda.graph(graph):
        actions = games.sample_actions()
        step = games.step(actions)
    games.reset()
    engine.reset()
    for _ in range(100):
        graph.replay()
        games.replayed(1)
        for wanted, found in zip(engine.step(actions.cpu().numpy()), step, strict=True):
            np.testing.assert_array_equal(found.cpu().numpy(), wanted)
    assert len(step.observation.unique(dim=0)) > 50  # Each replay has drawn new moves.


@pytest.mark.slow
def test_the_speed_script_runs_on_a_cpu():
    flags = "--device", "cpu", "--games", "1024", "--steps", "20000"
    command = sys.executable, ROOT / "scripts/gpu_speed.py", *flags
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"learnt from a second +[1-9][\d,]* +2,000,000\n.* not reached +10", printed)
