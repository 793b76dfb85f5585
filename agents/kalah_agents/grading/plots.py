"""Plots of a report card and of a game's analysis."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kalah_agents.grading.analysis import Analysis
from kalah_agents.grading.report_card import ReportCard
from kalah_agents.reporting.plots import draw_estimates, label, new_figure


def plot_report_card(card: ReportCard) -> Figure:
    """A `card`'s ladder, and its blunder rate and regret by stage and by kind of best move."""
    figure, (ladder, blunders, regret) = new_figure(3, 11, 3.4)
    figure.suptitle(f"{label(card.agent, 90)}, with 95% intervals")
    draw_estimates(ladder, {name: m.estimate for name, m in card.ladder.items()}, "Score")
    ladder.axvline(0.5, color="grey", linestyle=":")
    ladder.set_xlim(-0.03, 1.03)
    groups = {"all": card.overall, **card.by_stage, **card.by_kind} if card.overall else {}
    draw_estimates(blunders, {name: g.blunder_rate for name, g in groups.items()}, "Blunder rate")
    draw_estimates(regret, {name: g.regret for name, g in groups.items()}, "Regret, seeds a move")
    blunders.xaxis.set_major_formatter(PercentFormatter(1))
    blunders.set_xlim(left=0)
    regret.set_xlim(left=0)
    return figure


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
