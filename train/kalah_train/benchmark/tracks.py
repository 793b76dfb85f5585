"""Tracks: what a run's training used, as the counters found it."""

from collections.abc import Iterable

from kalah_agents.jobs.folder import Row
from kalah_agents.loading.spec import is_built_in

MODEL_FREE, MODEL_BASED, SUPERVISED = TRACKS = ("model-free", "model-based", "supervised")


def track_of(runs: Iterable[Row]) -> tuple[str | None, str]:
    """The track of a method with these `runs`, or None if counting cannot tell; and the reason."""
    runs = list(runs)
    if oracles := _names(runs, "oracles"):
        return SUPERVISED, f"it used {' and '.join(oracles)}"
    if searches := _names(runs, "searches"):
        return MODEL_BASED, f"its training ran {' and '.join(searches)}"
    if any(run.get("simulated_sowings") for run in runs):
        return MODEL_BASED, "its training simulated moves"
    if not runs or any(run["self_reported"] for run in runs):
        return None, "its training ran where kalah-env could not count it"
    return MODEL_FREE, "its training used only the steps of environments"


def trained_against(runs: Iterable[Row]) -> list[str]:
    """The built-in searches that the `runs` met, as opponents in or out of an environment."""
    return list(filter(is_built_in, _names(runs, "opponents", "searches")))


def _names(runs: Iterable[Row], *kinds: str) -> list[str]:
    return sorted({name for run in runs for kind in kinds for name in run.get(kind, ())})
