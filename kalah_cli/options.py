"""Options and output that several commands share."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import kalah_agents
from kalah_env import Board, Rules

Json = Annotated[bool, Parameter(name="--json", help="Print JSON in place of tables.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
AllowPickle = Annotated[
    bool, Parameter(help="Let files run code: SB3 zips, and runs of a user's own trainer.")
]
Openings = Annotated[
    str,
    Parameter(help="Random sowings before each game, 'drawn' for drawn openings, or a suite file."),
]
SuiteFile = Annotated[Path | None, Parameter(help="Solved positions made by 'kalah suite'.")]
WorkerCount = Annotated[int | None, Parameter(help="Local processes; by default one a core.")]
Ray = Annotated[str | None, Parameter(help="Address of a Ray cluster to work on, or 'auto'.")]


@Parameter(name="*")
@dataclass(frozen=True)
class RulesFlags:
    pits: int | None = None
    """Pits a side (default 6, or what the agent or position implies)."""
    seeds: int | None = None
    """Seeds a pit (default 4)."""
    capture: str | None = None
    """Capture rule: empty (default) or standard."""

    def over(self, base: Rules | None = None) -> Rules:
        given = {name: value for name, value in vars(self).items() if value is not None}
        return replace(base or Rules(), **given)

    def given(self) -> Rules | None:
        return None if self == NO_RULES else self.over()

    def board(self, text: str | None, base: Rules | None = None) -> Board:
        if text is None:
            return Board(self.over(base))
        return Board.parse(text, self.over(base or Board.parse(text).rules))


NO_RULES = RulesFlags()


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def refuse_existing(path: Path | None) -> None:
    if path is not None and path.exists():
        raise FileExistsError(f"{path} already exists; remove it or choose another name")


def read_openings(text: str) -> Any:
    return kalah_agents.Suite.load(text).drawn_openings if text.endswith(".json") else text
