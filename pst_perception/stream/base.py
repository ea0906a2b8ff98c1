"""What every stream does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Generic, TypeVar

from pst_perception.clouds.cloud import MAX_POINTS, Cloud
from pst_perception.clouds.poses import Poses
from pst_perception.errors import PstError
from pst_perception.stream.frames import Frame, Reading
from pst_perception.stream.health import Health
from pst_perception.stream.intake import Intake
from pst_perception.stream.model import AnyModel
from pst_perception.stream.restarts import Restarts
from pst_perception.stream.settings import InputSettings

Result = TypeVar("Result")
MIN_PERIOD_NS = 200_000  # No sensor sends 5,000 clouds a second. Stamps so close are in another unit.


class Stream(ABC, Generic[Result]):
    """Stamped clouds in, results out. Call `run` with all clouds, or `push` for each and `finish` after the last.

    A caller with two threads calls `intake.admit` in one, and `process` and `finish` in the other.
    A stream follows one sensor; `Sensors` shares out the clouds of several.
    """

    max_points = MAX_POINTS  # A larger cloud is thinned.

    def __init__(self, rate: float, settings: InputSettings, poses: Poses | None) -> None:
        self.rate = rate
        self.settings = settings
        self.poses = poses or Poses()
        self.health = Health()
        self.intake = Intake(rate, settings, self.poses, self.health)
        self.restarts = Restarts(settings.max_gap)
        self.wanted = True  # Whether anyone takes the results. A stream may save work if not.
        self._last: Frame | None = None
        self._ids: Iterator[int] = count(1)  # For tracks
        self._first_stamp: int | None = None
        self._unit_checked = False

    def run(self, clouds: Iterable[Cloud | bytes | memoryview]) -> Iterator[Result]:
        """All results of a recording, also those that only its end settles."""
        for cloud in clouds:
            yield from self.push(cloud)
        yield from self.finish()

    def push(self, cloud: Cloud | bytes | memoryview, arrival: int = 0) -> list[Result]:
        """Take a cloud, or a serialised PointCloud2. A bad one is logged and counted in `health`."""
        if isinstance(cloud, Cloud) and not self._unit_checked:
            self._check_unit(cloud.stamp)
        frame = self.intake.admit(cloud, arrival)
        return self.process([frame]) if frame else []

    def process(self, frames: Sequence[Frame]) -> list[Result]:
        """Run admitted frames. Several at once mean that the caller has fallen behind."""
        readings = []
        used = refused = 0
        try:
            for frame in frames:
                try:
                    readings.append(self._read(frame))
                except PstError as error:
                    self.health.refuse(error)
                    refused += 1
            results = self._step(readings)
            used = len(readings)
        finally:
            self.health.count("used", used)
            self.health.count("dropped", len(frames) - refused - used)
        return results

    def another(self) -> "Stream[Result]":
        """A stream for a further sensor on the same topic, with the same health, poses and series of track ids."""
        other = self._new()
        other.health = other.intake.health = self.health
        other.share_ids(self)
        return other

    def share_ids(self, other: "Stream[Result]") -> None:
        """Draw track ids from the same series as `other`. Call this before the first cloud."""
        self._ids = other._ids
        self.abandon()  # What it has built so far draws on its own ids.

    def change_settings(self, settings: InputSettings) -> None:
        """Only those that are LIVE may differ."""
        self.settings = self.intake.settings = settings

    def is_too_long(self, slots: int) -> bool:
        """Whether a gap of so many frames ends a window."""
        return slots > self.settings.max_gap * self.rate + 2

    def warm_up(self) -> None:
        """Compile the kernels, so that the first cloud doesn't wait for that."""
        self.intake.warm_up()

    def finish(self) -> list[Result]:
        """End the window, with whatever results are still owed."""
        return self.abandon()

    def abandon(self) -> list[Result]:
        """End the window without running the network, after a step that failed."""
        self._last = None
        return []

    def _check_unit(self, stamp: int) -> None:
        if self._first_stamp is None or stamp == self._first_stamp:
            self._first_stamp = stamp
        elif abs(stamp - self._first_stamp) < MIN_PERIOD_NS:
            raise PstError(
                f"the stamps {self._first_stamp} and {stamp} are too close to be nanoseconds. "
                "For seconds, give round(seconds * 1e9)."
            )
        else:
            self._unit_checked = True

    def _read(self, frame: Frame) -> Reading:
        """Raises PstError to refuse the frame."""
        with self.health.timing("decode"):
            return self.intake.read(frame, self.max_points)

    def _breaks(self, frame: Frame) -> bool:
        """Whether `frame` doesn't continue the one before, so that the window must start afresh."""
        last = self._last
        return last is not None and (
            (frame.slot.epoch, frame.fixed_frame) != (last.slot.epoch, last.fixed_frame)
            or self.is_too_long(frame.slot.index - last.slot.index)
        )

    def _follow(self, frame: Frame) -> None:
        """Make `frame` the newest."""
        breaks = self._breaks(frame)
        self.health.count("restarts", breaks)
        self.restarts.note(frame, fresh=breaks or self._last is None)
        self.health.note_restarts(frame.frame_id, self.restarts.problem)
        self._last = frame

    @abstractmethod
    def _new(self) -> "Stream[Result]":
        """A stream like this one."""

    @abstractmethod
    def _step(self, readings: list[Reading]) -> list[Result]:
        """The stages that follow reading."""


class ModelStream(Stream[Result]):
    def __init__(self, model: AnyModel, settings: InputSettings, poses: Poses | None = None) -> None:
        super().__init__(model.info.rate, settings, poses)
        self.model = model

    def _new(self) -> Stream[Result]:
        return type(self)(self.model, self.settings, self.poses)
