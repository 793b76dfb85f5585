"""What a sweep's page tells a reader who has nothing but the page."""

from collections.abc import Sequence

from kalah_agents import Suite
from kalah_agents.jobs.folder import Row
from kalah_agents.reporting.page import GRADE_MEANINGS, Facts, describe_rules
from kalah_env import Rules
from kalah_train.study import summary
from kalah_train.sweep.rows import differing, rules_in, settings_in

_SAID_APART = ("seed", "pits", "seeds", "capture", "minutes", "steps")

MEANINGS = Facts(
    "What the figures mean",
    {
        "Recipe": "A trainer and all its settings. Its runs differ only in their random seeds.",
        "Against depth N": (
            "The score against minimax, a program that looks N sowings ahead, from random "
            f"openings played once from each seat. {GRADE_MEANINGS['Score']}"
        ),
        **summary.MEANINGS,
        "Validation, test": (
            "Two separate sets of positions and openings. Checkpoints and the recipe are chosen on "
            "validation, which flatters the winner. The test set has no part in any choice."
        ),
    },
)
"""The terms of the page."""


def what_was_trained(runs: Sequence[Row]) -> Facts:
    """The trainers, games, budgets and shared settings of these `runs`."""
    trainers = list(dict.fromkeys(run["trainer"] for run in runs))
    games = list(dict.fromkeys(map(rules_in, runs)))
    facts = {
        "Trainer": ", ".join(trainers),
        "Game": " ".join(map(describe_rules, games)),
        "Budget of a run": "; ".join(dict.fromkeys(map(_budget, runs))),
        "Steps trained": _trained(runs),
        "Seeds": ", ".join(map(str, sorted({run["seed"] for run in runs}))),
        "Grading": f"{runs[0]['eval_games']:,} games against each depth. "
        + " ".join(map(_positions, games)),
    }
    for trainer in trainers:
        own = [run for run in runs if run["trainer"] == trainer]
        apart = {*_SAID_APART, *differing(own)}
        shared = {name: v for name, v in settings_in(own[0]).items() if name not in apart}
        facts[f"Shared by {trainer}"] = summary.listed(shared)
    return Facts("What was trained", facts)


def _budget(run: Row) -> str:
    parts = (f"{run[unit]:,} {unit}" for unit in ("steps", "minutes") if run.get(unit))
    return " or ".join(parts)


def _trained(runs: Sequence[Row]) -> str:
    fewest, most = (extreme(run["trained_steps"] for run in runs) for extreme in (min, max))
    span = f"{most:,}" if fewest == most else f"From {fewest:,} to {most:,}"
    return f"{span}. A run finishes its last iteration, so it can pass its budget."


def _positions(rules: Rules) -> str:
    if (suite := Suite.shipped(rules)) is None:
        return (
            f"No solved positions ship for {rules}, so validation uses up to 500 that solve "
            "quickly, and the test has no regret or blunder rate."
        )
    return (
        f"{len(suite.validation):,} validation and {len(suite.test):,} test positions of {rules}."
    )
