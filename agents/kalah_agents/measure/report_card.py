"""The report card: the minimax ladder, and the distance from perfect play."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.matches import (
    LADDER,
    MATCH_COLUMNS,
    MatchResult,
    Openings,
    pair_count,
    play_match,
    rules_of,
)
from kalah_agents.measure.grades import (
    MEASURES,
    Answers,
    Calibration,
    Grade,
    Mistake,
    calibration_of,
    cells,
    examine,
)
from kalah_agents.models.model import VALUE_KINDS, ValueKind
from kalah_agents.reporting.tables import Table, Tabular, at_step
from kalah_agents.suites.sampling import MAX_POSITIONS
from kalah_agents.suites.suite import Split, Suite, split_name, suite_and_rules, suite_for
from kalah_agents.worst_case.certificate import HoldRate, hold_rate
from kalah_agents.worst_case.exploitability import Exploitability
from kalah_agents.worst_case.exploitability import exploitability as exploitability_of
from kalah_agents.worst_case.graph import is_small
from kalah_env import Rules
from kalah_env.checks import one_of, optional_number, whole_number
from kalah_env.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class ReportCard(Tabular):
    """What `evaluate` found. It prints as tables."""

    agent: str
    """The agent's name."""
    rules: Rules
    """The game that it was graded on."""
    ladder: Mapping[str, MatchResult]
    """A match for each opponent, by name. A name that recurs is numbered."""
    overall: Grade | None = None
    """The grade on all positions; None if there was no suite for the rules."""
    by_stage: Mapping[str, Grade] = field(default_factory=dict)
    """Grades in the opening, the middle game and the endgame."""
    by_kind: Mapping[str, Grade] = field(default_factory=dict)
    """Grades by the kind of the best move: extra turn, capture or quiet."""
    mistakes: tuple[Mistake, ...] = ()
    """The worst moves, worst first."""
    split: str = "test"
    """The part of the suite that was graded."""
    hold: HoldRate | None = None
    """How often it keeps a result against every reply, if that was asked for."""
    by_closeness: Mapping[str, Grade] = field(default_factory=dict)
    """Grades by the mover's margin under perfect play: lost, drawn, won by 1–2 and so on."""
    calibration: Calibration | None = None
    """Its model's values against the exact ones, if it has values."""
    exploitability: Exploitability | None = None
    """What a best response gains against it, on a small board or if that was asked for."""
    remarks: tuple[str, ...] = ()
    """Why a measure is missing."""
    steps: int | None = None
    """For a run, the step of the checkpoint that was graded."""
    _answers: Answers | None = None

    def rows(self) -> list[dict[str, Any]]:
        """A row for each graded position, as `pandas.DataFrame` takes them.

        The columns are `position`, `stage`, `kind`, `played`, `played_margin`, `best`,
        `best_margin`, `regret`, `critical` and `blunder`. A model with values adds `value` and
        `exact_value`.
        """
        columns = self._answers.columns() if self._answers else {}
        if self.calibration:
            columns |= {"value": self.calibration.predicted, "exact_value": self.calibration.exact}
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def sections(self) -> list[Table | str]:
        """The tables and remarks that it prints as."""
        parts: list[Table | str] = [
            f"Report card of {at_step(self.agent, self.steps)}, {self.rules}"
        ]
        if self.overall is None:
            parts.append("Not graded against perfect play: `kalah suite` makes a suite for this.")
        else:
            kinds = {f"best move: {kind}": grade for kind, grade in self.by_kind.items()}
            groups = {"all": self.overall, **self.by_stage, **kinds, **self.by_closeness}
            header = "positions", "count", *(heading for heading, _ in MEASURES.values())
            rows = [[name, each.positions, *cells(each._asdict())] for name, each in groups.items()]
            parts.append(
                Table(f"Against perfect play, on the {self.split} set [95% interval]", header, rows)
            )
        if self.calibration:
            parts.append(str(self.calibration))
        if self.exploitability:
            parts += self.exploitability.sections()
        parts += self.remarks
        if self.mistakes:
            worst = list(map(_mistake_row, self.mistakes))
            parts.append(Table("Worst mistakes", ("position", "played", "best"), worst))
        if self.hold:
            parts += self.hold.sections()
        if self.ladder:
            matches = [match.row() for match in self.ladder.values()]
            parts.append(Table("The ladder", MATCH_COLUMNS, matches))
        return parts


