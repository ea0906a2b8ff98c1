"""One person's window."""

from collections import deque

import numpy as np

from pst_perception.clouds.registration import between
from pst_perception.clouds.sampling import sample_points
from pst_perception.stream.events import EventDetector
from pst_perception.stream.results import Person
from pst_perception.stream.specs import ActionInfo


class Track:
    def __init__(self, lane: int, info: ActionInfo) -> None:
        self.lane, self.info = lane, info
        self.events = EventDetector(info.classes, info.window / info.rate)
        self.stamps: deque[int] = deque(maxlen=info.window)
        self.samples: deque[np.ndarray] = deque(maxlen=info.window)
        self.next_result = 0  # The time from which one is due
        self.time = 0  # Frames given to the network so far
        self.slot = -1  # Of the newest frame
        self.person: Person
        self._centre: np.ndarray | None = None
        self._offset = np.zeros(3)

    @property
    def missing(self) -> int:
        """Frames until the window is full."""
        return self.info.window - len(self.stamps)

    def see(self, number: int, points: np.ndarray, pose: np.ndarray, level: np.ndarray) -> None:
        """Take the person's newest points, in the cloud's frame. `level` turns the fixed frame of `pose` upright.

        The network wants x along the line of sight. Each frame is turned about the person's centre by
        its own bearing, and that centre's path is summed in the turned axes. So the sensor's motion
        is taken out and the person's kept, and no frame ever has to be turned again.
        """
        planar, rotation = points.T.copy(), pose[:3, :3]
        centre, low, high = rotation @ planar.mean(1, dtype=float), planar.min(1), planar.max(1)
        x, y, _ = level @ centre
        bearing = np.arctan2(y, x) if np.hypot(x, y) > 0.5 else 0.0
        cos, sin = np.cos(bearing), np.sin(bearing)
        turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ level
        if self._centre is not None:
            self._offset += turn @ (pose[:3, 3] + centre - self._centre)
        self._centre, to_network = pose[:3, 3] + centre, np.eye(4)
        to_network[:3, :3], to_network[:3, 3] = turn @ rotation, self._offset - turn @ centre
        matrix = to_network.astype(np.float32)
        moved = (matrix[:3, :3] @ planar + matrix[:3, 3:]).T
        self.person = Person(number, (low + high) / 2, high - low, moved, np.linalg.inv(to_network))

    def advance(self, stamp: int, frames: int, fill: str) -> list[tuple[np.ndarray, int, int]]:
        """Fill the next slots, the last with the newest points: a sample, the lane and the time for each."""
        times = range(self.time, self.time + frames)
        samples = [sample_points(self.person.points, self.info.points, time) for time in times]
        if fill == "icp" and frames > 1 and self.samples and stamp != self.stamps[-1]:
            samples[:-1] = between(self.samples[-1], samples[-1], frames - 1)
        self.stamps.extend([stamp] * frames)
        self.samples.extend(samples)
        self.time += frames
        return [(sample, self.lane, time) for sample, time in zip(samples, times, strict=True)]
