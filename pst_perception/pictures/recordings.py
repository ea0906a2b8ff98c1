"""A bag as contact sheets, and as an animation with its results."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure

from pst_perception.clouds.wire import SECOND
from pst_perception.data.bags import Bag
from pst_perception.data.replay import replay
from pst_perception.errors import PstError
from pst_perception.pictures import draw
from pst_perception.stream.base import Stream
from pst_perception.stream.intake import Frame, Reading
from pst_perception.stream.results import PointStep, Step

SHEET_INCHES, CAPTION_INCHES = 15, 0.24
SHOT_POINTS = 80_000
PAST_THE_END = 3  # Results in a row. One alone may have a stray stamp.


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


class Shooting(Stream[Shot]):
    """Reads clouds as a node does, and runs no model."""

    def _take(self, frame: Frame) -> list[Shot]:
        return [Shot(frame.cloud.stamp, self.intake.read(frame, SHOT_POINTS))]

    def warm_up(self) -> None:
        self.intake.warm_up()

    def finish(self) -> list[Shot]:
        return []

    abandon = _infer = finish


Stamped = TypeVar("Stamped", Shot, Step, PointStep)


def between(results: Iterable[Stamped], start: float, end: float) -> Iterator[Stamped]:
    """Those between two stamps, in seconds. What comes after them isn't computed."""
    late = 0
    for result in results:
        late = late + 1 if result.stamp / SECOND > end else 0
        if late == PAST_THE_END:
            return
        if start <= result.stamp / SECOND <= end:
            yield result


def shots(bag: Bag, topic: str, like: Stream[Any], start: float, end: float, every: float) -> Iterator[Shot]:
    """A cloud for each `every` seconds between two stamps, read as the stream `like` reads it."""
    due = start
    for shot in between(replay(bag, topic, Shooting(like.model, like.settings, None)), start - 1e-3, end):
        if (overdue := shot.stamp / SECOND + 1e-3 - due) >= 0:
            due += every * (1 + overdue // every)
            yield shot
    if due == start:
        raise PstError(f"{bag.path} has no usable cloud in that time")


def contact_sheet(taken: Iterable[Shot], first: float) -> Figure:
    """`first` is the bag's first stamp."""
    tiles, view = [], None
    for shot in taken:
        view = view or draw.FrontView.of(shot.points, 160)
        tiles.append((f"{shot.stamp / SECOND - first:.2f}", view.image(shot.points)))
    return _sheet(tiles, first, columns=10)


def people_sheet(taken: Iterable[Shot], steps: Iterable[Step], first: float) -> Figure:
    """A contact sheet with each person's points in their track's colour."""
    tiles, view = [], None
    for shot, step, _ in _with_results(taken, steps):
        view = view or draw.FrontView.of(shot.points, 320)
        tracks = ", ".join(str(one.track) for one in sorted(step.people, key=lambda one: -shot.in_view(one.center)[1]))
        title = f"{shot.stamp / SECOND - first:.2f}   tracks: {tracks or 'none'}"
        tiles.append((title, view.masks(shot.points, _masks(step, shot))))
    return _sheet(tiles, first, columns=5)


def _sheet(tiles: list[tuple[str, np.ndarray]], first: float, columns: int) -> Figure:
    rows, tile_height = -(-len(tiles) // columns), 0.75 * SHEET_INCHES / columns + CAPTION_INCHES
    figure = Figure((SHEET_INCHES, tile_height * rows + 0.4))
    figure.suptitle(f"Seconds from the first cloud, whose stamp is {first:.3f}", y=1 - 0.1 / figure.get_figheight())
    height, caption = tile_height / figure.get_figheight(), CAPTION_INCHES / figure.get_figheight()
    for (row, column), (title, image) in zip(product(range(rows), range(columns)), tiles, strict=False):
        axes = figure.add_axes((column / columns, (rows - row - 1) * height, 0.98 / columns, height - caption))
        axes.imshow(image)
        axes.set_title(title, fontsize=10, pad=2)
        axes.set_axis_off()
    return figure


def box(view: draw.FrontView, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return view.project(centre + np.outer([-0.5, 0.5], abs(size) * [0, 1, 1]))


def action_frames(taken: Iterable[Shot], steps: Iterable[Step], first: float) -> Iterator[Figure]:
    view = None
    for shot, step, labels in _with_results(taken, steps):
        view = view or draw.FrontView.of(shot.points, 480)
        boxes = [
            (
                box(view, shot.in_view(one.center), shot.reading.view_rotation @ one.size),
                f"{one.track}: {labels.get(one.track, '…')}",
            )
            for one in step.people
        ]
        yield draw.annotated(view.masks(shot.points, _masks(step, shot)), f"{shot.stamp / SECOND - first:.1f} s", boxes)


def _with_results(taken: Iterable[Shot], steps: Iterable[Step]) -> Iterator[tuple[Shot, Step, dict[int, str]]]:
    """Each shot, with the first step that isn't older and each track's latest label."""
    steps, step = iter(steps), Step(-1, "", np.zeros(3))
    labels: dict[int, str] = {}
    for shot in taken:
        while step.stamp < shot.stamp and (following := next(steps, None)):
            step = following
            labels |= {one.person.track: f"{one.label} {one.score:.2f}" for one in step.predictions}
        yield shot, step, labels


def _masks(step: Step, shot: Shot) -> dict[int, np.ndarray]:
    return {one.track: shot.in_view(one.cloud_points) for one in step.people}
