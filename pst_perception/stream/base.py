"""What every task's stream does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Generic, TypeVar

from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.poses import Poses
from pst_perception.errors import PstError
from pst_perception.stream.health import Health
from pst_perception.stream.intake import Frame, Intake
from pst_perception.stream.model import AnyModel
from pst_perception.stream.restarts import Restarts
from pst_perception.stream.settings import InputSettings

Result = TypeVar("Result")


class Stream(ABC, Generic[Result]):
    """Stamped clouds in, results out. Call `push` for each cloud and `finish` after the last.

    A caller with two threads calls `intake.admit` in one, and `process` and `finish` in the other.
    A stream follows one sensor; `Sensors` shares out the clouds of several.
    """

    def __init__(self, model: AnyModel, settings: InputSettings, poses: Poses | None) -> None:
        self.model, self.settings = model, settings
        self.poses, self.health = poses or Poses(), Health()
        self.intake = Intake(model.info.rate, settings, self.poses, self.health)
        self.restarts = Restarts(settings.max_gap)
        self._last: Frame | None = None
        self._ids: Iterator[int] = count(1)  # For tracks

    def another(self) -> "Stream[Result]":
        """A stream for a further sensor on the same topic, with the same health, poses and series of track ids."""
        other = type(self)(self.model, self.settings, self.poses)
        other.health = other.intake.health = self.health
        other._ids = self._ids
        other.abandon()  # What it has built so far draws on its own ids.
        return other

    def push(self, cloud: Cloud | bytes | memoryview, arrival: int = 0) -> list[Result]:
        """Take a cloud, or a serialised PointCloud2. A bad one is logged and counted in `health`."""
        frame = self.intake.admit(cloud, arrival)
        return self.process([frame]) if frame else []

    def process(self, frames: Sequence[Frame]) -> list[Result]:
        """Run admitted frames. Several at once mean that the caller has fallen behind."""
        results, used, refused = [], 0, 0
        try:
            for frame in frames:
                try:
                    results += self._take(frame)
                except PstError as error:
                    self.health.refuse(error)
                    refused += 1
            results += self._infer()
            used = len(frames) - refused
        finally:
            self.health.count("used", used)
            self.health.count("dropped", len(frames) - refused - used)
        return results

    def _follow(self, frame: Frame) -> list[Result]:
        """Make `frame` the newest. If it doesn't continue the one before, the stream starts afresh.

        A window that is cut short when it has hardly begun gets no result.
        """
        last, results = self._last, []
        if self._breaks(frame):
            self.health.count("restarts")
            results = self.abandon() if self.restarts.brief else self.finish()
            last = None
        self.restarts.note(frame, fresh=last is None)
        self.health.note_restarts(frame.cloud.frame_id, self.restarts.problem)
        self._last = frame
        return results

    def _breaks(self, frame: Frame) -> bool:
        last = self._last
        return last is not None and (
            (frame.slot.epoch, frame.fixed_frame) != (last.slot.epoch, last.fixed_frame)
            or self._too_long(frame.slot.index - last.slot.index)
        )

    def _too_long(self, slots: int) -> bool:
        return slots > self.settings.max_gap * self.model.info.rate + 2

    @abstractmethod
    def warm_up(self) -> None:
        """Compile the kernels, so that the first cloud doesn't wait for that."""

    @abstractmethod
    def finish(self) -> list[Result]:
        """End the window, with whatever results are still owed."""

    @abstractmethod
    def abandon(self) -> list[Result]:
        """End the window without running the network, after a step that failed."""

    @abstractmethod
    def _take(self, frame: Frame) -> list[Result]:
        """Put a frame into the window, or raise PstError to refuse it."""

    @abstractmethod
    def _infer(self) -> list[Result]:
        """Run the network on what has been taken."""
