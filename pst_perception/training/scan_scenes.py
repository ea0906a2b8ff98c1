"""Scenes to train segmentation on: real scans, mixed and seen by other sensors, with people cast in; and interiors."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.clouds.clusters import cluster
from pst_perception.datasets import nyu
from pst_perception.sim import things
from pst_perception.sim.interiors import Shape, interior
from pst_perception.sim.lidar import NEAREST_M, Beams, Lidar, Returns
from pst_perception.sim.passers_by import street_furniture
from pst_perception.training.recipe import ScanAugmentation
from pst_perception.training.scans import STORED_NO_LABEL, STORED_NO_OBJECT
from pst_perception.training.store import FrameStore

SENSOR_HEIGHTS_M = 0.3, 2.5
SIDESTEP_M = 1.0  # The deviation of another mount's place
SPOT_RANGES_M = 1.5, 40.0
SPOT_CANDIDATES = 1500
SPOT_THICKNESS_M = 0.25  # Of ground that has no label, to either side of its plane
GROUND_CLASSES = "road", "ground", "parking", "sidewalk", "terrain", "other-ground"
COMPANION_CHANCE, COMPANION_M = 0.3, (0.45, 1.1)
LOST_RETURNS = 0.3  # At most, of those from a person: dark clothes give none.
OBJECT_SCANS, OBJECT_GAP_M, OBJECT_POINTS, OBJECT_SIZE_M = 200, 0.5, 25, 7.0  # For what is cut out to be pasted
DECOY_CLASSES = "vegetation", "structure", "pole", "vehicle"  # Pieces of these, of a person's size, are pasted too.
DECOYS_A_SCAN = 40
HILL_SLOPE, HILL_LENGTHS_M = 0.02, (15, 80)  # Of each of the waves that bend a scene
ROOM_VIEWS = 6  # Round the sensor
PASTED_OBJECTS = 3  # At most, of each class
MIN_POINTS = 200


class Scene(NamedTuple):
    scan: Returns  # Its truth is the label.
    height: float  # Of the sensor over the ground


class Scenes:
    """Of the stored scans `rows`, which are levelled. `bodies` are simulated people, and `rooms` views of real ones."""

    def __init__(
        self,
        store: FrameStore,
        rows: Sequence[int],
        classes: Sequence[str],
        limits: ScanAugmentation,
        bodies: Sequence[np.ndarray],
        rooms: Sequence[nyu.View],
    ) -> None:
        self.store = store
        self.rows = rows
        self.limits = limits
        self.labels = {name: number for number, name in enumerate(classes)}
        self.bodies = bodies if "person" in classes else []
        self.rooms = rooms
        self.chances = drive_chances(store, rows)
        self.objects: dict[int, list[Returns]] = {self.labels[name]: [] for name in limits.paste if name in classes}
        self.decoys: list[Returns] = []
        for row in rows[:: len(rows) // OBJECT_SCANS + 1] if self.objects else ():
            scene = self.load(row)
            for label, found in self.objects.items():
                found += _cut_out(scene.scan, label)
            self.decoys += _decoys(scene, [self.labels[name] for name in DECOY_CLASSES if name in classes], row)

    def load(self, row: int) -> Scene:
        values = self.store.rows_of(row)
        return Scene(Returns(values[:, :3], values[:, 3]), self.store.items[row]["height"])

    def draw(self, rng: np.random.Generator) -> Returns:
        indoors = rng.random() < self.limits.interiors and {"ground", "structure"} <= self.labels.keys()
        scene = self._interior(rng) if indoors else self._street(rng)
        if len(scene.scan.xyz) < MIN_POINTS:
            scene = self._real(rng)
        return with_noise(self._populated(scene, indoors, rng), rng.uniform(0, self.limits.noise), rng)

    def _real(self, rng: np.random.Generator) -> Scene:
        scan, height = self.load(rng.choice(self.rows, p=self.chances))
        matrix = distortion(self.limits, rng, spin=False)
        return Scene(scan._replace(xyz=scan.xyz @ matrix.T), height * float(matrix[2, 2]))

    def _street(self, rng: np.random.Generator) -> Scene:
        """Scans are mixed before they are turned, so that their roads meet."""
        scene = self._real(rng)
        if rng.random() < self.limits.mix:
            scene = _mixed(scene, self._real(rng), rng)
        scan, height = self._with_objects(scene, rng)
        scan = scan._replace(
            xyz=_bent(scan.xyz, rng) @ _turn(2 * np.pi * (rng.random() < self.limits.spin) * rng.random())
        )
        if rng.random() < self.limits.fewer_beams:
            shift = np.zeros(3, np.float32)
            if rng.random() < self.limits.other_mounts:
                shift[:] = *rng.normal(0, SIDESTEP_M, 2), rng.uniform(*SENSOR_HEIGHTS_M) - height
            return Scene(Lidar.random(rng, 200_000).see(scan._replace(xyz=scan.xyz - shift)), height + shift[2])
        return Scene(scan, height)

    def _with_objects(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Each keeps the side that it showed to its sensor, and about its range."""
        spots = ground_spots(scene, self._is_ground(scene), rng)
        pasted = []
        for found in filter(None, [*self.objects.values(), self.decoys, self.decoys]) if len(spots) else ():
            for number in rng.integers(len(found), size=rng.integers(PASTED_OBJECTS + 1)):
                thing = found[number]
                foot = np.append(thing.xyz[:, :2].mean(0), thing.xyz[:, 2].min() - 0.05)
                misfit = np.abs(np.hypot(*spots[:, :2].T) - np.hypot(*foot[:2]) * rng.uniform(0.8, 1.5))
                spot = spots[misfit.argmin()]
                turn = Rotation.from_euler("z", np.arctan2(spot[1], spot[0]) - np.arctan2(foot[1], foot[0]))
                xyz = turn.apply((thing.xyz - foot) * rng.uniform(0.9, 1.1, 3)) + spot
                pasted.append(thing._replace(xyz=xyz.astype(np.float32)))
        return scene._replace(scan=scene.scan.joined(*pasted))

    def _interior(self, rng: np.random.Generator) -> Scene:
        height = rng.uniform(*SENSOR_HEIGHTS_M) * rng.uniform(0.6, 1)
        scan = self._real_rooms(height, rng) if self.rooms and rng.random() < 0.6 else self._simulated_room(height, rng)
        return Scene(scan._replace(xyz=scan.xyz @ _turn(rng.uniform(0, 2 * np.pi))), height)

    def _simulated_room(self, height: float, rng: np.random.Generator) -> Returns:
        beams = Beams.empty(Lidar.random(rng, 30_000), np.float32(STORED_NO_LABEL))
        for shape, name in interior(rng, height):
            shape[:, 2] -= height
            beams.cast(shape, self.labels.get(name, STORED_NO_LABEL))
        return beams.returns()

    def _real_rooms(self, height: float, rng: np.random.Generator) -> Returns:
        """Views of several rooms, side by side round the sensor. All in them but floors and people is structure."""
        labels = np.full(256, self.labels["structure"], np.float32)
        labels[[nyu.FLOOR, nyu.FLOOR_MAT]] = self.labels["ground"]
        labels[nyu.PERSON] = self.labels.get("person", STORED_NO_LABEL)
        parts = []
        for number in range(ROOM_VIEWS):
            view = self.rooms[rng.integers(len(self.rooms))]
            xyz = (view.points.reshape(-1, 3) - [rng.uniform(-1, 1), 0, height]).astype(np.float32)
            part = Returns(xyz @ _turn(2 * np.pi * number / ROOM_VIEWS), labels[view.labels.ravel()])
            parts.append(part.where(xyz[:, 0] > NEAREST_M))
        return Lidar.random(rng, 200_000).see(parts[0].joined(*parts[1:]))

    def _populated(self, scene: Scene, indoors: bool, rng: np.random.Generator) -> Returns:
        """People and street furniture are cast along the scan's own rays."""
        spots = floor_spots(scene, rng) if indoors else ground_spots(scene, self._is_ground(scene), rng)
        if not (len(spots) and self.bodies):
            return scene.scan
        most = self.limits.people // 3 if indoors else self.limits.people
        shapes: list[Shape] = [] if indoors else [street_furniture(rng) for _ in range(rng.integers(most // 2 + 1))]
        shapes += [(self.bodies[i], "person") for i in rng.integers(len(self.bodies), size=rng.integers(most + 1))]
        beams = Beams.along(scene.scan)
        spot = spots[0]
        for shape, name in shapes:
            if name == "person" and rng.random() < COMPANION_CHANCE:
                spot = spot + Rotation.from_euler("z", rng.uniform(0, 7)).apply([rng.uniform(*COMPANION_M), 0, 0])
            else:
                spot = spots[rng.integers(len(spots))]
            hits = beams.cast(stood(shape, spot, rng.uniform(0, 2 * np.pi)), self.labels.get(name, STORED_NO_LABEL))
            roughen(beams, hits, rng)
        return beams.returns()

    def _is_ground(self, scene: Scene) -> np.ndarray:
        (xyz, labels), height = scene
        named = np.isin(labels, [self.labels[name] for name in GROUND_CLASSES if name in self.labels])
        return named | ((labels == STORED_NO_OBJECT) & (np.abs(xyz[:, 2] + height) < SPOT_THICKNESS_M))


def drive_chances(store: FrameStore, rows: Sequence[int]) -> np.ndarray:
    """The scans of one drive are alike, so a drive weighs as the root of their number."""
    counts = Counter(store.items[row]["drive"] for row in rows)
    weights = np.array([counts[store.items[row]["drive"]] ** -0.5 for row in rows])
    return weights / weights.sum()


def distortion(limits: ScanAugmentation, rng: np.random.Generator, spin: bool = True) -> np.ndarray:
    """A linear map (3, 3) that keeps the ground level."""
    scale = rng.uniform(1 - limits.size, 1 + limits.size) * (1 + rng.uniform(-0.5, 0.5, 3) * limits.size)
    if limits.mirror:
        scale[:2] *= rng.choice([-1, 1], 2)
    reach = np.pi if spin and rng.random() < limits.spin else np.radians(limits.yaw)
    return (Rotation.from_euler("z", rng.uniform(-reach, reach)).as_matrix() * scale).astype(np.float32)


def ground_spots(scene: Scene, is_ground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Places (S, 3) to stand on. Far ones are favoured, as a scan holds few of them."""
    rows = np.flatnonzero(is_ground)
    if not len(rows):
        return np.empty((0, 3))
    spots = scene.scan.xyz[rng.choice(rows, SPOT_CANDIDATES)]
    ranges = np.hypot(*spots[:, :2].T)
    wanted = rng.random(len(spots)) < (ranges / 20) ** 1.5
    return spots[wanted & (ranges > SPOT_RANGES_M[0]) & (ranges < SPOT_RANGES_M[1])]


def floor_spots(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Likewise in an interior, whose floor may be out of view."""
    seen = scene.scan.xyz[rng.integers(len(scene.scan.xyz), size=SPOT_CANDIDATES)]
    spots = seen * rng.uniform(0.3, 0.95, (len(seen), 1)) * [1, 1, 0] - [0, 0, scene.height]
    return spots[np.hypot(*spots[:, :2].T) > SPOT_RANGES_M[0] / 2]


def with_noise(scan: Returns, metres: float, rng: np.random.Generator) -> Returns:
    """Along the rays."""
    ranges = np.sqrt(np.einsum("ij,ij->i", scan.xyz, scan.xyz)).clip(0.1)
    errors = rng.standard_normal(len(ranges), np.float32) * np.float32(metres)
    return scan._replace(xyz=scan.xyz * (1 + errors / ranges)[:, None])


def stood(shape: np.ndarray, spot: np.ndarray, heading: float) -> np.ndarray:
    shape = things.moved(shape, spot[:2], heading)
    shape[:, 2] += spot[2]
    return shape


def roughen(beams: Beams, hits: np.ndarray, rng: np.random.Generator) -> None:
    """A simulated surface is too clean."""
    beams.ranges[hits] += rng.normal(0, rng.uniform(0.01, 0.04), len(hits))
    beams.ranges[hits[rng.random(len(hits)) < LOST_RETURNS * rng.random() ** 2]] = np.inf


def _mixed(first: Scene, second: Scene, rng: np.random.Generator) -> Scene:
    """The second takes the first one's place in a sector, and wherever the first saw nothing."""
    sectors = [((np.arctan2(*one.scan.xyz[:, :2].T) + np.pi) * 10).astype(int) for one in (first, second)]
    first_has, second_has = (np.bincount(one, minlength=63) > 0 for one in sectors)
    swapped = second_has & (~first_has | np.roll(np.arange(63) < rng.integers(10, 32), rng.integers(63)))
    added = second.scan.where(swapped[sectors[1]])
    added.xyz[:, 2] += second.height - first.height
    return first._replace(scan=first.scan.where(~swapped[sectors[0]]).joined(added))


def _turn(angle: float) -> np.ndarray:
    return Rotation.from_euler("z", angle).as_matrix().astype(np.float32)


def _bent(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Into gentle hills, so that a street isn't known by its lie."""
    waves = rng.normal(0, 2 * np.pi / rng.uniform(*HILL_LENGTHS_M), (2, 2)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, (2, 1)).astype(np.float32)
    heights = rng.uniform(0, HILL_SLOPE, 2) / np.linalg.norm(waves, axis=1).clip(0.05)
    bent = xyz.copy()
    bent[:, 2] += heights.astype(np.float32) @ (np.sin(waves @ xyz[:, :2].T + phases) - np.sin(phases))
    return bent


def _decoys(scene: Scene, labels: list[int], seed: int) -> list[Returns]:
    rng = np.random.default_rng(seed)
    low = scene.scan.where(scene.scan.xyz[:, 2] + scene.height < 2.5)
    pieces = []
    for label in labels:
        own = low.where(low.truth == label)
        for centre in rng.choice(own.xyz, DECOYS_A_SCAN // len(labels)) if len(own.xyz) else ():
            piece = own.where(np.abs(own.xyz[:, :2] - centre[:2]).max(1) < rng.uniform(0.15, 0.6))
            piece = piece.where(piece.xyz[:, 2] < piece.xyz[:, 2].min() + rng.uniform(0.8, 2.2))
            if len(piece.xyz) >= OBJECT_POINTS and np.ptp(piece.xyz[:, 2]) > 0.5:
                pieces.append(piece)
    return pieces


def _cut_out(scan: Returns, label: int) -> list[Returns]:
    own = scan.where(scan.truth == label)
    groups = [own.take(members) for members in cluster(own.xyz, OBJECT_GAP_M)]
    return [
        one for one in groups if len(one.xyz) >= OBJECT_POINTS and np.ptp(one.xyz[:, :2], axis=0).max() < OBJECT_SIZE_M
    ]
