"""Figures as tables, for the terminal and for pages."""

from typing import Any, NamedTuple

import numpy as np

from pst_perception.evaluation.points import RATES
from pst_perception.stream.base import Stream


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def show(value: float | None, form: str = ".1%") -> str:
    return "–" if value is None else format(value, form)


def run_figures(stream: Stream[Any]) -> dict[str, Any]:
    model, health = stream.model, stream.health
    facts = {"model": model.name, "task": model.info.task, "device": model.device.type}
    return facts | {"latency_ms": health.latencies(), "frames": health.counts}


def tables(figures: dict[str, Any]) -> list[Table]:
    """Of `pst eval`, with the summary last."""
    kinds = {"action": _action, "people": _people, "segmentation": _segmentation, "flow": _flow}
    details, summary = kinds[figures["task"]](figures)
    latency = [[stage, f"{one['median']:.2f}", f"{one['p99']:.2f}"] for stage, one in figures["latency_ms"].items()]
    frames = ", ".join(f"{figures['frames'][fate]} {fate}" for fate in ("used", "skipped", "dropped", "refused"))
    where = "GPU" if figures["device"] == "cuda" else "CPU"
    return [
        details,
        Table(f"Latency on the {where}, ms", ["Stage", "Median", "p99"], latency),
        Table("Summary", ["Figure", "Value"], [*map(list, summary.items()), ["Frames", frames]]),
    ]


def _action(figures: dict[str, Any]) -> tuple[Table, dict[str, str]]:
    events, keys = figures["events"], ("recall", "precision", "window_accuracy")
    classes = [
        [name, f"{one['right']} of {one['videos']}", *(show(one[key]) for key in keys)]
        for name, one in figures["classes"].items()
        if one["videos"] or one["precision"] is not None
    ]
    false = f"{show(events['false_per_minute'], '.2f')} ({events['false']} in {events['minutes']:.1f} min)"
    return Table("Classes", ["Class", "Videos right", "Recall", "Precision", "Windows right"], classes), {
        "Video accuracy": f"{show(figures['video_accuracy'])} ({figures['videos_right']} of {figures['videos']})",
        "Window accuracy": f"{show(figures['window_accuracy'])} of {figures['windows']}",
        "Event precision / recall": f"{show(events['precision'])} / {show(events['recall'])}",
        "Event F1": show(events["f1"], ".3f"),
        "Median event delay after the span's end": f"{show(events['median_delay_s'], '+.2f')} s",
        "False events a minute": false,
    }


def _people(figures: dict[str, Any]) -> tuple[Table, dict[str, str]]:
    rows = []
    for name, room in figures["rooms"].items():
        nobody, one, two, *more = room["frames_by_people"]
        share = f"{room['found']} of {room['listed']}" if room["listed"] else "–"
        events = ", ".join(event["label"] for event in room["events"]) or "none"
        rows.append([name, share, f"{nobody}/{one}/{two}/{sum(more)}", str(room["tracks"]), events])
    found, listed = (sum(room[key] for room in figures["rooms"].values()) for key in ("found", "listed"))
    header = ["Room", "Found", "Frames with 0/1/2/more", "Tracks", "Events"]
    summary = {"Listed people found": f"{show(found / listed if listed else None)} ({found} of {listed})"}
    return Table("Rooms", header, rows), summary


def _segmentation(figures: dict[str, Any]) -> tuple[Table, dict[str, str]]:
    rows, seen = [], []
    for name, one in figures["classes"].items():
        seen += [one["iou"]] * (one["iou"] is not None)
        rows.append([name, f"{one['points']:,}", show(one["iou"]), show(float(np.mean(seen)) if seen else None)])
    summary = {"mIoU": show(figures["miou"]), "Points right": show(figures["point_accuracy"])}
    return Table("Classes", ["Class", "Points", "IoU", "Mean down to here"], rows), summary


def _flow(figures: dict[str, Any]) -> tuple[Table, dict[str, str]]:
    rows = [
        [f"{group}: {method}", f"{one['end_point_error']:.3f}", *(show(one[rate]) for rate in RATES)]
        for group, methods in figures["flow"].items()
        for method, one in methods.items()
    ]
    summary = {
        "End-point error": f"{figures['flow']['all']['model']['end_point_error']:.3f} m",
        "Poses": "used" if figures["poses"] else "not used",
    }
    return Table("Flow", ["Points: method", "Error, m", "Strict", "Relaxed", "Outliers"], rows), summary


def training_tables(record: dict[str, Any]) -> list[Table]:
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


def sweep_table(runs: list[dict[str, Any]]) -> Table:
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
