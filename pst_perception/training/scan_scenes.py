"""Scenes to train segmentation on: real scans, mixed and seen by other sensors, with people cast in; and interiors."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pst_perception.clouds.rotations import about_z
from pst_perception.datasets import nyu
from pst_perception.sim.interiors import Shape, interior
from pst_perception.sim.lidar import NEAREST_M, Beams, Lidar, Returns
from pst_perception.sim.passers_by import street_furniture
from pst_perception.sim.scan_edits import (
    Scene,
    bent,
    cut_decoys,
    cut_objects,
    floor_spots,
    ground_spots,
    mixed,
    roughen,
    stood,
    with_kerb,
    with_noise,
)
from pst_perception.training.recipe import ScanAugmentation
from pst_perception.training.scans import STORED_NO_LABEL, STORED_NO_OBJECT
from pst_perception.training.store import FrameStore

SENSOR_HEIGHTS_M = 0.3, 2.5
SIDESTEP_M = 1.0  # The deviation of another mount's place
SPOT_THICKNESS_M = 0.25  # Of ground that has no label, to either side of its plane
GROUND_CLASSES = "road", "ground", "parking", "sidewalk", "terrain", "other-ground"
COMPANION_CHANCE, COMPANION_M = 0.3, (0.45, 1.1)
DECOY_CLASSES = "vegetation", "structure", "pole", "vehicle"  # Pieces of these, of a person's size, are pasted too.
ROOM_VIEWS = 6  # Round the sensor
OBJECT_SCANS = 200  # At most, that objects are cut from
PASTED_OBJECTS = 3  # At most, of each class
MIN_POINTS = 200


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
                found += cut_objects(scene.scan, label)
            self.decoys += cut_decoys(scene, [self.labels[name] for name in DECOY_CLASSES if name in classes], row)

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
            scene = mixed(scene, self._real(rng), rng)
        for side in (-1, 1) if {"road", "ground"} <= self.labels.keys() else ():
            if rng.random() < self.limits.kerbs:
                scene = with_kerb(scene, side, self.labels["road"], self.labels["ground"], rng)
        scan, height = self._with_objects(scene, rng)
        scan = scan._replace(
            xyz=bent(scan.xyz, rng) @ about_z(2 * np.pi * (rng.random() < self.limits.spin) * rng.random(), np.float32)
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
                turn = about_z(np.arctan2(spot[1], spot[0]) - np.arctan2(foot[1], foot[0]))
                xyz = (thing.xyz - foot) * rng.uniform(0.9, 1.1, 3) @ turn.T + spot
                pasted.append(thing._replace(xyz=xyz.astype(np.float32)))
        return scene._replace(scan=scene.scan.joined(*pasted))

    def _interior(self, rng: np.random.Generator) -> Scene:
        height = rng.uniform(*SENSOR_HEIGHTS_M) * rng.uniform(0.6, 1)
        scan = self._real_rooms(height, rng) if self.rooms and rng.random() < 0.6 else self._simulated_room(height, rng)
        return Scene(scan._replace(xyz=scan.xyz @ about_z(rng.uniform(0, 2 * np.pi), np.float32)), height)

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
            view = self.rooms[int(rng.integers(len(self.rooms)))]
            xyz = (view.points.reshape(-1, 3) - [rng.uniform(-1, 1), 0, height]).astype(np.float32)
            part = Returns(xyz @ about_z(2 * np.pi * number / ROOM_VIEWS, np.float32), labels[view.labels.ravel()])
            parts.append(part.where(xyz[:, 0] > NEAREST_M))
        return Lidar.random(rng, 200_000).see(parts[0].joined(*parts[1:]))

    def _populated(self, scene: Scene, indoors: bool, rng: np.random.Generator) -> Returns:
        """People and street furniture are cast along the scan's own rays."""
        spots = floor_spots(scene, rng) if indoors else ground_spots(scene, self._is_ground(scene), rng)
        if not (len(spots) and self.bodies):
            return scene.scan
        most = self.limits.people // 3 if indoors else self.limits.people
        shapes: list[Shape] = [] if indoors else [street_furniture(rng) for _ in range(rng.integers(most + 1))]
        shapes += [(self.bodies[i], "person") for i in rng.integers(len(self.bodies), size=rng.integers(most + 1))]
        beams = Beams.along(scene.scan)
        spot = spots[0]
        for shape, name in shapes:
            if name == "person" and rng.random() < COMPANION_CHANCE:
                spot = spot + about_z(rng.uniform(0, 7)) @ [rng.uniform(*COMPANION_M), 0, 0]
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
    return (about_z(rng.uniform(-reach, reach)) * scale).astype(np.float32)
