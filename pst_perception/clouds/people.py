"""Finding and following people in whole scenes. Each frame is judged by itself, so the sensor may move."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial import cKDTree

from pst_perception.clouds.blobs import REACH, TRUNK, VOXEL, Blobs
from pst_perception.clouds.planes import clear_planes, levelling
from pst_perception.clouds.voxels import voxelize

STEP = 0.6  # The farthest that a person moves between two frames
SAME = 0.25  # Two tracks this near follow one body.
CROUCH = 5.0  # Seconds for which a track is followed while it doesn't stand out as an upright thing
STIR, STIRRED = 0.15, 8  # A thing has stirred once so many of its voxels lie this far from all that was there before.
STEADY = 8  # Frames in a row in which a person looks human. Scraps of walls and furniture do so only by fits.
WALK = 0.5  # What has moved this far from where it was first seen is surely no furniture.


@dataclass
class _Track:
    """Anything upright and of a person's size. Furniture is followed too, so that no one is given its voxels."""

    place: np.ndarray  # (3,), in the fixed frame
    first_place: np.ndarray
    seen: float
    upright: float = 0.0
    looks: int = 0
    likeness: float = 0.0  # The share of recent looks at which it seemed human
    run: int = 0  # The frames in a row in which it did. From STEADY on, nothing ends the run.
    walked: bool = False
    chosen: bool = False
    stirred: bool = False
    backdrop: cKDTree | None = None  # The scene around it when it was chosen

    def watch(self, scene: np.ndarray, own: np.ndarray) -> None:
        """`scene` (V, 3) is in the fixed frame. Which of it is `own` flickers on furniture, but the scene doesn't."""
        if self.backdrop is None:
            self.backdrop = cKDTree(scene[np.linalg.norm(scene[:, :2] - self.place[:2], axis=1) < 2 * REACH])
        elif np.isinf(self.backdrop.query(scene[own], distance_upper_bound=STIR)[0]).sum() >= STIRRED:
            self.stirred, self.backdrop = True, None

    def judge(self, human: bool, time: float) -> None:
        self.upright, self.looks = time, self.looks + 1
        self.likeness += (human - self.likeness) / min(self.looks, 30)

    @property
    def is_person(self) -> bool:
        return self.likeness >= 0.5 or (self.chosen and (self.likeness > 0.25 or self.looks > 30))


class PeopleFinder:
    """Follows all that looks like a person and chooses up to `limit`, which keep their ids while chosen."""

    def __init__(self, limit: int, min_height: float, patience: float, ids: Iterator[int]) -> None:
        self.limit, self.min_height, self.patience, self.ids = limit, min_height, patience, ids
        self.tracks: dict[int, _Track] = {}
        self.level = np.eye(3, dtype=np.float32)  # Turns the last floor that was seen level.

    @property
    def chosen(self) -> set[int]:
        """The people who are followed, also those who were hidden in the last frame."""
        return {number for number, track in self.tracks.items() if track.chosen}

    def is_alive(self, number: int) -> bool:
        """Whether the track has looked human steadily and has moved. Until then it may be furniture."""
        return self.tracks[number].run >= STEADY and self.tracks[number].stirred

    def warm_up(self) -> None:
        floor, pillar = np.mgrid[1:4:VOXEL, -1:1:VOXEL, -1:0], np.mgrid[2:2.2:VOXEL, 0:0.2:VOXEL, -1:1:VOXEL]
        scene = np.concatenate([part.reshape(3, -1).T for part in (floor, pillar)], dtype=np.float32)
        self.update(scene, self.level, np.zeros(3), 0)

    def update(
        self, points: np.ndarray, rotation: np.ndarray, sensor: np.ndarray, time: float
    ) -> dict[int, np.ndarray]:
        """The point numbers of each person in view.

        `rotation` and `sensor` (3,) are the pose of the `points` (N, 3) in a fixed frame with z about up.
        """
        voxels, weights, members = voxelize(points @ rotation.T, VOXEL)
        keep, floor = clear_planes(voxels, weights)
        if floor is not None:
            self.level = levelling(floor)
        blobs = Blobs(voxels.compress(keep, 0) @ self.level.T, weights[keep])
        axes = self._locate(blobs, sensor, time)
        for number, axis in axes.items():
            track = self.tracks[number]
            track.place, track.seen = self._place(axis, sensor), time
            track.walked |= bool(np.linalg.norm(track.place - track.first_place) > WALK)
        self.tracks = {number: track for number, track in self.tracks.items() if time - track.seen <= self.patience}
        owners = np.full(len(voxels), -1, np.int16)
        if axes:
            owners[keep] = blobs.share_out(np.array(list(axes.values())))
        self._choose(sensor)
        chosen = self.chosen
        people = {number: i for i, number in enumerate(axes) if number in chosen}
        for number, i in people.items():
            if not self.tracks[number].stirred:
                self.tracks[number].watch(voxels + sensor, owners == i)
        owners = owners.take(members)
        return {number: np.flatnonzero(owners == i) for number, i in people.items()}

    def _locate(self, blobs: Blobs, sensor: np.ndarray, time: float) -> dict[int, np.ndarray]:
        """The axis of each track that is in view, old or new."""
        before = np.array([self.level[:2] @ (track.place - sensor) for track in self.tracks.values()]).reshape(-1, 2)
        numbers = list(self.tracks)
        axes = {
            number: axis
            for number, axis in zip(numbers, blobs.follow(before), strict=True)
            if axis is not None and time - self.tracks[number].upright < CROUCH
        }
        matched, human = set(), set()
        for axis, members in sorted(blobs.upright(self.min_height), key=lambda thing: -len(thing[1])):
            distances = np.linalg.norm(before - axis, axis=1)
            rivals = [numbers[i] for i in np.flatnonzero(distances < STEP) if numbers[i] not in matched]
            if sum(number in axes for number in rivals) > 1:  # Two have run together: each keeps to its own side.
                for number in rivals:
                    self.tracks[number].upright = time
                continue
            if rivals:
                number = min(rivals, key=lambda number: (number not in axes, distances[numbers.index(number)]))
            elif all(np.linalg.norm(axis - other) > TRUNK for other in axes.values()):
                number, place = next(self.ids), self._place(axis, sensor)
                self.tracks[number] = _Track(place, place, time)
            else:
                continue
            matched.add(number)
            axes[number] = axis
            if blobs.looks_human(axis, members):
                human.add(number)
            self.tracks[number].judge(number in human, time)
        for number, track in self.tracks.items():
            track.run = track.run + 1 if number in human or track.run >= STEADY else 0
        for a, b in combinations(sorted(axes, key=lambda number: not self.tracks[number].chosen), 2):
            if a in axes and b in axes and np.linalg.norm(axes[a] - axes[b]) < SAME:
                del axes[b]
        return axes

    def _place(self, axis: np.ndarray, sensor: np.ndarray) -> np.ndarray:
        return sensor + axis @ self.level[:2]

    def _choose(self, sensor: np.ndarray) -> None:
        """Who has walked goes before what never has, so a coat stand can't keep a person out."""

        def rank(number: int) -> tuple[bool, bool, float]:
            track = self.tracks[number]
            return not track.walked, not track.chosen, float(np.linalg.norm(track.place - sensor))

        people = sorted((number for number, track in self.tracks.items() if track.is_person), key=rank)[: self.limit]
        for number, track in list(self.tracks.items()):
            if track.chosen and number not in people:  # Its id has been given out, and must not come back.
                self.tracks[next(self.ids)] = self.tracks.pop(number)
            track.chosen = number in people
