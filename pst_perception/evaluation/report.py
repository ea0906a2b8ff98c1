"""Figures as a page: one HTML file that needs no script and no network."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from pst_perception.clouds.wire import SECOND
from pst_perception.evaluation.action import Outcome
from pst_perception.evaluation.tables import Figures, Table
from pst_perception.files import replacing
from pst_perception.io.colours import GREY, colour

ROW_SECONDS = 60


def write_page(
    path: Path,
    title: str,
    tables: Sequence[Table],
    figures: Figures,
    outcome: Outcome | None = None,
    pictures: Sequence[bytes] = (),
) -> None:
    """With the confusion matrix of `figures` if they have one, the timeline of an `outcome`, and PNG pictures."""
    colours = {name: _css(colour(index)) for index, name in enumerate(figures.get("classes", ()))}
    colours |= {"idle": _css((0.9, 0.9, 0.9)), "unknown": _css(GREY)}
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html").render(
        title=title,
        tables=tables,
        figures=figures,
        colours=colours,
        timeline=outcome and _timeline(figures["spans"], outcome),
        row_seconds=ROW_SECONDS,
        pictures=[b64encode(picture).decode() for picture in pictures],
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _css(rgb: tuple[float, float, float]) -> str:
    return "#" + "".join(f"{round(part * 255):02x}" for part in rgb)


def _timeline(spans: list[Figures], outcome: Outcome) -> dict[int, list[Figures]]:
    """Bars for truth, each run of one label, and events, cut into rows. Windows stand at their middles."""
    bars = [("truth", span["start"], span["end"], span["label"]) for span in spans]
    bars += [("events", event.start / SECOND, event.end / SECOND, event.label) for event in outcome.events]
    runs: dict[int, int] = {}
    for one in outcome.predictions:
        middle = (one.window_start + one.stamp) / 2 / SECOND
        run = runs.get(one.person.track)
        if run is not None and bars[run][3] == one.label:
            bars[run] = ("windows", bars[run][1], middle + 0.07, one.label)
        else:
            runs[one.person.track] = len(bars)
            bars.append(("windows", middle, middle + 0.07, one.label))
    origin = min(outcome.stamps, default=0)
    rows: dict[int, list[Figures]] = {}
    for lane, start, end, label in bars:
        start, end = max(start - origin, 0), max(end, start + 0.07) - origin
        for row in range(int(start // ROW_SECONDS), int(end // ROW_SECONDS) + 1):
            left, right = max(start - row * ROW_SECONDS, 0), min(end - row * ROW_SECONDS, ROW_SECONDS)
            bar = {"lane": lane, "left": left, "width": right - left, "label": label, "start": start}
            rows.setdefault(row, []).append(bar)
    return dict(sorted(rows.items()))
