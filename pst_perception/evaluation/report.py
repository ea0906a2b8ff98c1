"""The figures of `pst eval` as tables and as a page."""

from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader

from pst_perception.clouds.wire import SECOND
from pst_perception.data.messages import GREY, colour
from pst_perception.evaluation.action import Outcome

ROW_SECONDS = 60


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _show(value: float | None, form: str = ".1%") -> str:
    return "–" if value is None else format(value, form)


def tables(figures: dict[str, Any]) -> list[Table]:
    events, frames = figures["events"], figures["frames"]
    classes = [
        [
            name,
            f"{one['right']} of {one['videos']}",
            *(_show(one[key]) for key in ("recall", "precision", "window_accuracy")),
        ]
        for name, one in figures["classes"].items()
        if one["videos"] or one["precision"] is not None
    ]
    latency = [[stage, f"{one['median']:.2f}", f"{one['p99']:.2f}"] for stage, one in figures["latency_ms"].items()]
    summary = [
        [
            "Video accuracy",
            f"{_show(figures['video_accuracy'])} ({figures['videos_right']} of {figures['videos']})",
        ],
        ["Window accuracy", f"{_show(figures['window_accuracy'])} of {figures['windows']}"],
        ["Event precision / recall", f"{_show(events['precision'])} / {_show(events['recall'])}"],
        ["Event F1", _show(events["f1"], ".3f")],
        ["Median event delay after the span's end", f"{_show(events['median_delay_s'], '+.2f')} s"],
        [
            "False events a minute",
            f"{_show(events['false_per_minute'], '.2f')} ({events['false']} in {events['minutes']:.1f} min)",
        ],
        ["Frames", ", ".join(f"{frames[fate]} {fate}" for fate in ("used", "skipped", "dropped", "refused"))],
    ]
    return [
        Table("Classes", ["Class", "Videos right", "Recall", "Precision", "Windows right"], classes),
        Table(
            f"Latency on the {figures['device'].replace('cuda', 'gpu').upper()}, ms",
            ["Stage", "Median", "p99"],
            latency,
        ),
        Table("Summary", ["Figure", "Value"], summary),
    ]


def page(figures: dict[str, Any], outcome: Outcome, data: str) -> str:
    """One HTML file that needs no script and no network."""
    colours = {name: _css(colour(index)) for index, name in enumerate(figures["classes"])}
    colours |= {"idle": _css((0.9, 0.9, 0.9)), "unknown": _css(GREY)}
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    return templates.get_template("report.html").render(
        figures=figures,
        data=data,
        tables=tables(figures)[::-1],
        colours=colours,
        timeline=_timeline(figures["spans"], outcome),
        row_seconds=ROW_SECONDS,
    )


def _css(rgb: tuple[float, float, float]) -> str:
    return "#" + "".join(f"{round(part * 255):02x}" for part in rgb)


def _timeline(spans: list[dict[str, Any]], outcome: Outcome) -> dict[int, list[dict[str, Any]]]:
    """Bars for truth, each run of one label, and events, cut into rows. Windows stand at their middles."""
    bars = [("truth", span["start"], span["end"], span["label"]) for span in spans]
    bars += [("events", event.start / SECOND, event.end / SECOND, event.label) for event in outcome.events]
    runs: dict[int, int] = {}
    for one in outcome.predictions:
        middle, run = (one.window_start + one.stamp) / 2 / SECOND, runs.get(one.person.track)
        if run is not None and bars[run][3] == one.label:
            bars[run] = ("windows", bars[run][1], middle + 0.07, one.label)
        else:
            runs[one.person.track] = len(bars)
            bars.append(("windows", middle, middle + 0.07, one.label))
    origin = min(outcome.stamps, default=0)
    rows: dict[int, list[dict[str, Any]]] = {}
    for lane, start, end, label in bars:
        start, end = max(start - origin, 0), max(end, start + 0.07) - origin
        for row in range(int(start // ROW_SECONDS), int(end // ROW_SECONDS) + 1):
            left, right = max(start - row * ROW_SECONDS, 0), min(end - row * ROW_SECONDS, ROW_SECONDS)
            bar = {"lane": lane, "left": left, "width": right - left, "label": label, "start": start}
            rows.setdefault(row, []).append(bar)
    return dict(sorted(rows.items()))
