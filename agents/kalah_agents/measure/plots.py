"""Plots of a report card and of a game's analysis."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kalah_agents.measure.analysis import Analysis
from kalah_agents.measure.grades import Calibration
from kalah_agents.measure.report_card import ReportCard
from kalah_agents.reporting.plots import Intervals, draw_intervals, label, new_figure


def plot_report_card(card: ReportCard) -> Figure:
    """A `card`'s ladder, its blunder rate and regret by kind of position, and its calibration.

    There is a panel for each of those that the card has.
    """
    count = bool(card.ladder) + 2 * bool(card.overall) + bool(card.calibration)
    if not count:
        raise ValueError("this report card has no games and no graded positions to plot")
    figure, row = new_figure(count, max(3.8 * count, 6), 3.8)
    figure.suptitle(f"{label(card.agent, 30 * count)}, with 95% intervals")
    panels = iter(row)
    if card.ladder:
        ladder = next(panels)
        draw_intervals(ladder, Intervals("Score", {n: m.estimate for n, m in card.ladder.items()}))
        ladder.axvline(0.5, color="grey", linestyle=":")
        ladder.set_xlim(-0.03, 1.03)
    if card.overall:
        blunders, regret = next(panels), next(panels)
        groups = {"all": card.overall, **card.by_stage, **card.by_kind, **card.by_closeness}
        rates = {name: grade.blunder_rate for name, grade in groups.items()}
        draw_intervals(blunders, Intervals("Blunder rate", rates, ".0%"))
        regrets = {name: grade.regret for name, grade in groups.items()}
        draw_intervals(regret, Intervals("Regret, seeds a move", regrets))
        blunders.set_xlim(left=0)
        regret.set_xlim(left=0)
    if card.calibration:
        _draw_calibration(next(panels), card.calibration)
    return figure


def _draw_calibration(panel: Any, calibration: Calibration) -> None:
    """A dot for each position, and the means of each tenth of them by the model's value."""
    predicted, exact = calibration.predicted, calibration.exact
    tenths = np.array_split(predicted.argsort(), min(10, predicted.size))
    means = [[values[tenth].mean() for tenth in tenths] for values in (predicted, exact)]
    panel.plot(predicted, exact, ".", color="grey", alpha=0.15, markersize=3)
    panel.axline((0, 0), slope=1, color="black", linestyle=":", linewidth=1, label="perfect")
    panel.plot(*means, "o-", color="C0", label="mean of each tenth")
    panel.set(title="Calibration", xlabel=f"predicted {calibration.kind}")
    panel.set_ylabel(f"exact {calibration.kind}")
    panel.legend(frameon=False, loc="upper left")


def plot_game(analysis: Analysis) -> Figure:
    """South's exact final margin after each move of an `analysis`. Every step is a mistake."""
    figure, (panel,) = new_figure(1, 9, 3.4)
    values = analysis.south_values
    panel.axhline(0, color="grey", linewidth=1)
    panel.step(range(len(values)), values, where="post", linewidth=2)
    for move in analysis.moves:
        if move.cost:
            colour = "C3" if move.changes_result else "C1"
            point = move.number, values[move.number]
            lift = 7 if move.board.player else -14
            panel.plot(*point, "o", color=colour)
            panel.annotate(
                move.board.letter(move.played),
                point,
                (0, lift),
                textcoords="offset points",
                ha="center",
            )
    panel.set(title="Exact value (red: the result changed)", xlabel="move", ylabel="South's margin")
    panel.margins(y=0.15)
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return figure
