"""Labels files: CSV with the columns start, end and label, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pst_perception.errors import PstError
from pst_perception.people.person import Person

Clock = Literal["either", "stamp", "elapsed"]  # Times are the clouds' stamps, or count from the first cloud.
COLUMNS: dict[Clock, tuple[str, str, str]] = {
    "stamp": ("start_stamp", "end_stamp", "label"),
    "elapsed": ("start_elapsed", "end_elapsed", "label"),
    "either": ("start", "end", "label"),
}
NEAR = 0.5  # Metres across the line of sight, between a span's place and its person
SLACK = 0.5  # Seconds by which a span may reach past the recording
SAME_READING_S = 0.1  # If the first stamp is smaller, it doesn't matter whether times count from it.


@dataclass(frozen=True)
class Span:
    """One performed action, in seconds of the clouds' stamps."""

    start: float
    end: float
    label: str
    where: np.ndarray | None = field(default=None, compare=False)  # The person's centre, if there are several
    origin: str = field(default="", compare=False)  # For messages: the file and line
    clock: Clock = field(default="either", compare=False)  # What the file says of its times, before `fit_spans`
    track: int | None = None  # The performer's, as `pst view` shows it

    def is_about(self, person: Person) -> bool:
        """Whether this may be the one who acts. `where` is in optical axes."""
        if self.track is not None or self.where is None:
            return self.track in (None, person.track)
        offset = person.center - self.where
        return bool(abs(offset[0]) < NEAR and np.linalg.norm(offset) < 3 * NEAR)


def read_labels(path: Path) -> list[Span]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PstError(f"{path} isn't UTF-8 text. Save it as 'CSV UTF-8'.") from None
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(f"{path}, line {reader.line_num}", [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise PstError(f"{path}, line {reader.line_num}: {error}") from None
        for number, (origin, cells) in enumerate(rows):
            names = [cell.casefold().replace(" ", "_") for cell in cells]
            if clock := next((clock for clock, columns in COLUMNS.items() if set(columns) <= set(names)), None):
                if twice := [name for name in COLUMNS[clock] if names.count(name) > 1]:
                    raise PstError(f"{origin}: there are two columns named {twice[0]}")
                body = [row for row in rows[number + 1 :] if any(row[1]) and row[1] != cells]
                return _checked([_span(*row, names, delimiter, clock) for row in body], path)
    raise PstError(f"{path} has no header row with the columns start, end and label")


def _span(origin: str, cells: list[str], names: list[str], delimiter: str, clock: Clock) -> Span:
    if any(cells[len(names) :]):
        raise PstError(f"{origin} has more cells than the header. Put quotes around a decimal comma.")
    by_column = dict(zip(names, cells, strict=False))
    row = {name: by_column.get(column, "") for name, column in zip(COLUMNS["either"], COLUMNS[clock], strict=True)}
    for name, text in row.items():
        if not text:
            raise PstError(f"{origin}: the {name} is missing")
    for text in (row["start"], row["end"]):
        if not re.fullmatch(
            r"\+?(\d+[.,]?\d*|[.,]\d+)([eE](-\d\d?|\+?0?[0-4]))?", text
        ):  # A larger exponent hides digits.
            raise PstError(f"{origin}: '{text}' is no time. Write plain seconds, such as 12.5.")
        if delimiter == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise PstError(f"{origin}: the comma in '{text}' may mark decimals or thousands. Use a decimal point.")
    if any(unicodedata.category(letter) == "Cc" for letter in row["label"]):
        raise PstError(f"{origin}: the label {row['label']!r} has a control character")
    start, end = (float(row[name].replace(",", ".")) for name in ("start", "end"))
    if end <= start:
        raise PstError(f"{origin}: the end, {row['end']}, isn't after the start, {row['start']}")
    track = by_column.get("track", "")
    if not re.fullmatch(r"([0-9]{1,9}([.,]0+)?)?", track):
        raise PstError(f"{origin}: '{track}' is no track. Write the number that `pst view` shows, or nothing.")
    number = int(re.split("[.,]", track)[0]) if track else None
    return Span(start, end, row["label"], origin=origin, clock=clock, track=number)


def _checked(spans: list[Span], path: Path) -> list[Span]:
    if not spans:
        raise PstError(f"{path} has no rows below its header")
    spans.sort(key=lambda span: span.start)
    latest: dict[int | None, Span] = {}  # By track. Only spans of different people may overlap.
    for span in spans:
        for earlier in latest.values() if span.track is None else filter(None, map(latest.get, (None, span.track))):
            if span.start < earlier.end:
                raise PstError(f"{span.origin} overlaps {earlier.origin}")
        latest[span.track] = span
    return spans


def respell(spans: Sequence[Span], names: Iterable[str]) -> list[Span]:
    """A label that differs from one of `names` only in letter case becomes the first such name."""
    spelling = {name.casefold(): name for name in reversed(list(names))}
    return [replace(span, label=spelling.get(span.label.casefold(), span.label)) for span in spans]


def fit_spans(spans: list[Span], first: float, last: float) -> list[Span]:
    """The spans in stamps, for clouds from `first` to `last`. Times may also count from the first cloud."""

    def outside(shift: float) -> list[Span]:
        return [span for span in spans if span.start + shift < first - SLACK or span.end + shift > last + SLACK]

    shifts = {"stamp": [0.0], "elapsed": [first], "either": [0.0, first]}[spans[0].clock]
    fitting = [shift for shift in shifts if not outside(shift)]
    if len(fitting) > 1 and abs(first) > SAME_READING_S:
        raise PstError(
            f"{spans[0].origin}: the times may be stamps, or count from the first cloud, whose stamp is {first:.3f}. "
            "Name the columns start_elapsed and end_elapsed if they count from it, as in `pst view`; "
            "or else start_stamp and end_stamp."
        )
    if fitting:
        return [
            replace(span, start=span.start + fitting[0], end=span.end + fitting[0], clock="stamp") for span in spans
        ]
    span = min(map(outside, shifts), key=len)[0]
    raise PstError(
        f"{span.origin}: {span.start} to {span.end} lies outside the recording, whose stamps run from "
        f"{first:.3f} to {last:.3f}, or 0 to {last - first:.3f} from its start"
    )
