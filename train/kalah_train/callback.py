"""`Grader` as a Stable-Baselines3 callback."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from kalah_agents import Grader
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.files import PathLike


class GraderCallback(BaseCallback):
    """Grades a model on the validation set when `learn` starts, as it goes, and when it ends.

    The grades also go to SB3's logger, under `validation/`.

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
        self._graded_at: int | None = None

    def _on_training_start(self) -> None:
        if self.model.num_timesteps != self._graded_at:
            self._grade()

    def _on_rollout_start(self) -> None:
        """Here the model has learnt from every step that it has counted."""
        if self.model.num_timesteps // self._every > (self._graded_at or 0) // self._every:
            self._grade()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._on_training_start()

    def _grade(self) -> None:
        self._graded_at = self.model.num_timesteps
        for name, value in self._grader.log(self.model, self._graded_at).items():
            self.logger.record(f"validation/{name}", value)