def evaluate(
    agent: AgentLike,
    games: int = 1000,
    seed: int = 0,
    *,
    rules: Rules | None = None,
    ladder: Iterable[AgentLike] = LADDER,
    openings: Openings = 4,
    suite: Suite | PathLike | None = None,
    positions: int | None = None,
    mistakes: int = 5,
    split: Split = "test",
    hold: bool = False,
    exploitability: bool | None = None,
    value: ValueKind | None = None,
    progress: bool = True,
) -> ReportCard:
    """Grade an agent's moves against perfect play, and play it against a ladder of opponents.

    Args:
        agent: Anything that `make_agent` takes.
        games: Games against each rung, an even number; 0 skips the ladder.
        seed: The same seed gives the same card.
        rules: By default the suite's, or else the agent's own, or else Kalah(6,4).
        ladder: The opponents.
        openings: Random sowings before each game, "drawn", or boards of your own.
        suite: Solved positions, or their file. By default the shipped suite for the rules, if any.
        positions: Grade only this many, which helps with slow agents.
        mistakes: How many of the worst moves to list.
        split: "test" for figures that you report, "validation" for choosing between agents.
        hold: Add the `hold_rate`, which takes minutes and needs a deterministic agent.
        exploitability: Whether to add it. By default it is added where it is exact and quick: on a
            small board, unless `positions` is given. True gives a lower bound on a large board.
        value: What the values of a bare torch or ONNX model are: "outcome" or "margin". Without
            it they are not graded.
        progress: Show progress on long work.

    >>> card = evaluate("greedy", games=0, split="validation", positions=500)
    >>> card.overall.positions, 0.3 < card.overall.blunder_rate.value < 0.5
    (500, True)
    """
    suite, rules = suite_and_rules(suite, rules)
    player = make_agent(agent, seed, rules)
    rules = rules_of(rules, player)
    specs = [ladder] if isinstance(ladder, str) else ladder
    rungs = [make_agent(spec, rules=rules) for spec in specs] if games and pair_count(games) else []
    solved, split = suite_for(rules, suite), split_name(split)
    whole_number("mistakes", mistakes, 0, MAX_POSITIONS)
    count = optional_number("positions", positions, 1, MAX_POSITIONS)
    value_kind = None if value is None else one_of("value", value, VALUE_KINDS)
    held = None
    if hold:  # First, as it refuses some agents.
        held = hold_rate(player, rules=rules, suite=solved, split=split, progress=progress)
    answers = examine(player, solved.split(split)[:count], progress) if solved else None
    starts = openings if isinstance(openings, int | str) else list(openings)
    matches: dict[str, MatchResult] = {}
    for rung in rungs:
        names = (f"{rung.name} ({n})" if n > 1 else rung.name for n in itertools.count(1))
        name = next(name for name in names if name not in matches)
        match = play_match(
            player, rung, games, seed, rules=rules, openings=starts, progress=progress
        )
        matches[name] = replace(match, opponent=name)
    card = ReportCard(
        agent=player.name, steps=player._steps, rules=rules, ladder=matches, split=split, hold=held
    )
    if answers is not None:
        card = replace(
            card,
            overall=answers.grade(),
            by_stage=answers.by_stage(),
            by_kind=answers.by_kind(),
            by_closeness=answers.by_closeness(),
            mistakes=answers.worst_mistakes(mistakes),
            calibration=calibration_of(player, answers.solved, value_kind),
            _answers=answers,
        )
    if exploitability or (exploitability is None and positions is None and is_small(rules)):
        exact = None if exploitability else True
        try:
            found = exploitability_of(player, rules, exact=exact, seed=seed, progress=progress)
            card = replace(card, exploitability=found)
        except ValueError as error:  # The rest of the card holds for any agent.
            card = replace(card, remarks=(f"No exploitability: {error}.",))
    return card


def _mistake_row(mistake: Mistake) -> tuple[object, ...]:
    board, played, got, best, most = mistake
    return board, f"{board.letter(played)} {got:+}", f"{board.letter(best)} {most:+}"
