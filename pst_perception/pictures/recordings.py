"""A bag as contact sheets, and as an animation with its results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure

from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.io.recording import Recording
from pst_perception.io.replay import replay
from pst_perception.pictures import draw
from pst_perception.pictures.sheets import Tile, sheet
from pst_perception.stream.frames import Reading
from pst_perception.stream.reading import ReadingStream
from pst_perception.stream.results import Stamped, Step
from pst_perception.stream.tasks import AnyStream

CLOSE_UP_PIXELS = 200  # Across
MAX_CLOSE_UPS = 4  # At one time, nearest first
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

    bag: Recording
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
    """Each track's close-ups in turn, and then the whole view at the times when no one was seen."""
    tiles: defaultdict[float, list[Tile]] = defaultdict(list)
    view = None
    for shot, step, _ in _with_results(excerpt):
        view = view or draw.FrontView.of(shot.points, CLOSE_UP_PIXELS)
        seconds = f"{excerpt.seconds(shot):.2f}"
        for person in sorted(step.people, key=lambda one: np.linalg.norm(one.center))[:MAX_CLOSE_UPS]:
            image = draw.close_up(shot.points, shot.in_view(person.cloud_points), CLOSE_UP_PIXELS)
            tiles[person.track].append(Tile(f"{seconds}   track {person.track}", image))
        if not step.people:
            tiles[np.inf].append(Tile(f"{seconds}   no one", view.image(shot.points)))
    ordered = [tile for track in sorted(tiles) for tile in tiles[track]]
    draw.save_png(sheet(ordered, excerpt.first, columns=8), path)


def save_people_sheet(excerpt: Excerpt, path: Path) -> None:
    """The whole view, with each person's points in their track's colour."""
    tiles = []
    view = None
    for shot, step, _ in _with_results(excerpt):
        view = view or draw.FrontView.of(shot.points, 320)
        masks = _masks(step, shot)
        tops = {str(track): view.project(points[points[:, 2].argmax(), None])[0] for track, points in masks.items()}
        tiles.append(Tile(f"{excerpt.seconds(shot):.2f}", view.masks(shot.points, masks), tops))
    draw.save_png(sheet(tiles, excerpt.first, columns=5), path)


def save_action_animation(excerpt: Excerpt, path: Path) -> None:
    draw.save_gif(_action_frames(excerpt), path, excerpt.every)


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
    step = Step(-1, "", np.zeros(3), "", np.eye(4))
    labels: dict[int, str] = {}
    for shot in excerpt.shots():
        while step.stamp < shot.stamp and (following := next(steps, None)):
            step = following
            labels |= {one.person.track: f"{one.label} {one.score:.2f}" for one in step.predictions}
        yield shot, step, labels


def _masks(step: Step, shot: Shot) -> dict[int, np.ndarray]:
    return {one.track: shot.in_view(one.cloud_points) for one in step.people}
