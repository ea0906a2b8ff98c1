"""From a frame to its people: detect, level, track and normalise. Streams and training share this."""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np
from torch import Tensor

from pst_perception.people.detector import Detector
from pst_perception.people.grouping import Detection
from pst_perception.people.person import Normaliser, Person
from pst_perception.people.tracker import Sighting, Track, Tracker
from pst_perception.people.upright import Upright


class Finder(Protocol):
    @property
    def level(self) -> np.ndarray:
        """Turns the fixed frame upright, (3, 3)."""

    @property
    def followed(self) -> list[int]:
        """The ids of all tracks, also of those who are hidden."""

    def find(self, points: Tensor, pose: np.ndarray, time: float) -> list[Person]:
        """`points` (N, 3) lie about the sensor, which has `pose` (4, 4) in a fixed frame. `time` is in seconds."""


class PeopleFinder:
    def __init__(self, detector: Detector, min_extent: float, ids: Iterator[int]) -> None:
        self.detector = detector
        self.min_extent = min_extent
        self.tracker = Tracker(ids)
        self.upright = Upright()
        self.normalisers: dict[int, Normaliser] = {}

    @property
    def level(self) -> np.ndarray:
        return self.upright.level

    @property
    def followed(self) -> list[int]:
        return self.tracker.numbers

    def find(self, points: Tensor, pose: np.ndarray, time: float) -> list[Person]:
        detections = self._detect(points, pose[:3, :3])
        own = [one.points for one in detections]
        sightings = [
            Sighting(pose[:3, :3] @ one.centre + pose[:3, 3], one.confidence, longest_extent(part) >= self.min_extent)
            for one, part in zip(detections, own, strict=True)
        ]
        seen = self.tracker.update(sightings, time)
        self.normalisers = {number: self.normalisers.get(number) or Normaliser(number) for number in self.followed}
        velocities = {track.number: track.velocity for track in self.tracker.tracks}
        return [
            self.normalisers[number].normalise(own[i], pose, self.level, detections[i].confidence, velocities[number])
            for number, i in sorted(seen.items())
        ]

    def _detect(self, points: Tensor, rotation: np.ndarray) -> list[Detection]:
        turns = self.upright.turns
        found = self.upright.detect(partial(self.detector.detect, points), points, rotation)
        if self.upright.turns != turns:
            self.tracker.tracks.clear()  # No window may hold frames from both sides of a turn.
        return found.people


class WholeCloud:
    """For clouds that are cut out already: all of each is one person, if it has `min_points`."""

    def __init__(self, min_points: int, ids: Iterator[int]) -> None:
        self.min_points = min_points
        self.ids = ids
        self.level = np.eye(3)
        self.normaliser: Normaliser | None = None
        self.track: Track | None = None

    @property
    def followed(self) -> list[int]:
        return [self.normaliser.track] if self.normaliser else []

    def find(self, points: Tensor, pose: np.ndarray, time: float) -> list[Person]:
        if len(points) < self.min_points:
            return []
        self.normaliser = self.normaliser or Normaliser(next(self.ids))
        own = points.numpy(force=True)
        centre = pose[:3, :3] @ own.mean(0) + pose[:3, 3]
        self.track = self.track or Track(centre, time, 0.0)
        self.track.correct(centre, time)
        return [self.normaliser.normalise(own, pose, self.level, 1.0, self.track.velocity)]


def longest_extent(points: np.ndarray) -> float:
    """Along the principal axis, in whatever direction that lies."""
    sample = points[:: len(points) // 256 + 1]
    centred = sample - sample.mean(0)
    return float(np.ptp(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]))
