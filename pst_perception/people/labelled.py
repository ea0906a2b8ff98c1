"""From a scan's points that are labelled `person` to tracked people."""

from collections.abc import Iterator

import numpy as np

from pst_perception.clouds.clusters import cluster
from pst_perception.people.finder import longest_extent
from pst_perception.people.person import Normaliser, Person
from pst_perception.people.tracker import LIDAR, Sighting, Tracker

GAP_M = 0.3
MIN_POINTS = 6
MIN_EXTENT_M = 0.5  # For a track to start
CORE_QUANTILE = 0.75  # Of its points' confidences, which is a person's. Those at the outline are always less sure.


class LabelledPeople:
    def __init__(self, ids: Iterator[int]) -> None:
        self.tracker = Tracker(ids, LIDAR)

    @staticmethod
    def warm_up() -> None:
        cluster(np.zeros((1, 3), np.float32), GAP_M)

    def find(
        self, points: np.ndarray, scores: np.ndarray, upright: np.ndarray, pose: np.ndarray, time: float
    ) -> list[Person]:
        """`points` lie about the sensor, which has `pose` in a fixed frame. `upright` (3, 3) turns them level."""
        groups = [rows for rows in cluster((points @ upright.T).astype(np.float32), GAP_M) if len(rows) >= MIN_POINTS]
        own = [points.take(rows, 0) for rows in groups]
        sightings = [
            Sighting(
                pose[:3, :3] @ part.mean(0) + pose[:3, 3],
                float(np.quantile(scores.take(rows), CORE_QUANTILE)),
                longest_extent(part) >= MIN_EXTENT_M,
            )
            for rows, part in zip(groups, own, strict=True)
        ]
        seen = self.tracker.update(sightings, time)
        velocities = {track.number: track.velocity for track in self.tracker.tracks}
        level = upright @ pose[:3, :3].T
        return [
            Normaliser(number).normalise(own[i], pose, level, sightings[i].confidence, velocities[number])
            for number, i in sorted(seen.items())
        ]
