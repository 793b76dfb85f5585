"""What a benchmark's page tells a reader who has nothing but the page."""

from collections.abc import Mapping

from kalah_agents.reporting.page import GRADE_MEANINGS, Facts, describe_rules
from kalah_train.benchmark.entry import HANDED_IN, REFERENCE, Entry
from kalah_train.benchmark.tasks import Task
from kalah_train.study.summary import MEANINGS, listed


def what_was_run(task: Task, entry: Entry, baselines: Mapping[str, Entry]) -> Facts:
    """The `task`, and the settings of `entry` and of its `baselines`."""
    suite = task.suite
    facts = {
        "Task": f"{task.name}, checksum {task.checksum}.",
        "Game": describe_rules(task.rules),
        "Positions": (
            f"{len(suite.validation):,} for validation and {len(suite.test):,} for the test, all "
            f"solved exactly. They cover {task.stages}."
        ),
    }
    if entry.trainer == HANDED_IN:
        facts["Handed in"] = (
            "These agents were trained elsewhere. That they kept to the budget is their owner's "
            "word."
        )
    else:
        facts["Checkpoint"] = f"The best of a run's {task.checkpoints}, by regret on validation."
        facts[f"Settings of {entry.trainer}"] = listed(entry.settings)
    if task.version > 1 and baselines:
        facts["Tuning"] = (
            "Each baseline had twelve settings tried, with two seeds each, on the validation set "
            "of Kalah(6,4). The one with the least regret is used on every task."
        )
    for name, each in baselines.items():
        if each.trainer != REFERENCE:
            facts[f"Baseline {name}"] = listed(each.settings)
    return Facts("What was run", facts)


def meanings(task: Task) -> Facts:
    """The terms of a page about `task`."""
    costs = {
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
            "an iteration, libraries included."
        ),
    }
    terms = MEANINGS | (_first_terms(task) if task.version == 1 else _terms(task))
    return Facts("What the figures mean", terms | costs)


def _terms(task: Task) -> dict[str, str]:
    return {
        "Track": (
            "What training used, as kalah-env counted it. Model-free: only the steps of "
            "environments. Model-based: also simulated moves. Supervised: also the solver, exact "
            "labels or shipped weights. Work in other processes, or with the rules written again, "
            "cannot be counted. A reference is a built-in agent that has learnt nothing."
        ),
        "Class": (
            "What playing uses. Policy: no simulated move. Lookahead: one look at the result of "
            f"each move. Search: TreeSearch with {task.simulations} simulations a move, with the "
            "same constants for all. Unlimited: any other search, which is shown but not ranked. "
            "A model needs values to look ahead."
        ),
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
            "A 95% interval: where the figure may lie with other seeds and another sample of "
            "positions or openings. One run gives no interval."
        ),
    }


def _first_terms(task: Task) -> dict[str, str]:
    return {
        "Bare": "One pass of a network, or for a table of values one look at each move's result.",
        "With search": (
            f"The same model under tree search, with {task.simulations} simulated sowings a move. "
            "A policy that gives no values is graded bare only."
        ),
    }
