"""A bag as contact sheets, and as an animation with its results."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure

from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag
from pst_perception.io.replay import replay
from pst_perception.pictures import draw
from pst_perception.stream.intake import Reading
from pst_perception.stream.reading import ReadingStream
from pst_perception.stream.results import Stamped, Step
from pst_perception.stream.tasks import AnyStream

SHEET_INCHES = 15
CAPTION_INCHES = 0.24
SHOT_POINTS = 80_000
PAST_THE_END = 3  # Results in a row. One alone may have a stray stamp.
ROUNDING_S = 1e-3  # Of stamps
Result = TypeVar("Result", bound=Stamped)


class Shot(NamedTuple):
    stamp: int
    reading: Reading

    @property
    def points(self) -> np.ndarray:
        """From the sensor, with x ahead and z up."""
        return self.reading.points @ self.reading.view_rotation.T

    def in_view(self, points: np.ndarray) -> np.ndarray:
        """Points of the cloud's frame, likewise."""
        return (points - self.reading.origin) @ self.reading.view_rotation.T


@dataclass(frozen=True)
class Excerpt:
    """The part of a recording that is to be drawn. Times are stamps in seconds."""

    bag: Bag
    topic: str
    stream: AnyStream
    first: float  # Of the whole recording
    start: float
    end: float
    every: float  # Seconds between pictures
    labels: Path | None = None

    def seconds(self, result: Stamped) -> float:
        """From the recording's first cloud."""
        return result.stamp / SECOND - self.first

    def steps(self) -> Iterator[Any]:
        """The stream's results."""
        return _between(replay(self.bag, self.topic, self.stream), self.start, self.end)

    def shots(self) -> Iterator[Shot]:
        """A cloud for each `every` seconds, read as the stream reads it."""
        reader = ReadingStream(self.stream.rate, self.stream.settings.model_copy(update={"min_points": 1}), SHOT_POINTS)
        due = self.start
        for step in _between(replay(self.bag, self.topic, reader), self.start - ROUNDING_S, self.end):
            if (overdue := step.stamp / SECOND + ROUNDING_S - due) >= 0:
                due += self.every * (1 + overdue // self.every)
                yield Shot(step.stamp, step.reading)
        if due == self.start:
            raise PstError(f"{self.bag.path} has no usable cloud in that time")


Picture = Callable[[Excerpt, Path], None]  # Draws into a file.


def _between(results: Iterable[Result], start: float, end: float) -> Iterator[Result]:
    """Those between two stamps, in seconds. What comes after them isn't computed."""
    late = 0
    for result in results:
        late = late + 1 if result.stamp / SECOND > end else 0
        if late == PAST_THE_END:
            return
        if start <= result.stamp / SECOND <= end:
            yield result


def save_contact_sheet(excerpt: Excerpt, path: Path) -> None:
    tiles = []
    view = None
    for shot in excerpt.shots():
        view = view or draw.FrontView.of(shot.points, 160)
        tiles.append((f"{excerpt.seconds(shot):.2f}", view.image(shot.points)))
    draw.save_png(_sheet(tiles, excerpt.first, columns=10), path)


def save_people_sheet(excerpt: Excerpt, path: Path) -> None:
    """A contact sheet with each person's points in their track's colour."""
    tiles = []
    view = None
    for shot, step, _ in _with_results(excerpt):
        view = view or draw.FrontView.of(shot.points, 320)
        tracks = ", ".join(str(one.track) for one in sorted(step.people, key=lambda one: -shot.in_view(one.center)[1]))
        title = f"{excerpt.seconds(shot):.2f}   tracks: {tracks or 'none'}"
        tiles.append((title, view.masks(shot.points, _masks(step, shot))))
    draw.save_png(_sheet(tiles, excerpt.first, columns=5), path)


def save_action_animation(excerpt: Excerpt, path: Path) -> None:
    draw.save_gif(_action_frames(excerpt), path, excerpt.every)


def _sheet(tiles: list[tuple[str, np.ndarray]], first: float, columns: int) -> Figure:
    rows = -(-len(tiles) // columns)
    tile_height = 0.75 * SHEET_INCHES / columns + CAPTION_INCHES
    figure = Figure((SHEET_INCHES, tile_height * rows + 0.4))
    figure.suptitle(f"Seconds from the first cloud, whose stamp is {first:.3f}", y=1 - 0.1 / figure.get_figheight())
    height = tile_height / figure.get_figheight()
    caption = CAPTION_INCHES / figure.get_figheight()
    for (row, column), (title, image) in zip(product(range(rows), range(columns)), tiles, strict=False):
        axes = figure.add_axes((column / columns, (rows - row - 1) * height, 0.98 / columns, height - caption))
        axes.imshow(image)
        axes.set_title(title, fontsize=10, pad=2)
        axes.set_axis_off()
    return figure


def box(view: draw.FrontView, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return view.project(centre + np.outer([-0.5, 0.5], abs(size) * [0, 1, 1]))


def _action_frames(excerpt: Excerpt) -> Iterator[Figure]:
    view = None
    for shot, step, labels in _with_results(excerpt):
        view = view or draw.FrontView.of(shot.points, 480)
        boxes = [
            (
                box(view, shot.in_view(one.center), shot.reading.view_rotation @ one.size),
                f"{one.track}: {labels.get(one.track, '…')}",
            )
            for one in step.people
        ]
        yield draw.annotated(view.masks(shot.points, _masks(step, shot)), f"{excerpt.seconds(shot):.1f} s", boxes)


def _with_results(excerpt: Excerpt) -> Iterator[tuple[Shot, Step, dict[int, str]]]:
    """Each shot, with the first step that isn't older and each track's latest label."""
    steps = excerpt.steps()
    step = Step(-1, "", np.zeros(3))
    labels: dict[int, str] = {}
    for shot in excerpt.shots():
        while step.stamp < shot.stamp and (following := next(steps, None)):
            step = following
            labels |= {one.person.track: f"{one.label} {one.score:.2f}" for one in step.predictions}
        yield shot, step, labels


def _masks(step: Step, shot: Shot) -> dict[int, np.ndarray]:
    return {one.track: shot.in_view(one.cloud_points) for one in step.people}
