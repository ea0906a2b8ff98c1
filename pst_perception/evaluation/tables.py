"""Figures as tables, for the terminal and for pages."""

from typing import Any, NamedTuple

from pst_perception.stream.tasks import AnyStream

Figures = dict[str, Any]  # Whatever JSON can hold


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def show(value: float | None, form: str = ".1%") -> str:
    return "–" if value is None else format(value, form)


def run_figures(stream: AnyStream) -> Figures:
    model = stream.model
    health = stream.health
    facts = {"model": model.name, "task": model.info.task, "device": model.device.type}
    return facts | {"latency_ms": health.latencies(), "frames": health.counts}


def framing_tables(figures: Figures, summary: dict[str, str]) -> list[Table]:
    """The latency and the summary of `pst eval`, for any task."""
    latency = [[stage, f"{one['median']:.2f}", f"{one['p99']:.2f}"] for stage, one in figures["latency_ms"].items()]
    frames = ", ".join(f"{figures['frames'][fate]} {fate}" for fate in ("used", "skipped", "dropped", "refused"))
    where = "GPU" if figures["device"] == "cuda" else "CPU"
    return [
        Table(f"Latency on the {where}, ms", ["Stage", "Median", "p99"], latency),
        Table("Summary", ["Figure", "Value"], [*map(list, summary.items()), ["Frames", frames]]),
    ]


def training_tables(record: Figures) -> list[Table]:
    validation = [
        [name.replace("_", " "), f"{value:.3f}"] for name, value in record["validation"].items() if name != "confusion"
    ]
    epochs = [
        [str(one["epoch"]), f"{one['loss']:.3f}", ", ".join(f"{value:.3f}" for value in list(one.values())[2:])]
        for one in record["epochs"]
    ]
    return [
        Table("Validation", ["Figure", "Value"], validation),
        Table("Epochs", ["Epoch", "Loss", "Validation"], epochs),
    ]


def sweep_table(runs: list[Figures]) -> Table:
    rows = [
        [
            f"{run['group']}: {run['run']}",
            run["split"],
            show(run["video_accuracy"]),
            f"{run['parameters']:,}",
            f"{run['clip_ms']:.2f}",
        ]
        for run in runs
    ]
    return Table("After the last epoch", ["Run", "Split", "Video accuracy", "Parameters", "One clip, ms"], rows)
