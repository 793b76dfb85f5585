"""What a benchmark's page tells a reader who has nothing but the page."""

from collections.abc import Mapping

from kalah_agents.reporting.page import GRADE_MEANINGS, Facts, describe_rules
from kalah_train.benchmark.entry import HANDED_IN, Entry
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
            "These agents were trained elsewhere. That they kept to the budget, and that the bare "
            "ones do not search, is their owner's word."
        )
    else:
        facts["Checkpoint"] = f"The best of a run's {task.checkpoints}, by regret on validation."
        facts[f"Settings of {entry.trainer}"] = listed(entry.settings)
    facts |= {f"Baseline {name}": listed(each.settings) for name, each in baselines.items()}
    return Facts("What was run", facts)


def meanings(task: Task) -> Facts:
    """The terms of a page about `task`."""
    terms = {
        "Ladder score": (
            f"The mean score in {task.games} games against each of {', '.join(task.ladder)}, from "
            f"openings of {task.opening_sowings} random sowings. {GRADE_MEANINGS['Score']}"
        ),
        "Bare": "One pass of a network, or for a table of values one look at each move's result.",
        "With search": (
            f"The same model under tree search, with {task.simulations} simulated sowings a move. "
            "A policy that gives no values is graded bare only."
        ),
        "Sowings": "Moves played in training, by either side. Random openings are not counted.",
        "Simulated sowings": (
            "Moves tried in training by TreeSearch or by td's look-ahead. Other searches, such as "
            "those of ppo's minimax opponents, show only in the CPU-seconds."
        ),
        "CPU-seconds, memory": (
            "The training process's time without grading, and the most memory that it held after "
            "an iteration, libraries included. The baselines' are from another machine."
        ),
    }
    return Facts("What the figures mean", MEANINGS | terms)
