"""Pairs of scans to train flow on: real ones whose vehicles are set moving, with walkers cast in; and interiors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pst_perception.sim.interiors import interior
from pst_perception.sim.lidar import Beams, Lidar, Returns
from pst_perception.sim.passers_by import Walker, vehicle
from pst_perception.sim.scan_edits import (
    Scene,
    floor_spots,
    ground_spots,
    roughen,
    stood,
    with_noise,
)
from pst_perception.training.recipe import ScanAugmentation
from pst_perception.training.scan_scenes import (
    MIN_POINTS,
    SENSOR_HEIGHTS_M,
    SPOT_THICKNESS_M,
    distortion,
    drive_chances,
)
from pst_perception.training.store import FrameStore

FLOW, INSTANCE = slice(3), 3  # The columns of a point's truth
STILL = np.zeros(4, np.float32)
STILL_SENSOR_CHANCE = 0.15
STANDING_CHANCE = 0.3  # Of a person or a vehicle that is cast in
WALKING_SPEEDS = 0.5, 2.2  # Metres a second
SLOWEST = 0.5  # Of a vehicle
INDOOR_SPEED = 1.0  # Of the sensor, at most
CAST_VEHICLES = 4  # At most
MIN_INSTANCE_POINTS = 10


@dataclass(frozen=True)
class Pair:
    """Each scan lies about its own sensor, along the newest's levelled axes."""

    before: Returns
    now: Returns
    origin: np.ndarray  # (3,): where the sensor was before
    height: float  # Of the newest over the ground


