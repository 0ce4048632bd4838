"""Draws the results that `python -m benchmarks --json` wrote: a panel for each case, with a bar for each loader."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

_OURS, _PEERS, _TEXT = "#1f6feb", "#afb8c1", "#24292f"


def panel(axes, case):
    rates = sorted((result["images_per_s"], name) for name, result in case["contenders"].items())
    values, names = zip(*rates, strict=True)
    bars = axes.barh(names, values, 0.72, color=[_OURS if name == "pixelpipe" else _PEERS for name in names])
    lead = f"  ({case['ratio']:.1f}×)" if "ratio" in case else ""
    axes.bar_label(bars, [f"{rate:,.0f}{lead * (name == 'pixelpipe')}" for rate, name in rates], padding=3)
    cores = f"{case['cores']} core{'s' * (case['cores'] > 1)}"
    axes.set_title(f"{case['title']}: {cores}, batch {case['batch_size']}", loc="left", fontsize=9, weight="bold")
    axes.set(xlim=(0, 1.5 * max(values)), xticks=[], frame_on=False)
    axes.tick_params(length=0)


def draw(reports, target):
    cases = [case for report in reports for case in report["cases"]]
    rows = [cases[start : start + 2] for start in range(0, len(cases), 2)]
    heights = [max(len(case["contenders"]) for case in row) for row in rows]
    # Text stays text, and a fixed salt and no date make the same results give the same file.
    with matplotlib.rc_context({"font.size": 9, "text.color": _TEXT, "svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure = Figure((4.8 * len(rows[0]), 0.5 + sum(0.24 * bars + 0.45 for bars in heights)), layout="constrained")
        grid = figure.add_gridspec(len(rows), len(rows[0]), height_ratios=heights, hspace=0.08)
        for place, case in enumerate(cases):
            axes = figure.add_subplot(grid[divmod(place, 2)])
            panel(axes, case)
            axes.set_ylim(len(case["contenders"]) - heights[place // 2] - 0.5, len(case["contenders"]) - 0.5)
        figure.suptitle(f"Images per second (× the fastest peer), {reports[0]['cpu']}")
        figure.savefig(target, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="JSON files, all from one machine")
    parser.add_argument("-o", "--output", type=Path, default=Path("chart.svg"))
    options = parser.parse_args()
    draw([json.loads(path.read_text()) for path in options.results], options.output)


if __name__ == "__main__":
    main()
