"""A person in one frame, and how their points are brought into an action network's axes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pst_perception.people import skeleton

OVERHEAD_M = 0.5  # Someone this near the sensor's vertical has no bearing.
BOX_POINTS, BOX_STRAYS = 600, 0.006  # A box is laid around a sample, less this share of it on each side.


@dataclass(frozen=True)
class Person:
    """The box is in metres, along the cloud's axes."""

    track: int
    center: np.ndarray
    size: np.ndarray
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # (N, 3), in the network's axes
    to_cloud: np.ndarray = field(default_factory=lambda: np.eye(4))  # From those axes to the cloud's
    confidence: float = 1.0  # The detector's
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))  # Level, in m/s; with poses, over the ground
    joints: np.ndarray | None = None  # (15, 3), in the network's axes, if the action model reads them

    @property
    def cloud_points(self) -> np.ndarray:
        return self.points @ self.to_cloud[:3, :3].T + self.to_cloud[:3, 3]

    @cached_property
    def posture(self) -> skeleton.Posture:
        return "unknown" if self.joints is None else skeleton.posture(self.joints, self.points)

    @property
    def facing(self) -> np.ndarray:
        """A level unit vector along the cloud's axes, or zero if it isn't known."""
        if self.joints is None or self.posture == "lying":
            return np.zeros(3)
        return self.to_cloud[:3, :3] @ skeleton.facing(self.joints)

    def upright_box(self) -> tuple[np.ndarray, np.ndarray]:
        """The pose (4, 4) in the cloud's frame, and the size, of a box with z up and x along the line of sight."""
        low, high = _box(self.points.T)
        pose = self.to_cloud.copy()
        pose[:3, 3] += pose[:3, :3] @ (low + high) / 2
        return pose, high - low

    def moved(self, shift: np.ndarray) -> "Person":
        """In a frame in which everything lies at `shift` (3,) more."""
        to_cloud = self.to_cloud.copy()
        to_cloud[:3, 3] += shift
        return replace(self, center=self.center + shift, to_cloud=to_cloud)


class Normaliser:
    """For one track. The network wants z up and x along the line of sight.

    Each frame is turned about the person's centre by its own bearing, and that centre's path is summed in the
    turned axes. So the sensor's motion is taken out and the person's kept, and no frame has to be turned again.
    """

    def __init__(self, track: int) -> None:
        self.track = track
        self._centre: np.ndarray | None = None  # In the fixed frame
        self._path = np.zeros(3)

    def normalise(
        self, points: np.ndarray, pose: np.ndarray, level: np.ndarray, confidence: float, velocity: np.ndarray
    ) -> Person:
        """`points` lie about the sensor, which has `pose` in a fixed frame. `level` turns that frame upright.

        The `velocity` is along that frame's axes. Only its level part is kept: a centre's height is the least sure.
        """
        planar = points.T.copy()
        rotation = pose[:3, :3]
        sensor = pose[:3, 3]
        centre = rotation @ planar.mean(1, dtype=float)
        x, y, _ = level @ centre
        bearing = np.arctan2(y, x) if np.hypot(x, y) > OVERHEAD_M else 0.0
        cos, sin = np.cos(bearing), np.sin(bearing)
        turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ level
        if self._centre is not None:
            self._path += turn @ (sensor + centre - self._centre)
        self._centre = sensor + centre

        to_network = np.eye(4)
        to_network[:3, :3] = turn @ rotation
        to_network[:3, 3] = self._path - turn @ centre
        matrix = to_network.astype(np.float32)
        moved = (matrix[:3, :3] @ planar + matrix[:3, 3:]).T
        low, high = _box(planar)
        to_cloud = np.linalg.inv(to_network)
        over_ground = velocity @ level[:2].T @ level[:2] @ rotation
        return Person(self.track, (low + high) / 2, high - low, moved, to_cloud, confidence, over_ground)


def _box(planar: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high corner, of coordinates (3, N)."""
    ordered = np.sort(planar[:, :: planar.shape[1] // BOX_POINTS + 1])
    strays = int(BOX_STRAYS * ordered.shape[1])
    return ordered[:, strays], ordered[:, -1 - strays]
