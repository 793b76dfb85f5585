"""Plot runs' blunder rates against CPU time: python scripts/blunders.py PICTURE RUN..."""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter, StrMethodFormatter

from kalah_agents import read_metrics

picture, *runs = sys.argv[1:]
figure = Figure((6.4, 3.6), layout="constrained")
axes = figure.add_subplot(xscale="log", xlabel="CPU-seconds", ylabel="Blunder rate on validation")
for run in runs:
    rows = read_metrics(run)[1:]  # The first is from before training.
    seconds, rates = ([row[key] for row in rows] for key in ("cpu_seconds", "blunder_rate"))
    axes.plot(seconds, rates, marker=".", label=Path(run).name)
axes.set_ylim(0)
axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
axes.grid(alpha=0.3)
axes.legend()
figure.savefig(picture, dpi=110)
