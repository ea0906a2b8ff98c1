"""Charts of sweeps and benchmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

BLUE = "#2b7bba"
GREY = "#aaa"


def sweep_chart(runs: Sequence[dict[str, Any]]) -> Figure:
    names = [f"{run['group']}: {run['run']}" for run in runs]
    figure = Figure((16, 0.3 * len(runs) + 2.2), layout="constrained")
    *bars, classes = figure.subplots(1, 4, sharey=True, width_ratios=(1, 1, 1, 2.6))
    columns = {
        "Video accuracy, %": [100 * run["video_accuracy"] for run in runs],
        "Parameters, thousands": [run["parameters"] / 1000 for run in runs],
        f"One clip ({runs[0]['device']}), ms": [run["clip_ms"] for run in runs],
    }
    for axes, (title, values) in zip(bars, columns.items(), strict=True):
        axes.bar_label(
            axes.barh(range(len(runs)), values, color=BLUE), fmt="%.4g" if max(values) > 100 else "%.3g", padding=2
        )
        axes.set(title=title, xlim=(0, 1.25 * max(values) + 1e-9))
    bars[0].set_yticks(range(len(runs)), names)
    image = classes.imshow([list(run["classes"].values()) for run in runs], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(labels := list(runs[0]["classes"])) <= 40:
        classes.set_xticks(range(len(labels)), labels, rotation=90)
    classes.set_title("Each class's accuracy")
    figure.colorbar(image, ax=classes, shrink=0.6)
    return figure


def bench_chart(rows: Sequence[dict[str, Any]], title: str) -> Figure:
    rows = [row for row in rows if row.get("median_ms")]
    figure = Figure((11, 0.36 * len(rows) + 1.4), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(rows))
    ours = axes.barh(places - 0.2, [row["median_ms"] for row in rows], 0.4, color=BLUE)
    theirs = axes.barh(places + 0.2, [row.get("peer_median_ms", np.nan) for row in rows], 0.4, color=GREY)
    axes.bar_label(ours, fmt="%.4g", padding=2, fontsize=8)
    texts = [f"{row['peer_median_ms']:.4g}, {row['peer']}" if "peer" in row else "" for row in rows]
    axes.bar_label(theirs, texts, padding=2, fontsize=8)
    axes.set_yticks(places, [row["name"] for row in rows])
    axes.set(xscale="log", xlabel="Median, ms", title=title, ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlim(right=axes.get_xlim()[1] * 20)
    axes.xaxis.set_major_formatter("{x:g}")  # The default is math text, which is off so that names stay text.
    return figure