class Pairs:
    def __init__(
        self, store: FrameStore, rows: Sequence[int], rate: float, limits: ScanAugmentation, walkers: Sequence[Walker]
    ) -> None:
        self.store = store
        self.rows = rows
        self.rate = rate
        self.limits = limits
        self.walkers = walkers
        self.chances = drive_chances(store, rows)

    def load(self, row: int) -> Pair:
        before, now = (Returns(values[:, :3], values[:, 3:]) for values in map(self.store.rows_of, (row - 1, row)))
        item = self.store.items[row]
        motion = np.array(item["from_before"])
        turned = before._replace(xyz=before.xyz @ motion[:3, :3].T.astype(np.float32))
        return Pair(turned, now, motion[:3, 3].astype(np.float32), item["height"])

    def draw(self, rng: np.random.Generator) -> Pair:
        indoors = rng.random() < self.limits.interiors
        pair = self._interior(rng) if indoors else self._street(rng)
        if min(len(pair.before.xyz), len(pair.now.xyz)) < MIN_POINTS:
            pair = self.load(rng.choice(self.rows))
        pair = self._populated(pair, indoors, rng)
        noise = rng.uniform(0, self.limits.noise)
        return replace(pair, before=with_noise(pair.before, noise, rng), now=with_noise(pair.now, noise, rng))

    def _street(self, rng: np.random.Generator) -> Pair:
        pair = self.load(rng.choice(self.rows, p=self.chances))
        if rng.random() < STILL_SENSOR_CHANCE:
            before = pair.now._replace(xyz=pair.now.xyz - np.nan_to_num(pair.now.truth[:, FLOW]))
            seen = [scan.where(rng.random(len(scan.xyz)) < 0.7) for scan in (before, pair.now)]
            pair = Pair(seen[0], seen[1], 0 * pair.origin, pair.height)
        pair = _distorted(pair, distortion(self.limits, rng))
        self._set_instances_moving(pair, rng)
        if rng.random() < self.limits.fewer_beams:
            lidar = Lidar.random(rng, 200_000)
            return replace(pair, before=lidar.see(pair.before), now=lidar.see(pair.now))
        return pair

    def _set_instances_moving(self, pair: Pair, rng: np.random.Generator) -> None:
        """Each along its longest side."""
        rows_before, rows_now = (np.flatnonzero(scan.truth[:, INSTANCE]) for scan in (pair.before, pair.now))
        numbers_before, numbers_now = pair.before.truth[rows_before, INSTANCE], pair.now.truth[rows_now, INSTANCE]
        for instance in np.unique(numbers_now):
            own = rows_now[numbers_now == instance]
            if len(own) >= MIN_INSTANCE_POINTS and rng.random() < self.limits.simulated_motion:
                x, y = np.linalg.eigh(np.cov(pair.now.xyz[own, :2].T))[1][:, -1] * rng.choice([-1, 1])
                step = _ahead(np.arctan2(y, x) + rng.normal(0, 0.3)) * self._vehicle_speed(rng) / self.rate
                pair.before.xyz[rows_before[numbers_before == instance]] -= step
                pair.now.truth[own, FLOW] += step

    def _vehicle_speed(self, rng: np.random.Generator) -> float:
        return SLOWEST + self.limits.speed * rng.random() ** 1.5

    def _interior(self, rng: np.random.Generator) -> Pair:
        height = rng.uniform(*SENSOR_HEIGHTS_M) * rng.uniform(0.6, 1)
        origin = _ahead(rng.uniform(0, 2 * np.pi)) * rng.uniform(0, INDOOR_SPEED) / self.rate
        lidar = Lidar.random(rng, 24_000)
        before, now = (Beams.empty(lidar.turned(rng.normal(0, 0.02)), STILL) for _ in range(2))
        for shape, _ in interior(rng, height):
            now.cast(stood(shape, np.array([0, 0, -height]), 0), STILL)
            before.cast(stood(shape, np.array([0, 0, -height]) - origin, 0), STILL)
        pair = Pair(before.returns(), now.returns(), origin, height)
        return _distorted(pair, distortion(self.limits, rng))

    def _populated(self, pair: Pair, indoors: bool, rng: np.random.Generator) -> Pair:
        scene = Scene(pair.now, pair.height)
        is_ground = np.abs(pair.now.xyz[:, 2] + pair.height) < SPOT_THICKNESS_M
        spots = floor_spots(scene, rng) if indoors else ground_spots(scene, is_ground, rng)
        if not (len(spots) and self.walkers):
            return pair
        count = rng.integers((self.limits.people // 3 if indoors else self.limits.people) + 1)
        movers = [(self.walkers[i], rng.uniform(*WALKING_SPEEDS)) for i in rng.integers(len(self.walkers), size=count)]
        for _ in range(0 if indoors else rng.integers(CAST_VEHICLES + 1)):
            shape = vehicle(rng)
            movers.append((Walker(shape, shape), self._vehicle_speed(rng)))
        before, now = Beams.along(pair.before), Beams.along(pair.now)
        for shapes, speed in movers:
            spot = spots[rng.integers(len(spots))]
            heading = rng.uniform(0, 2 * np.pi)
            stands = rng.random() < STANDING_CHANCE
            step = _ahead(heading) * (0 if stands else speed / self.rate)
            if np.hypot(*spot[:2]) > 2 * shapes.now[:, 3].max():
                earlier = stood(shapes.now if stands else shapes.before, spot - step - pair.origin, heading)
                roughen(before, before.cast(earlier, STILL), rng)
                roughen(now, now.cast(stood(shapes.now, spot, heading), np.append(step, 0)), rng)
        return replace(pair, before=before.returns(), now=now.returns())


def _ahead(heading: float) -> np.ndarray:
    return np.array([np.cos(heading), np.sin(heading), 0], np.float32)


def _distorted(pair: Pair, matrix: np.ndarray) -> Pair:
    """A copy."""
    truth = pair.now.truth.copy()
    truth[:, FLOW] = truth[:, FLOW] @ matrix.T
    before = pair.before._replace(xyz=pair.before.xyz @ matrix.T)
    return Pair(
        before, Returns(pair.now.xyz @ matrix.T, truth), matrix @ pair.origin, pair.height * float(matrix[2, 2])
    )
