"""One person's window."""

from collections import deque

import numpy as np

from pst_perception.clouds.sampling import sample_points
from pst_perception.stream.events import EventDetector
from pst_perception.stream.model import ActionInfo
from pst_perception.stream.results import Person


class Track:
    def __init__(self, lane: int, info: ActionInfo) -> None:
        self.lane, self.info = lane, info
        self.events = EventDetector(info.classes, info.window / info.rate)
        self.stamps: deque[int] = deque(maxlen=info.window)
        self.time = 0  # Frames given to the network so far
        self.slot = -1  # Of the newest frame
        self.person: Person
        self.points: np.ndarray
        self._centre: np.ndarray | None = None
        self._offset = np.zeros(3)

    @property
    def missing(self) -> int:
        """Frames until the window is full."""
        return self.info.window - len(self.stamps)

    def see(self, person: Person, points: np.ndarray, sensor: np.ndarray, level: np.ndarray) -> None:
        """Take the person's newest points: offsets from `sensor` in the fixed frame, which `level` turns upright.

        The network wants x along the line of sight. Each frame is turned about the person's centre by
        its own bearing, and that centre's path is summed in the turned axes. So the sensor's motion
        is taken out and the person's kept, and no frame ever has to be turned again.
        """
        centre = points.mean(0, dtype=float)
        x, y, _ = level @ centre
        bearing = np.arctan2(y, x) if np.hypot(x, y) > 0.5 else 0.0
        cos, sin = np.cos(bearing), np.sin(bearing)
        turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ level
        if self._centre is not None:
            self._offset += turn @ (sensor + centre - self._centre)
        self._centre, self.person = sensor + centre, person
        self.points = points @ turn.T.astype(np.float32) + (self._offset - turn @ centre).astype(np.float32)

    def advance(self, stamp: int, frames: int) -> list[tuple[np.ndarray, int, int]]:
        """Fill the next slots with the newest points: a sample, the lane and the time for each."""
        self.stamps.extend([stamp] * frames)
        self.time += frames
        times = range(self.time - frames, self.time)
        return [(sample_points(self.points, self.info.points, time), self.lane, time) for time in times]
