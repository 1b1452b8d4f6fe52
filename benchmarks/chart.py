"""Every timed row that has a peer, as multiples of Rotonda's time."""

from pathlib import Path

import matplotlib
from harness import FLOORS, PEERS, TITLES
from matplotlib.figure import Figure
from report import TIME_UNITS, Results, lines

# The background is transparent, so every colour is a middle tone that shows on white and on black.
INK, ROTONDA = "#7d8590", "#1a9e77"
MARKS = {
    "langgraph": ("o", "#3987e5"),
    "burr": ("s", "#e0701a"),
    "pydantic_graph": ("D", "#d6519b"),
    "dbos": ("^", "#b39500"),
    "python": ("o", INK),
    "commit": ("s", INK),
    "langchain": ("D", INK),
}
STYLE = {
    "font.size": 10,
    "svg.hashsalt": "rotonda",  # the same figures give the same file
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


@matplotlib.rc_context(STYLE)
def draw(results: Results, file: Path) -> None:
    shown = [line for line in lines(results) if line.row.unit in TIME_UNITS and line.figures.keys() & PEERS]
    if not shown:
        raise SystemExit("Nothing to draw: no timed row was measured beside a peer.")
    figure = Figure(figsize=(10, 1.4 + 0.33 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color=ROTONDA, linewidth=2, label="Rotonda")
    for contender, (marker, colour) in MARKS.items():
        # Peers sit a little apart, so that a tie hides neither.
        shift = (list(PEERS).index(contender) - 1.5) * 0.11 if contender in PEERS else 0
        ratios = {y + shift: ratio for y, line in enumerate(shown) if (ratio := line.ratio(contender))}
        if not ratios:
            continue
        middles, lows, highs = zip(*((r.middle, r.low, r.high) for r in ratios.values()), strict=True)
        axes.hlines(list(ratios), lows, highs, color=colour, linewidth=1.2)
        fill = "none" if contender in FLOORS else colour
        axes.plot(middles, list(ratios), marker, color=colour, markerfacecolor=fill, label=TITLES[contender])

    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}x")
    axes.set_xlabel("time as a multiple of Rotonda's (log scale; further right is slower)")
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.set_yticks(range(len(shown)), [line.label.replace("`", "") for line in shown])
    times = axes.secondary_yaxis("right")
    times.set_yticks(range(len(shown)), [line.figure("rotonda") for line in shown], color=ROTONDA)
    times.set_ylabel("Rotonda's time", color=ROTONDA)
    axes.grid(color=INK, alpha=0.25, linewidth=0.6)
    for each in (axes, times):
        each.spines[:].set_visible(False)
        each.tick_params(which="both", length=0)
    figure.legend(loc="outside upper center", ncols=8, frameon=False, columnspacing=1, handletextpad=0.3)
    figure.savefig(file, transparent=True, metadata={"Date": None})
