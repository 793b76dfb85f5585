"""The tables of a benchmark's report."""

from collections.abc import Iterable, Mapping

from kalah_agents.players.tree_search import TREE_SEARCH
from kalah_agents.reporting.tables import Table
from kalah_train.benchmark.entry import REFERENCE, Entry
from kalah_train.benchmark.ranking import is_ranked, rank, rivals, standing
from kalah_train.benchmark.tasks import BARE, LOOKAHEAD, POLICY, SEARCH, UNLIMITED, Task
from kalah_train.benchmark.tracks import TRACKS, trained_against
from kalah_train.study.summary import cell

CLASS_WORDS = {
    BARE: "bare",
    POLICY: "as a policy",
    LOOKAHEAD: "with one look",
    SEARCH: "with search",
    UNLIMITED: "with a search of its own",
}
MEASURES = {
    "blunder_rate": ("blunders", ".1%"),
    "exploitability": ("exploitability", "#.3g"),
    "regret": ("regret", ".2f"),
    "ladder_score": ("ladder score", ".3f"),
}
HEADLINES = ("blunder_rate", "exploitability")
INTERVAL = "interquartile mean of the runs [95% interval]"
_COSTS = {
    "sowings": "sowings",
    "simulated_sowings": "simulated sowings",
    "cpu_seconds": "CPU-seconds",
    "memory_mb": "memory, MB",
}


def measure_title(measure: str, entries: Iterable[Entry], task: Task) -> str:
    """What a column is called. A worst case that is not exact is called a lower bound."""
    title = MEASURES[measure][0]
    if measure == "exploitability" and task.payoff == "margin":
        title += " in seeds"
    runs = (run for entry in entries for run in entry.runs)
    if measure == "exploitability" and not all(run.get("exact", True) for run in runs):
        title += " (lower bound)"
    return title


def track_name(entry: Entry) -> str:
    """The track of `entry`, or why it has none."""
    return REFERENCE if entry.trainer == REFERENCE else entry.track or "not counted"


def track_place(entry: Entry) -> int:
    """Where the track of `entry` comes in a table."""
    return [*TRACKS, "not counted", REFERENCE].index(track_name(entry))


def in_order(entries: Mapping[str, Entry], prefix: str) -> dict[str, Entry]:
    """Those of `entries` with columns that have this `prefix`, by track and then by blunders."""
    places = {
        name: (track_place(entry), blunders.value)
        for name, entry in entries.items()
        if (blunders := entry.estimate(f"{prefix}blunder_rate"))
    }
    return {name: entries[name] for name in sorted(places, key=places.__getitem__)}


def headlines(entries: Mapping[str, Entry], task: Task, split: str, agent_class: str) -> Table:
    """The blunder rates and worst cases in `agent_class`, with ranks within each track."""
    prefix = f"{split}_{agent_class}_"
    graded, has_ranks = in_order(entries, prefix), task.version > 1 and agent_class != UNLIMITED
    ranked = {name: entry for name, entry in graded.items() if is_ranked(entry)}
    columns: dict[str, list[object]] = {"method": list(graded)}
    if task.version > 1:
        columns["track"] = list(map(track_name, graded.values()))
    columns["runs"] = [len(entry.runs) for entry in graded.values()]
    for measure in HEADLINES:
        column, (words, spec) = prefix + measure, MEASURES[measure]
        if not any(entry.values(column) for entry in graded.values()):
            continue
        columns[measure_title(measure, graded.values(), task)] = [
            cell(entry.runs, column, spec) for entry in graded.values()
        ]
        if has_ranks:
            columns[f"rank by {words}"] = [
                rank([standing(entry, r, column) for r in rivals(entry, ranked, task).values()])
                if name in ranked and entry.values(column)
                else "-"
                for name, entry in graded.items()
            ]
    title = f"The {agent_class} class, on the {split} set: {INTERVAL}"
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)))


def further_grades(entries: Mapping[str, Entry], task: Task, split: str) -> Table:
    """The regret and the ladder score of `entries` in every class."""
    rows = []
    for agent_class in task.classes:
        prefix = f"{split}_{agent_class}_"
        for name, entry in in_order(entries, prefix).items():
            rows.append([name, agent_class, cell(entry.runs, f"{prefix}regret", ".2f")])
            if split == "test":
                rows[-1].append(
                    cell(entry.runs, f"{prefix}ladder_score", ".3f") + _met(entry, task)
                )
    header = ["method", "class", "regret"]
    if split == "test":
        header.append("ladder score")
    return Table(f"More grades on the {split} set: {INTERVAL}", header, rows)


def _met(entry: Entry, task: Task) -> str:
    rungs = set(trained_against(entry.runs)) & set(task.ladder)
    return f", trained against {len(rungs)} of its {len(task.ladder)} rungs" if rungs else ""


def costs(entries: Mapping[str, Entry], task: Task) -> Table:
    """What a run of each of `entries` spent on training."""
    trained = {name: entry for name, entry in entries.items() if entry.trainer != REFERENCE}
    rows = [[name] + [_cost(entry, cost) for cost in _COSTS] for name, entry in trained.items()]
    title = f"What a run spent, of a budget of {task.sowings:,} sowings"
    if task.ours:
        title += ". The baselines' seconds and memory are from another machine"
    return Table(title, ["method", *_COSTS.values()], rows)


def _cost(entry: Entry, column: str) -> str:
    if (spent := entry.estimate(column)) is None:
        return "-"
    text = f"{spent.value:.3g}" if spent.value < 100 else f"{spent.value:,.0f}"
    searches = {name for run in entry.runs for name in run.get("searches", ())} - {TREE_SEARCH}
    return f"{text} and uncounted searches" if searches and column == "simulated_sowings" else text


def each_run(entry: Entry, task: Task, split: str) -> Table:
    """The runs of `entry`, one by one, in each class."""
    measures = [m for m in MEASURES if any(c.endswith(m) for run in entry.runs for c in run)]
    rows = [
        [run["run"], name]
        + [cell([run], f"{split}_{name}_{measure}", MEASURES[measure][1]) for measure in measures]
        for name in task.classes
        for run in entry.runs
        if f"{split}_{name}_regret" in run
    ]
    titles = (measure_title(measure, [entry], task) for measure in measures)
    return Table("Each run", ["run", "class", *titles], rows)
