"""Remake the picture and the tables of docs/benchmark.md from the shipped baselines.

python scripts/leaderboard.py
"""

import re
from pathlib import Path

from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from kalah_agents.reporting.plots import new_figure, save_figure
from kalah_agents.reporting.tables import Table
from kalah_env.files import write_atomically
from kalah_train import TASKS, load_baselines
from kalah_train.benchmark.entry import track_name
from kalah_train.benchmark.overall import scores_of
from kalah_train.benchmark.wording import HEADLINES
from kalah_train.study.estimates import MEASURES, cell

PAGE = Path(__file__).resolve().parents[1] / "docs/benchmark.md"
ALL = list(TASKS.values())
BASELINES = {task.name: load_baselines(task) for task in ALL}
TRAINED = ("selfplay", "ppo", "dqn", "td", "alphazero")
MARKERS = {"policy": "o", "lookahead": "s"}
PANELS = {
    "kalah-4x3-v2": ("Kalah(4,3)", "Exact exploitability (a win is 1)"),
    "kalah-6x4-v2": ("Kalah(6,4)", "Exploitability in seeds, lower bound"),
}


def draw() -> None:
    figure, panels = new_figure(len(PANELS), 9, 4.2)
    for panel, (task, (title, worst_case)) in zip(panels, PANELS.items(), strict=True):
        for colour, name in enumerate(TRAINED):
            for agent_class, marker in MARKERS.items():
                entry = BASELINES[task][name]
                if x := entry.estimate(f"test_{agent_class}_blunder_rate"):
                    y = entry.estimate(f"test_{agent_class}_exploitability")
                    bars = {"xerr": x.high - x.value, "yerr": y.high - y.value, "elinewidth": 0.6}
                    panel.errorbar(x.value, y.value, fmt=marker, color=f"C{colour}", **bars)
        panel.set(title=title, xlabel="Blunder rate", ylabel=worst_case)
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    keys = {
        f"{name} ({BASELINES[task][name].track})": Line2D([], [], color=f"C{colour}", linewidth=5)
        for colour, name in enumerate(TRAINED)
    }
    for agent_class, marker in MARKERS.items():
        keys[f"{agent_class} class"] = Line2D([], [], color="grey", marker=marker, linewidth=0)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False)
    save_figure(figure, PAGE.with_suffix(".png"))


def scores() -> Table:
    rows = []
    for name, entry in BASELINES[ALL[0].name].items():
        found = scores_of([BASELINES[task.name][name] for task in ALL], ALL, "test")
        shown = {c: f"{e if name in TRAINED else e.value:z.1%}" for c, e in found.items()}
        runs = min(len(BASELINES[task.name][name].runs) for task in ALL)
        rows.append([name, track_name(entry), runs, *(shown.get(c, "") for c in ALL[0].classes)])
    return Table("Score across the tasks", ["Method", "Track", "Runs", *ALL[0].classes], rows)


def grades() -> Table:
    columns = [(task, m, MEASURES[m][1]) for task in PANELS for m in HEADLINES]
    rows = [
        [name, agent_class]
        + [cell(BASELINES[t][name].runs, f"test_{agent_class}_{m}", spec) for t, m, spec in columns]
        for agent_class in MARKERS
        for name in TRAINED
        if BASELINES[ALL[0].name][name].values(f"test_{agent_class}_regret")
    ]
    titles = [f"{PANELS[task][0]}: {MEASURES[measure][0]}" for task, measure, _ in columns]
    return Table("Two tasks", ["Method", "Class", *titles], rows)


if __name__ == "__main__":
    draw()
    page = PAGE.read_text(encoding="utf-8")
    for table in scores(), grades():
        grid = re.sub("([ -])\\1+", r"\1", table.markdown().partition("\n\n")[2])
        page = re.sub(rf"\| Method \| {table.header[1]} .*(\n\|.*)*", grid, page)
    write_atomically(PAGE, page)
