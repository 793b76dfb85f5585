"""A benchmark in sentences: how a method stands, what qualifies that, and what the terms mean."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from kalah_agents.loading.spec import is_built_in
from kalah_agents.reporting.page import GRADE_MEANINGS, Facts, describe_rules
from kalah_train.benchmark import entry as ranking
from kalah_train.benchmark.entry import HANDED_IN, REFERENCE, Entry, counted_names
from kalah_train.benchmark.tasks import BARE, LOOKAHEAD, POLICY, SEARCH, UNLIMITED, Task
from kalah_train.study.estimates import CHECKPOINT, MEANINGS, joined, listed

CLASS_WORDS = {
    BARE: "bare",
    POLICY: "as a policy",
    LOOKAHEAD: "with one look",
    SEARCH: "with search",
    UNLIMITED: "with a search of its own",
}
HEADLINES = ("blunder_rate", "exploitability")
OWN_MARK = " (this entry)"


def track_sentence(entry: Entry) -> str:
    """The track of `entry`, with the reason."""
    track, reason = ranking.track_of(entry)
    place = f"is ranked in the {track} track" if track else "has no track and no rank"
    return f"It {place}, as {reason}."


def standings(entry: Entry, rivals: Mapping[str, Entry], split: str, name: str) -> list[str]:
    """How `entry` stands to its `rivals` in the class `name`."""
    texts = []
    for measure in HEADLINES:
        groups = defaultdict(list)
        for label, other in rivals.items():
            if words := ranking.standing(entry, other, f"{split}_{name}_{measure}"):
                groups[words].append(label)
        texts.append(". It is ".join(f"{words} {joined(each)}" for words, each in groups.items()))
    by_blunders, by_worst_case = texts
    said = [f"{CLASS_WORDS[name].capitalize()}, it is {by_blunders}."] if by_blunders else []
    if by_worst_case not in ("", by_blunders):
        said.append(f"By exploitability, though, it is {by_worst_case}.")
    return said


def scope(entry: Entry, task: Task, shown: Collection[str]) -> str:
    """Which checkpoint the figures are of, and which classes of `task` are not `shown`."""
    said = [] if entry.trainer == HANDED_IN else [f"{CHECKPOINT}."]
    if absent := joined(name for name in task.classes if name not in shown):
        said.append(f"Left out are the classes in which this entry has no row: {absent}.")
    return " ".join(said)


def trained_against(entry: Entry) -> list[str]:
    """The built-in searches that `entry` met, as opponents in or out of an environment."""
    return list(filter(is_built_in, counted_names(entry, "opponents", "searches")))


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
    if opponents := trained_against(entry):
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


def what_was_run(task: Task, entries: Mapping[str, Entry]) -> Facts:
    """The `task`, and the settings of `entries`."""
    facts = {
        "Task": f"{task.name}, checksum {task.checksum}.",
        "Game": describe_rules(task.rules),
        "Positions": (
            f"{len(task.suite.validation):,} for validation and {len(task.suite.test):,} for the "
            f"test, all solved exactly. They cover {task.stages}."
        ),
    }
    if task.ours and task.version > 1:
        facts["Tuning"] = (
            "Each baseline had twelve settings tried, with two seeds each, on the validation set "
            "of Kalah(6,4). The one with the least regret is used on every task."
        )
    trained = {name: e for name, e in entries.items() if e.trainer != REFERENCE and e.settings}
    return Facts("What was run", facts | {n: listed(e.settings) for n, e in trained.items()})


def meanings(task: Task) -> dict[str, str]:
    """The terms of a page about `task`."""
    classes = (
        "What playing uses. Policy: no simulated move. Lookahead: one look at the result of each "
        f"move. Search: TreeSearch with {task.simulations} simulations a move, with the same "
        "constants for all. Unlimited: any other search, which is shown but not ranked. A model "
        "needs values to look ahead."
        if task.version > 1
        else "Bare: one pass of a network, or for a table one look at each move's result. Search: "
        f"the same model with {task.simulations} simulations a move, and its own constants."
    )
    return MEANINGS | {
        "Track": (
            "What training used, as kalah-env counted it. Model-free: only the steps of "
            "environments. Model-based: also simulated moves. Supervised: also the solver, exact "
            "labels or shipped weights. Work in other processes, or with the rules written again, "
            "cannot be counted. A reference is a built-in agent that has learnt nothing."
        ),
        "Class": classes,
        "Rank": (
            "The place within the track and class. A range such as 1–2 means that the results do "
            "not settle the order."
        ),
        "Exploitability": (
            "What the best possible opponent gains in a game, as the mean over both seats and "
            f"openings of {task.opening_sowings} random sowings. It is in seeds where a column "
            "says so, and otherwise counts 1 for a win and -1 for a loss. 0 is perfect. Where the "
            "game is too large for an exact figure, an opponent that searches gives a lower bound, "
            "and the true figure may be much higher."
        ),
        "[low, high]": (
            "A 95% interval: where the figure may lie with other seeds and, since version 2, other "
            "positions or openings. A curve's band covers the seeds. One run gives no interval."
        ),
        "Ladder score": (
            f"The mean score in {task.games} games against each of {', '.join(task.ladder)}, from "
            f"openings of {task.opening_sowings} random sowings. {GRADE_MEANINGS['Score']}"
        ),
        "Sowings": "Moves played in training, by either side. Random openings are not counted.",
        "Simulated sowings": (
            "Moves tried in training outside an environment. The search of an environment's "
            "minimax or MCTS opponent is not counted, and shows only in the CPU-seconds."
        ),
        "CPU-seconds, memory": (
            "The training process's time without grading, and the most memory that it held after "
            "an iteration, libraries included. The baselines' are from another machine."
        ),
    }
