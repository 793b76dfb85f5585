"""Two agents on the same solved positions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.matches import rules_of
from kalah_agents.measure.grades import MEASURES, Answers, Grade, cells, examine
from kalah_agents.reporting.tables import Table, Tabular, at_step, counted
from kalah_agents.statistics import Estimate, paired_difference
from kalah_agents.suites.suite import Split, Suite, split_name, suite_and_rules, suite_for
from kalah_env import Board, Rules
from kalah_env.checks import MAX_SEED, optional_number
from kalah_env.files import PathLike

_SHOWN = 3


class Difference(NamedTuple):
    """A position where two agents' moves lead to different margins under perfect play.

    Attributes:
        board: The position.
        actions: What the first agent played, and the second.
        margins: The mover's final margin after each of those.
    """

    board: Board
    actions: tuple[int, int]
    margins: tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """Two agents' grades, and the differences between them position by position.

    Attributes:
        agents: The two names.
        steps: For each that is a run, the step of the checkpoint that was graded.
        rules: Of the positions.
        split: "test" or "validation".
        grades: Each agent's own.
        differences: The first agent's `optimal_rate`, `regret` and `blunder_rate` minus the
            second's; None where there are too few positions.
        better: The positions where the first agent's move is better than the second's. Those that
            change the result come first, and then the largest differences.
        worse: Likewise, those where it is worse.
    """

    agents: tuple[str, str]
    steps: tuple[int | None, int | None]
    rules: Rules
    split: str
    grades: tuple[Grade, Grade]
    differences: dict[str, Estimate | None]
    better: tuple[Difference, ...]
    worse: tuple[Difference, ...]

    def sections(self) -> list[Table | str]:
        """The table, what it says of blunders in words, and the largest differences."""
        names = map(at_step, self.agents, self.steps)
        rows = [[n, *cells(grade._asdict())] for n, grade in zip(names, self.grades, strict=True)]
        rows.append(["paired difference", *cells(self.differences, "+")])
        title = (
            f"{self.grades[0].positions:,} {self.split} positions of {self.rules} [95% interval]"
        )
        header = ["agent", *(column for column, _ in MEASURES.values())]
        verdict = "These positions do not settle which blunders less."
        gap = self.differences["blunder_rate"]
        if gap and not gap.low <= 0 <= gap.high:
            better = self.agents[0] if gap.value < 0 else self.agents[1]
            verdict = f"{better} blunders less, by more than chance would explain."
        parts: list[Table | str] = [Table(title, header, rows)]
        for word, found in (("better", self.better), ("worse", self.worse)):
            if found:
                title = f"{self.agents[0]} is {word} in {counted(len(found), 'position')}, such as"
                examples = list(map(_difference_row, found[:_SHOWN]))
                parts.append(Table(title, ["position", *self.agents], examples))
        return [*parts, verdict]


def _difference_row(difference: Difference) -> list[object]:
    board, actions, margins = difference
    moves = zip(actions, margins, strict=True)
    return [board, *(f"{board.letter(action)} {margin:+}" for action, margin in moves)]


def compare(
    first: AgentLike,
    second: AgentLike,
    seed: int = 0,
    *,
    rules: Rules | None = None,
    split: Split = "test",
    suite: Suite | PathLike | None = None,
    positions: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Grade two agents on the same positions, and give each paired difference with its interval.

    Agents tend to fail in the same places, so a difference can be sure where their own intervals
    overlap.

    Args:
        first: Anything that `make_agent` takes.
        second: Another one.
        seed: Of their random choices.
        rules: By default those of the suite or of a trained agent, or else Kalah(6,4).
        split: "test" for a reported figure, or "validation" for choosing between the two.
        suite: Solved positions, in place of those that ship.
        positions: Use only this many.
        progress: Whether long grading shows a bar.

    >>> compare("minimax:depth=4", "greedy", positions=500).differences["regret"].high < 0
    True
    """
    split = split_name(split)
    count = optional_number("positions", positions, 1, MAX_SEED)
    suite, rules = suite_and_rules(suite, rules)
    one, other = make_agent(first, seed, rules), make_agent(second, seed, rules)
    rules = rules_of(rules, one, other)
    if (suite := suite_for(rules, suite)) is None:
        raise ValueError(f"no solved positions ship for {rules}; `kalah suite` makes some")
    solved = suite.split(split)[:count]
    ours, theirs = examine(one, solved, progress), examine(other, solved, progress)
    differences = {
        measure: paired_difference(samples, theirs.samples()[measure])
        for measure, samples in ours.samples().items()
    }
    return Comparison(
        agents=(one.name, other.name),
        steps=(one._steps, other._steps),
        rules=rules,
        split=split,
        grades=(ours.grade(), theirs.grade()),
        differences=differences,
        better=_differences(ours, theirs, 1),
        worse=_differences(ours, theirs, -1),
    )


def _differences(first: Answers, second: Answers, sign: int) -> tuple[Difference, ...]:
    """Where the first is better, or with a `sign` of -1 worse."""
    ours, theirs = first.achieved, second.achieved
    gains = sign * (ours - theirs)
    order = np.lexsort((-gains, np.sign(ours) == np.sign(theirs)))
    found = order[gains[order] > 0]
    actions = zip(first.actions[found].tolist(), second.actions[found].tolist(), strict=True)
    margins = zip(ours[found].tolist(), theirs[found].tolist(), strict=True)
    return tuple(map(Difference, first.solved.positions[found], actions, margins))
