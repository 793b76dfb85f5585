"""Callbacks for Stable-Baselines3: grading a model as it learns, and self-play."""

from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from kalah_agents import Grader, play_match, read_metrics
from kalah_agents.reporting.plots import METRICS_FILE
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.files import PathLike
from kalah_train.pieces.pool import OpponentPool


class GraderCallback(BaseCallback):
    """Grades a model on the validation set when `learn` starts, as it goes, and when it ends.

    The grades also go to SB3's logger, under `validation/`. Over several calls of `learn` the curve
    goes on, even where SB3 counts its steps from 0 again.

    Args:
        out: The folder for `metrics.jsonl`, which `plot_learning_curves` takes.
        every: Steps between gradings.
        options: Those of `Grader`: `rules`, `suite`, `games`, `resume` and
            `exploitability_every`.
    """

    def __init__(self, out: PathLike, every: int = 100_000, **options: Any) -> None:
        super().__init__()
        self._every = whole_number("every", every, 1, MAX_SEED)
        self._grader = Grader(out, **options)
        earlier = read_metrics(out) if Path(out, METRICS_FILE).exists() else []
        self._steps, self._uncounted = int(earlier[-1]["steps"]) if earlier else 0, 0
        self._graded_at: int | None = None
        self._followed: Any = None

    def _on_training_start(self) -> None:
        if self._steps and self.model is not self._followed and not self.model._n_updates:
            raise ValueError("this curve is of another model; give a new model a new folder")
        self._followed = self.model
        self._uncounted = max(self._uncounted, self._steps - self.model.num_timesteps)
        self._on_step()
        self._grade()

    def _on_rollout_start(self) -> None:
        """Here the model has learnt from every step that it has counted."""
        if self._steps // self._every > (self._graded_at or 0) // self._every:
            self._grade()

    def _on_step(self) -> bool:
        self._steps = self._uncounted + self.model.num_timesteps
        return True

    def _on_training_end(self) -> None:
        self._on_step()
        self._grade()

    def _grade(self) -> None:
        if self._steps == self._graded_at:
            return
        self._graded_at = self._steps
        # The model's own logger would hold the grades back until after its next rollout.
        logger = Logger(None, self.logger.output_formats)
        logger.set_level(self.logger.level)
        for name, value in self._grader.log(self.model, self._steps).items():
            logger.record(f"validation/{name}", value)
        logger.record("time/total_timesteps", self.model.num_timesteps, exclude="tensorboard")
        logger.dump(self.model.num_timesteps)


_GAMES = 100


class SelfPlayCallback(BaseCallback):
    """Makes a model's opponents an `OpponentPool` of its own snapshots.

    It works on `Kalah-v0` and `KalahVecEnv`, behind any wrappers, and in subprocesses.

    Args:
        every: Steps between snapshots. They are taken between rollouts, the first at the start.
        options: Those of `OpponentPool`: `size`, `draw`, `temperature` and `seed`. With
            `draw="hard"`, each new snapshot plays 100 games against each of the older ones.

    >>> from sb3_contrib import MaskablePPO
    >>> from kalah_env import KalahVecEnv
    >>> model = MaskablePPO("MlpPolicy", KalahVecEnv(8), n_steps=8)
    >>> _ = model.learn(128, callback=SelfPlayCallback(every=64))
    """

    pool: OpponentPool | None
    """The snapshots, once `learn` has started. A later `learn` goes on with them."""

    def __init__(self, every: int = 50_000, **options: Any) -> None:
        super().__init__()
        self._every = whole_number("every", every, 1, MAX_SEED)
        self._options, self._steps_left, self.pool = options, 0, None

    def _on_training_start(self) -> None:
        if self.pool is None:
            self._options.setdefault("seed", self.model.seed)
            self.pool = OpponentPool(self.model, **self._options)
        self.pool.learner = self.model
        self._refresh()

    def _on_rollout_start(self) -> None:
        if self._steps_left <= 0:
            self._refresh()

    def _on_step(self) -> bool:
        self._steps_left -= self.training_env.num_envs
        return True

    def _refresh(self) -> None:
        assert self.pool is not None
        latest, self._steps_left = self.pool.snapshot(), self._every
        if str(self._options.get("draw")).strip().lower() == "hard":
            for older in list(self.pool.mix())[:-1]:
                match = play_match(latest, older, _GAMES, seed=self.num_timesteps, progress=False)
                self.pool.record(older, match.score, _GAMES)
        self.training_env.env_method("set_opponent", self.pool.mix())
