"""The action stream: each person's window, and what the network makes of it."""

from collections import deque
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch

from pst_perception.clouds.odometry import SteadyOdometry
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.registration import between
from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.nn.action import PstActionNet
from pst_perception.nn.graphs import Graphed
from pst_perception.nn.tube_cache import TubeCache
from pst_perception.people.detector import Detector
from pst_perception.people.finder import Finder, PeopleFinder, WholeCloud
from pst_perception.people.person import Person
from pst_perception.stream.base import Stream
from pst_perception.stream.intake import Frame, Reading
from pst_perception.stream.model import ActionModel, load_model
from pst_perception.stream.results import Prediction, Step
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import IDLE, UNKNOWN
from pst_perception.stream.window import Window

SCENE_POINTS = 80_000  # Larger clouds are thinned: this leaves a person at 4.5 m about 1,000 points.
LABEL_MARGIN_M = 0.3  # Who gets labels keeps them until another is this much nearer.
ASKEW = np.cos(np.radians(70))  # Up is off by more than a tilt.
STALL = 1.8 * SECOND  # An action may go on across a break this short,
SAME_PLACE_M = 0.7  # in someone who is found again this near.


@dataclass
class _Due:
    """A result that waits for the network: the window that ends with `row` of the batch."""

    step: Step
    window: Window
    person: Person
    window_start: int
    samples: tuple[np.ndarray, ...]
    row: int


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
        self._whole, self._cache = Graphed(model.network, model.device), None
        self._interval = max(round(model.info.rate / self.settings.window_rate), 1)  # Frames between results
        if isinstance(model.network, PstActionNet):
            self._cache, self._interval = TubeCache(model.network, model.info.window, self.settings.max_people), 1
        self._windows: dict[int, Window] = {}  # By track
        self._detector = open_detector(self.settings.people_model, model.device) if self.settings.find_people else None
        self._finder, self._odometry = self._new_finder(), SteadyOdometry()
        self._doubtful: tuple[Frame, Reading] | None = None  # Its stamp has jumped, and may be a stray.
        self._interrupted: deque[tuple[int, Person]] = deque(maxlen=self.settings.max_people)  # When and who
        self._step: Step | None = None  # The newest
        self._batch: list[tuple[np.ndarray, int, int]] = []
        self._due: list[_Due] = []

    def warm_up(self) -> None:
        info = self.model.info
        if self._cache:
            self._cache.warm_up(info.points)
        else:
            self._whole(torch.zeros(1, info.window, info.points, 3))
        if self._detector:
            self._detector.warm_up()
        self.intake.warm_up()
        if self.settings.fill == "icp":
            between(np.eye(3), np.eye(3), 1)

    def finish(self) -> list[Step]:
        """End every track. A window that never filled gets its one result, with its last frame repeated."""
        steps = self._settle_doubt(None)
        if self._step is None or not self._finder.followed:
            return steps + self.abandon()
        step = Step(self._step.stamp, self._step.frame_id, self._step.up, lost=self._finder.followed)
        for number, window in list(self._windows.items()):
            if window.missing and window.stamps[-1] == step.stamp:
                self._advance(window, step, window.missing)
            self._close(number, step)
        self.abandon()
        return [*steps, step]

    def abandon(self) -> list[Step]:
        last, lost = self._step, self._finder.followed
        self._windows, self._batch, self._due = {}, [], []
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
        if self._windows and self._last and frame.slot.epoch != self._last.slot.epoch:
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
            self._infer()
            for window in self._windows.values():
                self._interrupt(window)
                window.events.mute()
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
        """The nearest `max_people` have a window. One who is hidden keeps theirs for `max_gap`."""
        for number, window in list(self._windows.items()):
            if number in step.lost or self._too_long(slot - window.slot):
                self._close(number, step)
                self._interrupt(window)
        seen = {person.track: person for person in step.people if len(person.points) >= self.settings.min_points}
        known = {number: window.person for number, window in self._windows.items()} | seen
        chosen = sorted(known, key=lambda number: self._rank(known[number], sensor))[: self.settings.max_people]
        for number in sorted(self._windows.keys() - set(chosen)):
            self._close(number, step)
        for number in sorted(seen.keys() & set(chosen)):
            window = self._windows.get(number) or self._open(seen[number], slot, step.stamp)
            window.person = seen[number]
            self._advance(window, step, slot - window.slot)

    def _rank(self, person: Person, sensor: np.ndarray) -> float:
        return float(np.linalg.norm(person.center - sensor)) - LABEL_MARGIN_M * (person.track in self._windows)

    def _status(self, step: Step, points: int) -> str:
        if missing := [self._windows[one.track].missing for one in step.people if one.track in self._windows]:
            return f"the window is filling: {min(missing)} frames to go" if min(missing) else ""
        if step.people or points < self.settings.min_points:
            return f"too few points in range: a person needs min_points = {self.settings.min_points}"
        return "no person is in view"

    def _open(self, person: Person, slot: int, stamp: int) -> Window:
        taken = {window.cache_slot for window in self._windows.values()}
        cache_slot = next(number for number in count() if number not in taken)
        window = self._windows[person.track] = Window(cache_slot, self.model.info, person, slot - 1)
        for then, other in self._interrupted:
            if 0 < stamp - then < STALL and np.linalg.norm(person.center - other.center) < SAME_PLACE_M:
                window.events.mute()
        return window

    def _interrupt(self, window: Window) -> None:
        """What is left of an action after a break must not be taken for another."""
        if not window.events.at_rest:
            self._interrupted.append((window.stamps[-1], window.person))

    def _advance(self, window: Window, step: Step, frames: int) -> None:
        self._batch += window.advance(step.stamp, frames, self.settings.fill)
        if not window.missing and window.time >= window.next_result:
            window.next_result = window.time + self._interval
            row = len(self._batch) - 1
            self._due.append(_Due(step, window, window.person, window.stamps[0], tuple(window.samples), row))

    def _close(self, number: int, step: Step) -> None:
        self._infer()  # Settles its last results, and frees its cache slot for another's frames.
        step.events += self._windows.pop(number).events.finish(step.stamp, self.settings.event_score)

    def _infer(self) -> list[Step]:
        """Completes the steps that `_take` has returned."""
        batch, due, self._batch, self._due = self._batch, self._due, [], []
        if not (batch if self._cache else due):
            return []
        with self.health.timing("network"):
            if self._cache:
                samples, slots, times = zip(*batch, strict=True)
                logits = self._cache.push(torch.from_numpy(np.stack(samples)), slots, times)[[one.row for one in due]]
            else:
                logits = torch.cat([self._whole(torch.from_numpy(np.stack(one.samples))[None]).cpu() for one in due])
            parts = (part.numpy() for part in self.model.info.probabilities(logits))
        for one, scores, background in zip(due, *parts, strict=True):
            prediction = self._predict(one, scores, float(background[0]))
            one.step.predictions.append(prediction)
            activity = 1 - float(background.sum())
            one.step.events += one.window.events.update(prediction, activity, self.settings.event_score)
        return []

    def _predict(self, due: _Due, scores: np.ndarray, idle: float) -> Prediction:
        label, score = self.model.info.classes[scores.argmax()], float(scores.max())
        if score < self.settings.min_score:
            still = self.model.info.background and idle >= self.settings.idle_score
            label, score = (IDLE, idle) if still else (UNKNOWN, score)
        return Prediction(due.step.stamp, due.window_start, due.person, label, score, scores, due.samples)
