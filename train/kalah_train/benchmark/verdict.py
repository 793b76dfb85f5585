"""A method's results in sentences: how it stands, and all that qualifies the figures."""

from collections import defaultdict
from collections.abc import Mapping

from kalah_agents.reporting.tables import counted
from kalah_train.benchmark.entry import Entry
from kalah_train.benchmark.ranking import is_ranked, rivals, standing
from kalah_train.benchmark.tables import CLASS_WORDS, HEADLINES, MEASURES, measure_title
from kalah_train.benchmark.tasks import UNLIMITED, Task
from kalah_train.benchmark.tracks import track_of, trained_against


def verdict(name: str, entry: Entry, baselines: Mapping[str, Entry], task: Task, split: str) -> str:
    """The headline figures of the method `name`, its track, and its place among the `baselines`."""
    if not entry.runs:
        return "No run has finished."
    said = []
    if rates := _figures(entry, task, split, "blunder_rate"):
        said.append(
            f"On the {split} positions of {task.name}, the blunder rate of {name} is {rates}, "
            f"over {counted(len(entry.runs), 'run')}."
        )
    if worst := _figures(entry, task, split, "exploitability"):
        said.append(f"Its {measure_title('exploitability', [entry], task)} is {worst}.")
    if task.version > 1:
        said.append(track_sentence(entry))
    if any(run["leak"] for run in entry.runs):
        said.append("Do not trust these figures: the test positions seem to have leaked.")
    if task.version == 1 or is_ranked(entry):
        others = rivals(entry, baselines, task)
        for agent_class in (each for each in task.classes if each != UNLIMITED):
            said += _standings(entry, others, split, agent_class)
    return " ".join(said)


def track_sentence(entry: Entry) -> str:
    """The track of `entry`, with the reason."""
    track, reason = track_of(entry.runs)
    if track is None:
        return f"It has no track and no rank, as {reason}."
    return f"It is ranked in the {track} track, as {reason}."


def warnings(entry: Entry, failures: tuple[str, ...], task: Task, split: str) -> list[str]:
    """Leaks, failed runs, moves to another class, and budgets that were not counted."""
    runs = entry.runs
    said = [f"Leak warning for {run['run']}: {run['leak']}." for run in runs if run["leak"]]
    said += [f"Failed, and left out of the figures: {failure}" for failure in failures]
    if not task.ours:
        said.append(f"{task.name} is not one of kalah-env's tasks, so it has no baselines.")
    for cause in sorted({run["moved"] for run in runs if run.get("moved")}):
        said.append(f"{cause}: {', '.join(r['run'] for r in runs if r['moved'] == cause)}.")
    if any(run["self_reported"] for run in runs):
        said.append(
            "The budget is self-reported: these sowings were not all played where kalah-env "
            "could count them."
        )
    if opponents := trained_against(runs):
        said.append(f"It trained against {', '.join(opponents)}.")
    for agent_class in task.classes:
        lacking = [run["run"] for run in runs if f"{split}_{agent_class}_regret" not in run]
        if 0 < len(lacking) < len(runs):
            said.append(
                f"There are no figures {CLASS_WORDS[agent_class]}, as these runs do not fit that "
                f"class: {', '.join(lacking)}."
            )
    if resumed := [run["run"] for run in runs if run.get("resumed")]:
        said.append(f"Resumed midway, so a rerun may differ: {', '.join(resumed)}.")
    return said


def _figures(entry: Entry, task: Task, split: str, measure: str) -> str:
    figures = [
        f"{found.value:{MEASURES[measure][1]}} {CLASS_WORDS[name]}"
        for name in task.classes
        if (found := entry.estimate(f"{split}_{name}_{measure}"))
    ]
    return _listed(figures)


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _standings(entry: Entry, others: Mapping[str, Entry], split: str, name: str) -> list[str]:
    texts = []
    for measure in HEADLINES:
        groups = defaultdict(list)
        for label, other in others.items():
            if words := standing(entry, other, f"{split}_{name}_{measure}"):
                groups[words].append(f"baseline {label}")
        texts.append(". It is ".join(f"{words} {_listed(each)}" for words, each in groups.items()))
    by_blunders, by_worst_case = texts
    said = [f"{CLASS_WORDS[name].capitalize()}, it is {by_blunders}."] if by_blunders else []
    if by_worst_case not in ("", by_blunders):
        said.append(f"By exploitability, though, it is {by_worst_case}.")
    return said
