"""Trainers by name, and running one. Torch is loaded only once one is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import kalah_train
from kalah_agents.loading.imports import import_named, is_import_name
from kalah_env.checks import one_of
from kalah_env.files import PathLike
from kalah_train.algorithms.configs import AlphaZeroConfig, PPOConfig, SelfPlayConfig, TDConfig
from kalah_train.runs.config import RunConfig

if TYPE_CHECKING:
    from kalah_train.runs.loop import Callback, Run
    from kalah_train.runs.trainer import Trainer

CONFIGS: dict[str, type[RunConfig]] = {
    "selfplay": SelfPlayConfig,
    "ppo": PPOConfig,
    "alphazero": AlphaZeroConfig,
    "td": TDConfig,
}
_CLASSES = {"selfplay": "SelfPlay", "ppo": "PPO", "alphazero": "AlphaZero", "td": "TDTrainer"}


def trainer_class(trainer: str | type[Trainer]) -> type[Trainer]:
    """The class for one of our trainers' names, for `my_module:MyTrainer`, or for itself."""
    kind: Any = trainer
    if isinstance(trainer, str) and is_import_name(trainer.strip()):
        kind = import_named(trainer.strip())
    elif isinstance(trainer, str):
        name = one_of("trainer (yours goes by my_module:MyTrainer)", trainer, _CLASSES)
        kind = getattr(kalah_train, _CLASSES[name])
    if not (isinstance(kind, type) and issubclass(kind, kalah_train.Trainer)):
        raise TypeError(f"a trainer is a subclass of kalah_train.Trainer, and {trainer!r} is not")
    return kind


def train(
    trainer: str | type[Trainer],
    out: PathLike,
    config: RunConfig | None = None,
    *,
    resume: bool = False,
    unchanged: bool = False,
    ray: str | None = None,
    progress: bool = True,
    callback: Callback | None = None,
    keep_checkpoints: bool = False,
    exploitability_every: int | None = None,
    **settings: Any,
) -> Run:
    """Train into a run folder, which is then an agent.

    Args:
        trainer: A `Trainer` subclass, "my_module:MyTrainer", or the name of one of ours.
        out: The run's folder. An existing run is never overwritten.
        config: The trainer's `Config`.
        resume: Continue the run in `out` with its own settings, or a new total budget.
        unchanged: Resume although your trainer's code was edited, or cannot be checked.
        ray: The address of a Ray cluster, for alphazero or your own trainer.
        progress: Show progress.
        callback: Called at each grading with its figures and the policy as an agent, to log them
            elsewhere. If it returns a dictionary of numbers, they are added to the figures.
        keep_checkpoints: Keep the policy of each grading in the run's `checkpoints` folder.
        exploitability_every: On a small board, measure the exact exploitability at every so many
            gradings; 0 for never. By default, as often as a sixth of the run's time allows.
        settings: Any of the `Config`'s, such as `minutes=5` or `seed=1`. They override `config`.
    """
    from kalah_train.runs.folder import settle_config
    from kalah_train.runs.loop import Watching, run_training
    from kalah_train.runs.meter import Meter

    kind = trainer_class(trainer)
    settled = settle_config(kind, out, config, settings, resume)
    watching = Watching(progress, callback, keep_checkpoints, exploitability_every)
    return run_training(kind, settled, out, resume, ray, watching, Meter(), unchanged)
