"""A stream that reads clouds as a node does and runs no model: for training data and for pictures."""

from typing import NamedTuple

from pst_perception.clouds.cloud import MAX_POINTS
from pst_perception.clouds.poses import Poses
from pst_perception.stream.base import Stream
from pst_perception.stream.frames import Reading
from pst_perception.stream.settings import InputSettings


class ReadingStep(NamedTuple):
    reading: Reading
    fresh: bool  # Whether a window would start with it

    @property
    def stamp(self) -> int:
        return self.reading.frame.stamp


class ReadingStream(Stream[ReadingStep]):
    """Clouds with fewer than `min_points` in range are passed over."""

    def __init__(
        self, rate: float, settings: InputSettings, max_points: int = MAX_POINTS, poses: Poses | None = None
    ) -> None:
        super().__init__(rate, settings, poses)
        self.max_points = max_points

    def _new(self) -> "ReadingStream":
        return ReadingStream(self.rate, self.settings, self.max_points, self.poses)

    def _step(self, readings: list[Reading]) -> list[ReadingStep]:
        steps = []
        for reading in readings:
            if reading.count >= self.settings.min_points:
                steps.append(ReadingStep(reading, self._last is None or self._breaks(reading.frame)))
                self._follow(reading.frame)
        return steps
