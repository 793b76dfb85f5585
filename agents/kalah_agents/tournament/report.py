"""A tournament's page, CSV and JSON."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kalah_agents.jobs.journal import write_csv, write_json
from kalah_agents.reporting.page import write_page
from kalah_agents.reporting.plots import draw_estimates, new_figure
from kalah_agents.tournament.standings import Standings

_METHOD = (
    "Ratings are Bradley-Terry estimates on the Elo scale. Their intervals come from resampling "
    "the openings, which all pairings share and play from both seats. A blunder is a move that "
    "turns a win into a draw or loss, or a draw into a loss, under perfect play."
)


def plot_standings(standings: Standings) -> Figure:
    """Each agent's rating and blunder rate, with 95% intervals."""
    entries = standings.entries
    figure, (ratings, blunders) = new_figure(2, 10, 1.2 + 0.3 * len(entries))
    labels = [f"{rank}. {entry.name[:40]}" for rank, entry in enumerate(entries, 1)]
    draw_estimates(ratings, {k: e.rating for k, e in zip(labels, entries, strict=True)}, "Elo")
    rates = {k: e.blunder_rate for k, e in zip(labels, entries, strict=True)}
    draw_estimates(blunders, rates, "Blunder rate")
    blunders.tick_params(labelleft=False)
    blunders.set_xlim(left=0)
    blunders.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def write_tournament_report(standings: Standings, folder: Path) -> None:
    write_csv(folder / "standings.csv", standings.rows())
    write_json(folder / "standings.json", standings.to_dict())
    figures = {"Ratings and blunder rates": plot_standings(standings)}
    method = f"{_METHOD} Seed {standings.seed}."
    write_page(folder / "report.html", "Kalah tournament", standings.sections(), figures, method)
