"""The rows of a sweep's journals: a run's settings beside its grades."""

import json
from collections.abc import Iterable
from typing import Any

from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.matches import SCORED_RUNGS, score_name
from kalah_env import Rules
from kalah_env.files import PathLike
from kalah_train.algorithms.configs import CONFIGS

SWEEP_VERSION = 3
HEADER_FILE, TEST_FILE = "sweep.json", "test.jsonl"
GRADES = (*map(score_name, SCORED_RUNGS), "optimal_rate", "regret", "blunder_rate")
EXPLOITABILITIES = ("exploitability", "sampled_exploitability", "last_exploitability")
BUDGET = ("minutes", "steps")
RESULT_COLUMNS = {
    *("run", "recipe", "trainer", "trainer_code", "format_version", "package_version"),
    *("split", "eval_games", "trained_steps", "trained_seconds", "ladder_score", *GRADES),
    *EXPLOITABILITIES,
}
"""Every other column of a row is one of the run's settings."""
TEST_KEYS: dict[str, Any] = {"run": str} | dict.fromkeys(GRADES, int | float | None)
ROW_KEYS = TEST_KEYS | {"recipe": str, "trainer": str, "capture": str}
ROW_KEYS |= dict.fromkeys(("seed", "pits", "seeds"), int)


def open_folder(path: PathLike) -> ResultFolder:
    """The sweep folder at `path`, which may be new."""
    return ResultFolder(path, HEADER_FILE, SWEEP_VERSION, {"eval_games": int})


def settings_in(row: Row) -> Row:
    """All the settings of the run in `row`, with what it had for those added since."""
    former = CONFIGS[row["trainer"]].former_defaults if row["trainer"] in CONFIGS else {}
    return former | {name: value for name, value in row.items() if name not in RESULT_COLUMNS}


def rules_in(row: Row) -> Rules:
    """The game that the run in `row` learnt."""
    return Rules(row["pits"], row["seeds"], row["capture"])


def differing(rows: Iterable[Row]) -> list[str]:
    """The settings, other than the seed, that are not the same in all `rows`."""
    settings = list(map(settings_in, rows))
    names = dict.fromkeys(name for each in settings for name in each if name != "seed")
    return [n for n in names if len({json.dumps(each.get(n)) for each in settings}) > 1]


def labelled(rows: Iterable[Row], plans: dict[str, Row]) -> list[Row]:
    """`rows` in order, each with a `recipe` that names whatever sets it apart from the others."""
    rows, result = list(rows), []
    trainers = sorted({row["trainer"] for row in rows})
    budgets = [name for name in differing(rows) if name in BUDGET]
    for trainer in trainers:
        own = [row | settings_in(row) for row in rows if row["trainer"] == trainer]
        grid = plans.get(trainer, {}).get("grid", {})
        names = list(dict.fromkeys([*grid, *differing(own), *budgets]))
        for row in sorted(own, key=lambda row: [_place(row.get(n)) for n in (*names, "seed")]):
            values = {name: row[name] for name in names if row.get(name) is not None}
            # As it was given, so that entropy=0 does not turn into entropy=0.0.
            typed = {n: next((g for g in grid.get(n, ()) if g == v), v) for n, v in values.items()}
            words = [f"{name}={value}" for name, value in typed.items()]
            if len(trainers) > 1:
                words.insert(0, trainer)
            result.append(row | {"recipe": " ".join(words) or trainer})
    return result


def _place(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))
