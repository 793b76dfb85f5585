"""A tournament's page, CSV and JSON."""

from pathlib import Path

from matplotlib.figure import Figure

from kalah_agents.jobs.folder import write_csv, write_json
from kalah_agents.reporting.page import (
    GRADE_MEANINGS,
    Facts,
    Section,
    describe_rules,
    write_page,
)
from kalah_agents.reporting.plots import Intervals, chart
from kalah_agents.reporting.tables import counted
from kalah_agents.tournament.standings import Standings

_MEANINGS = {
    "Elo": (
        "A rating fitted to all the games (the Bradley–Terry model), with one agent as the anchor "
        "at 0. An agent 200 above another is expected to score about 0.76 against it."
    ),
    "Score": f"{GRADE_MEANINGS['Score']} In the ranking it is the mean over all opponents.",
    "Blunder rate": GRADE_MEANINGS["Blunder rate"],
    "[low, high]": (
        "A 95% interval: where the figure may lie on other openings or positions like these. A "
        "repeated opening counts once. “inf” means that the games set no bound on that side, as "
        "when an agent won them all."
    ),
    "Distinct games": "Those that differ in their opening or their moves.",
    "ms a move": "Thinking time on the machine that played, without loading or compiling.",
}


def plot_standings(standings: Standings) -> Figure:
    """The rating and any blunder rate of each ranked agent in `standings`, with 95% intervals."""
    return chart(*_charts(standings))


def _charts(standings: Standings) -> list[Intervals]:
    ranked = standings.ranked()
    ratings = Intervals("Elo", {label: entry.rating for label, entry in ranked.items()}, "+.0f")
    rates = Intervals("Blunder rate", {label: e.blunder_rate for label, e in ranked.items()}, ".0%")
    return [ratings, rates] if any(rates.estimates.values()) else [ratings]


def write_tournament_report(standings: Standings, folder: Path) -> None:
    """Write `standings` into `folder` as `standings.csv`, `standings.json` and `report.html`."""
    write_csv(folder / "standings.csv", standings.rows())
    write_json(folder / "standings.json", standings.to_dict())
    tables = standings.tables()
    sections: list[Section] = [
        *tables[:1],
        *standings.remarks(),
        *_charts(standings),
        *tables[1:],
        Facts("What was played", _what_was_played(standings)),
        Facts("What the figures mean", _MEANINGS),
    ]
    write_page(folder / "report.html", "Kalah tournament", standings.verdict(), sections)


def _what_was_played(standings: Standings) -> dict[str, str]:
    openings, limit = standings.settings["openings"], standings.settings["move_seconds"]
    kinds = {"drawn": "Positions that perfect play draws", "0": "The starting position"}
    kind = kinds.get(openings, f"{openings} random sowings from the start")
    facts = {
        "Game": describe_rules(standings.rules),
        "Pairings": (
            f"Every two agents play {standings.games:,} games: "
            f"{counted(standings.games // 2, 'opening')}, once from each seat. The openings are "
            f"the same for all, and the seed is {standings.seed}."
        ),
        "Openings": (
            f"{'Positions that the organiser chose' if isinstance(openings, int) else kind}; "
            f"{standings.distinct_openings:,} distinct."
        ),
        "Grading": _grading(standings),
        "Clock": f"{limit:g} s a move, for all but built-in agents." if limit else "None.",
    }
    if standings.unranked:
        facts["Faults"] = "An agent that failed is unranked, and its games count for nobody."
    return facts


def _grading(standings: Standings) -> str:
    if (grading := standings.settings["grading"]) is None:
        return f"No blunder rates: {standings.rules} has no suite of solved positions."
    if not grading["positions"]:
        return "No blunder rates: grading was turned off."
    suite = f"the organiser's suite {grading['suite']}" if grading["file"] else "the shipped suite"
    return (
        f"Each agent moved in the same {grading['positions']:,} solved test positions of {suite}, "
        f"of which {grading['critical']:,} are critical."
    )
