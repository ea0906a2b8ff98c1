"""The frames of one person who gets labels."""

from collections import deque

import numpy as np

from pst_perception.clouds.registration import between
from pst_perception.clouds.sampling import sample_points
from pst_perception.people.person import Person
from pst_perception.stream.events import EventDetector
from pst_perception.stream.specs import ActionInfo


class Window:
    def __init__(self, cache_slot: int, info: ActionInfo, person: Person, slot: int) -> None:
        self.cache_slot, self.info = cache_slot, info
        self.person = person  # As last seen
        self.slot = slot  # Of the newest frame
        self.events = EventDetector(info.classes, info.window / info.rate)
        self.stamps: deque[int] = deque(maxlen=info.window)
        self.samples: deque[np.ndarray] = deque(maxlen=info.window)
        self.next_result = 0  # The time from which one is due
        self.time = 0  # Frames given to the network so far

    @property
    def missing(self) -> int:
        """Frames until the window is full."""
        return self.info.window - len(self.stamps)

    def advance(self, stamp: int, frames: int, fill: str) -> list[tuple[np.ndarray, int, int]]:
        """Fill the next slots, the last with the newest points: a sample, the cache slot and the time for each."""
        times = range(self.time, self.time + frames)
        samples = [sample_points(self.person.points, self.info.points, time) for time in times]
        if fill == "icp" and frames > 1 and self.samples and stamp != self.stamps[-1]:
            samples[:-1] = between(self.samples[-1], samples[-1], frames - 1)
        self.stamps.extend([stamp] * frames)
        self.samples.extend(samples)
        self.time += frames
        self.slot += frames
        return [(sample, self.cache_slot, time) for sample, time in zip(samples, times, strict=True)]
