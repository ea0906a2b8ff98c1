"""The action stream: from a cloud to its people, and from their windows to labels."""

from contextlib import nullcontext

import numpy as np
import torch

from pst_perception.clouds.odometry import SteadyOdometry
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.registration import between
from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.people.detector import Detector
from pst_perception.people.finder import Finder, PeopleFinder, WholeCloud
from pst_perception.stream.base import Stream
from pst_perception.stream.intake import Frame, Reading
from pst_perception.stream.labeller import STALL, Labeller
from pst_perception.stream.model import ActionModel, load_model
from pst_perception.stream.results import Step
from pst_perception.stream.settings import ActionSettings

SCENE_POINTS = 80_000  # Larger clouds are thinned: this leaves a person at 4.5 m about 1,000 points.
ASKEW = np.cos(np.radians(70))  # Up is off by more than a tilt.


def open_detector(name: str, device: torch.device) -> Detector:
    model = load_model(name, device, "people")
    return Detector(model.network, model.info.network)


class ActionStream(Stream[Step]):
    model: ActionModel
    settings: ActionSettings

    def __init__(self, model: ActionModel, settings: ActionSettings | None = None, poses: Poses | None = None) -> None:
        super().__init__(model, settings or ActionSettings.parse({}), poses)
        if model.info.tracked:
            raise PstError(f"'{model.name}' follows points by their order, which a sensor's clouds don't keep")
        self._labeller = Labeller(model, self.settings)
        self._detector = open_detector(self.settings.people_model, model.device) if self.settings.find_people else None
        self._finder, self._odometry = self._new_finder(), SteadyOdometry()
        self._doubtful: tuple[Frame, Reading] | None = None  # Its stamp has jumped, and may be a stray.
        self._step: Step | None = None  # The newest

    def warm_up(self) -> None:
        self._labeller.warm_up()
        if self._detector:
            self._detector.warm_up()
        self.intake.warm_up()
        if self.settings.fill == "icp":
            between(np.eye(3), np.eye(3), 1)

    def finish(self) -> list[Step]:
        """End every track."""
        steps = self._settle_doubt(None)
        if self._step is None or not self._finder.followed:
            return steps + self.abandon()
        step = Step(self._step.stamp, self._step.frame_id, self._step.up, lost=self._finder.followed)
        self._labeller.finish(step, self.settings)
        self.abandon()
        return [*steps, step]

    def abandon(self) -> list[Step]:
        last, lost = self._step, self._finder.followed
        self._labeller.abandon()
        self._last = self._step = self._doubtful = None
        self._finder, self._odometry = self._new_finder(), SteadyOdometry()
        return [Step(last.stamp, last.frame_id, last.up, lost=lost)] if last and lost else []

    def _new_finder(self) -> Finder:
        if self._detector:
            return PeopleFinder(self._detector, self.settings.min_height, self._ids)
        return WholeCloud(self.settings.min_points, self._ids)

    def _take(self, frame: Frame) -> list[Step]:
        with self.health.timing("decode"):
            reading = self.intake.read(frame, SCENE_POINTS)
        steps = self._settle_doubt(frame)
        if self._last and frame.slot.epoch != self._last.slot.epoch and not self.restarts.brief:
            self._doubtful = frame, reading
            return steps
        return steps + self._observe(frame, reading)

    def _settle_doubt(self, following: Frame | None) -> list[Step]:
        """A frame whose stamp has jumped is dropped if the next one goes on from before the jump."""
        doubtful, self._doubtful = self._doubtful, None
        if doubtful and following and self._last and following.slot.epoch == self._last.slot.epoch:
            self.health.count("used", -1)
            self.health.count("dropped")
            return []
        return self._observe(*doubtful) if doubtful else []

    def _observe(self, frame: Frame, reading: Reading) -> list[Step]:
        if self._step and self._breaks(frame) and 0 < frame.cloud.stamp - self._step.stamp < STALL:
            self._labeller.stall(self.settings)
        steps = self._follow(frame)
        with self.health.timing("people"):
            self._step = self._find_people(frame, reading)
        self._fill_windows(self._step, frame.slot.index, reading.origin)
        self.health.status = self._status(self._step, len(reading.points))
        return [*steps, self._step]

    def _find_people(self, frame: Frame, reading: Reading) -> Step:
        cloud, before = frame.cloud, self._finder.followed
        pose = self._odometry.steady(reading.pose, cloud.stamp / SECOND)
        people = [one.moved(reading.origin) for one in self._finder.find(reading.points, pose, cloud.stamp / SECOND)]
        if self._finder.level[2, 2] < ASKEW:
            self.health.say(f"The view of '{cloud.frame_id}' is on its side or upside down. That is corrected.")
        lost = sorted(set(before) - set(self._finder.followed))
        return Step(cloud.stamp, cloud.frame_id, self._finder.level[2] @ pose[:3, :3], people, lost)

    def _fill_windows(self, step: Step, slot: int, sensor: np.ndarray) -> None:
        """Someone who is hidden keeps their window for `max_gap`."""
        for number, window in list(self._labeller.windows.items()):
            if number in step.lost or self._too_long(slot - window.slot):
                self._labeller.lose(number, step, self.settings)
        self._labeller.add(step, slot, sensor, self.settings)

    def _status(self, step: Step, points: int) -> str:
        windows = self._labeller.windows
        if missing := [windows[person.track].missing for person in step.people if person.track in windows]:
            return f"the window is filling: {min(missing)} frames to go" if min(missing) else ""
        if step.people or points < self.settings.min_points:
            return f"too few points in range: a person needs min_points = {self.settings.min_points}"
        return "no person is in view"

    def _infer(self) -> list[Step]:
        """Completes the steps that `_take` has returned."""
        with self.health.timing("network") if self._labeller.has_work else nullcontext():
            self._labeller.infer(self.settings)
        return []
