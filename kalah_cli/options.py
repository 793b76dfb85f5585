"""Options and output that several commands share."""

import tempfile
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Protocol

from cyclopts import Parameter

import kalah_agents
from kalah_env import Board, Rules

Json = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
Seed = Annotated[int, Parameter(help="The random seed. The same one gives the same result.")]
AllowPickle = Annotated[
    bool,
    Parameter(
        help="Open files that can run code: Stable-Baselines3 zips, and runs of your own trainer. "
        "Use it only for files that you trust."
    ),
]
Unchanged = Annotated[
    bool, Parameter(help="Continue after an edit to your code that changes no result.")
]
Openings = Annotated[
    str,
    Parameter(
        help="Where games start. Give a number of random moves; or 'drawn', for openings that "
        "perfect play draws; or a suite file, for its drawn openings."
    ),
]
SuiteFile = Annotated[Path | None, Parameter(help="Grade on this file, made by 'kalah suite'.")]
WorkerCount = Annotated[
    int | None, Parameter(help="How many processes to use. The default is one for each core.")
]
Ray = Annotated[
    str | None, Parameter(help="Work on the Ray cluster at this address, or at 'auto'.")
]


@Parameter(name="*")
@dataclass(frozen=True)
class RulesFlags:
    pits: int | None = None
    """Pits on each side. The default is 6, unless the agent or position is for another size."""
    seeds: int | None = None
    """Seeds in each pit at the start. The default is 4. For the random seed, see --seed."""
    capture: str | None = None
    """With empty (the default), a last seed is captured even if the facing pit is empty. With
    standard, it stays."""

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


class Result(Protocol):
    """What a command with `--json` returns. The app prints it, and keeps other prints apart."""

    def to_dict(self) -> dict[str, Any]: ...


def check_output(path: Path | None) -> None:
    """Refuse `path`, before the long work that fills it, unless it is new and could be written."""
    if path is None:
        return
    if path.exists():
        raise FileExistsError(f"{path} already exists; remove it or choose another name")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror} in {nearest}") from None


def read_choices(flag: str) -> tuple[str, list[Any]]:
    """The name and the values in `--set width=64,128`."""
    name, _, values = flag.partition("=")
    if not values.strip():
        raise ValueError(f"cannot read --set {flag!r}; write it like width=64")
    try:
        return name, tomllib.loads(f"values = [{values}]")["values"]
    except tomllib.TOMLDecodeError:  # Bare words, such as capture=empty,standard.
        return name, [value.strip() for value in values.split(",")]


def read_openings(text: str) -> Any:
    return kalah_agents.Suite.load(text).drawn_openings if text.endswith(".json") else text
