"""Give each baseline of the benchmark the same tuning, and ship the trials.

python scripts/tune.py FOLDER [TRAINER ...] [--workers N]

A trainer gets twelve settings: its starting point, and eleven drawn at random from its choices.
Each is run with two seeds on the validation set. Only the trials of the trainers that are
named are replaced. Run again with the same folder, it goes on.
"""

import argparse
import dataclasses
import itertools
import json
import random
import sys
from pathlib import Path

from kalah_env.files import write_atomically
from kalah_train import RunConfig, run_benchmark
from kalah_train.runs.config import trainer_class

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "examples"))
TRIALS_FILE = ROOT / "train/kalah_train/benchmark/data/tuning.json"
TASK = "kalah-6x4-v2"
SETTINGS, SEEDS = 12, (100, 101)  # The baselines' own seeds are 0 to 9.
WEAK, STRONG = "minimax:depth=2", "minimax:depth=4"

# The first choice of each setting is the starting point. The rest keep their defaults.
CHOICES = {
    "selfplay": {
        "games": [128, 64, 256],
        "rollout": [4, 2],
        "learning_rate": [0.006, 0.004, 0.009],
        "archive_share": [0.6, 0.3],
        "gae_lambda": [0.45, 0.2],
        "entropy": [3.0, 2.0],
        "layers": [2, 3],
        "bfloat16": [False],
    },
    "td": {
        "groups": [256, 112, 512],
        "learning_rate": [1.5, 1.0, 2.5],
        "trace": [0.6, 0.4, 0.8],
        "exploration": [0.15, 0.05, 0.25],
        "noise": [6.0, 3.0, 10.0],
    },
    "ppo": {
        "opponents": [[WEAK, STRONG], ["self"], [WEAK, STRONG, "self"]],
        "games": [256, 128],
        "batch_size": [1024],
        "epochs": [3, 2, 4],
        "learning_rate": [0.005, 0.003, 0.008],
        "gae_lambda": [0.3, 0.1, 0.6],
        "entropy": [0.15, 0.05, 0.3],
        "clip_range": [0.2],
        "win_reward": [0.0],
    },
    "dqn:DQN": {
        "games": [64, 128],
        "replay": [500_000, 100_000],
        "batch_size": [512, 256],
        "learning_rate": [0.002, 0.001, 0.004],
        "epsilon": [0.4, 0.2, 0.6],
    },
    "alphazero": {
        "layers": [2, 1],
        "games": [256, 128],
        "batch_size": [1024],
        "learning_rate": [0.004, 0.002, 0.008],
        "trace": [0.8, 0.5],
        "random_moves": [0.15, 0.05, 0.25],
        "policy_temperature": [0.5, 0.25, 1.0],
    },
}


def candidates(trainer: str) -> list[dict]:
    """The starting point, then others drawn without repeats."""
    choices = CHOICES[trainer]
    first, *others = itertools.product(*choices.values())
    drawn = random.Random(0).sample(others, SETTINGS - 1)
    return [dict(zip(choices, values, strict=True)) for values in (first, *drawn)]


def in_full(trainer: str, settings: dict) -> dict:
    """`settings` over the trainer's defaults, so that none is taken from its shipped baseline."""
    common = {field.name for field in dataclasses.fields(RunConfig)}
    defaults = dataclasses.asdict(trainer_class(trainer).Config())
    own = {name: value for name, value in defaults.items() if name not in common}
    return own | {"device": "cpu"} | settings


def trial(trainer: str, settings: dict, out: Path, workers: int | None) -> dict:
    """`settings`, and each seed's grades at its best checkpoint."""
    result = run_benchmark(
        TASK,
        trainer,
        out,
        len(SEEDS),
        seed=SEEDS[0],
        split="validation",
        workers=workers,
        **in_full(trainer, settings),
    )
    if result.failures:
        sys.exit(f"{out}: {result.failures[0]}")
    best = [min(run["curve"], key=lambda point: point["regret"]) for run in result.entry.runs]
    grades = {name: [point[name] for point in best] for name in ("regret", "blunder_rate")}
    return {"settings": settings, **grades}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trainers", nargs="*", default=list(CHOICES))
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    trials = json.loads(TRIALS_FILE.read_text())["trials"] if TRIALS_FILE.exists() else {}
    for trainer in given.trainers:
        folder = given.folder / trainer.partition(":")[0]
        trials[trainer] = [
            trial(trainer, settings, folder / str(number), given.workers)
            for number, settings in enumerate(candidates(trainer))
        ]
        content = {"format_version": 1, "task": TASK, "seeds": SEEDS, "trials": trials}
        write_atomically(TRIALS_FILE, json.dumps(content).replace('{"settings"', '\n{"settings"'))
