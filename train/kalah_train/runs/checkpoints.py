"""The policies that a run has kept from each grading, and how they fare against each other."""

from pathlib import Path
from typing import Any

import kalah_agents
from kalah_env.files import PathLike

KEPT_FOLDER = "checkpoints"


def kept_checkpoints(run: PathLike) -> dict[int, Path]:
    """The weights files that `run` has kept, by their steps. Each is an agent."""
    files = Path(run, KEPT_FOLDER).glob("*.safetensors")
    return dict(sorted((int(file.stem), file) for file in files if file.stem.isdecimal()))


def play_checkpoints(
    run: PathLike, out: PathLike | None = None, **options: Any
) -> "kalah_agents.Standings":
    """Play the kept checkpoints of `run` against each other, to see if later ones forget.

    Args:
        run: A run that was trained with `keep_checkpoints=True`.
        out: A folder for the games and the report.
        options: Those of `run_tournament`. The first checkpoint is rated 0.
    """
    agents = {f"{steps:,} steps": file for steps, file in kept_checkpoints(run).items()}
    if len(agents) < 2:
        raise ValueError(
            f"{run} has kept fewer than two checkpoints; train with keep_checkpoints=True "
            "(--keep-checkpoints)"
        )
    options.setdefault("anchor", next(iter(agents)))
    return kalah_agents.run_tournament(agents, out, **options)
