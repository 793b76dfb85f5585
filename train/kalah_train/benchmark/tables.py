"""The tables of a benchmark's report."""

from collections.abc import Mapping

from kalah_agents.reporting.tables import Table
from kalah_train.benchmark.entry import CLASSES, Entry
from kalah_train.benchmark.tasks import Task
from kalah_train.study.summary import table

CLASS_WORDS = {"bare": "bare", "search": "with search"}
_GRADES = {"blunder_rate": ("blunders", ".1%"), "regret": ("regret", ".2f")}
_COSTS = {
    "sowings": "sowings",
    "simulated_sowings": "simulated sowings",
    "cpu_seconds": "CPU-seconds",
    "memory_mb": "memory, MB",
}


def measures_on(split: str) -> dict[str, tuple[str, str]]:
    """The title and format of each measure that `split` has."""
    return _GRADES | ({"ladder_score": ("ladder score", ".3f")} if split == "test" else {})


def grades(entries: Mapping[str, Entry], task: Task, split: str, agent_class: str) -> Table:
    """Those of `entries` that have grades in `agent_class`, fewest blunders first."""
    measures, prefix = measures_on(split), f"{split}_{agent_class}_"
    blunders = {
        n: e for n, each in entries.items() if (e := each.estimate(f"{prefix}blunder_rate"))
    }
    groups = {name: entries[name].runs for name in sorted(blunders, key=blunders.__getitem__)}
    how = "Bare" if agent_class == "bare" else f"With {task.simulations} simulations a move"
    title = f"{how}, on the {split} set: interquartile mean of the runs [95% interval]"
    return table(title, "method", groups, {prefix + m: form for m, form in measures.items()})


def costs(entries: Mapping[str, Entry], task: Task) -> Table:
    """What a run of each of `entries` spent on training."""
    rows = [[name] + [_cost(entry, cost) for cost in _COSTS] for name, entry in entries.items()]
    title = (
        f"What a run spent, of a budget of {task.sowings:,} sowings. "
        "The baselines' seconds and memory are from another machine"
    )
    return Table(title, ["method", *_COSTS.values()], rows)


def _cost(entry: Entry, column: str) -> str:
    if (spent := entry.estimate(column)) is None:
        return "-"
    return f"{spent.value:.3g}" if spent.value < 100 else f"{spent.value:,.0f}"


def each_run(entry: Entry, split: str) -> Table:
    """The runs of `entry`, one by one."""
    columns = {
        f"{split}_{name}_{measure}": (f"{words}, {name}", spec)
        for name in CLASSES
        for measure, (words, spec) in measures_on(split).items()
        if any(f"{split}_{name}_{measure}" in run for run in entry.runs)
    }
    rows = [
        [run["run"]]
        + [format(run[c], spec) if c in run else "-" for c, (_, spec) in columns.items()]
        for run in entry.runs
    ]
    return Table("Each run", ["run", *(words for words, _ in columns.values())], rows)
