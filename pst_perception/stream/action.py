"""The action stream: read, find people, fill their windows, embed, classify, and detect events."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from pst_perception.clouds.odometry import SteadyOdometry
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.registration import between
from pst_perception.clouds.wire import SECOND
from pst_perception.people.detector import Detector
from pst_perception.people.finder import Finder, PeopleFinder, WholeCloud
from pst_perception.people.person import Person
from pst_perception.stream.base import ModelStream
from pst_perception.stream.classifier import Classifier
from pst_perception.stream.embedder import Embedded, open_embedder
from pst_perception.stream.events import STALL, Events
from pst_perception.stream.frames import Frame, Reading
from pst_perception.stream.model import ActionModel, load_model
from pst_perception.stream.results import Step
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.windows import Advance, WindowChanges, Windows

MIN_UPRIGHT_COSINE = np.cos(np.radians(70))  # Under this, up was off by more than a tilt.


class Observation(NamedTuple):
    """All that a cloud shows before the action network has run."""

    step: Step  # Its people and lost tracks
    changes: WindowChanges


def open_detector(name: str, device: torch.device) -> Detector:
    model = load_model(name, device, "people")
    return Detector(model.network, model.info.network)


class ActionStream(ModelStream[Step]):
    model: ActionModel
    settings: ActionSettings
    max_points = 80_000  # This leaves a person at 4.5 m about 1,000 points.

    def __init__(self, model: ActionModel, settings: ActionSettings, poses: Poses | None = None) -> None:
        super().__init__(model, settings, poses)
        self._detector = open_detector(settings.people_model, model.device) if settings.find_people else None
        if self._detector:
            self.intake.device = model.device
        self._finder = self._new_finder()
        self._odometry = SteadyOdometry()
        self._embedder = open_embedder(model, settings)
        self._windows = Windows(model.info, self._embedder.result_interval)
        self._classifier = Classifier(model)
        self._events = Events(model.info)
        self._doubtful: Reading | None = None  # Its stamp has jumped, and may be a stray.
        self._newest: Step | None = None

    def _step(self, readings: list[Reading]) -> list[Step]:
        observations = [one for reading in readings for one in self._observe_unless_stray(reading)]
        return self._conclude(observations)

    def _observe(self, reading: Reading) -> list[Observation]:
        ending = self._break_off(reading.frame) if self._breaks(reading.frame) else []
        self._follow(reading.frame)
        step = self._find_people(reading)
        changes = self._fill_windows(step, reading)
        self._newest = step
        self.health.status = self._status(step, reading.count)
        return [*ending, Observation(step, changes)]

    def _conclude(self, observations: list[Observation]) -> list[Step]:
        """The network runs once, on the frames of all observations."""
        embedded = iter(self._embed([advance for one in observations for advance in one.changes.advances]))
        steps = []
        for step, changes in observations:
            own = list(islice(embedded, len(changes.advances)))
            people = _with_joints(step.people, own)
            predictions = self._classifier.classify(own, self.settings)
            events = self._events.update(step.stamp, changes, predictions, self.settings.event_score)
            steps.append(replace(step, people=people, predictions=predictions, events=events))
        return steps

    def warm_up(self) -> None:
        super().warm_up()
        self._embedder.warm_up()
        if self._detector:
            self._detector.warm_up()
        if self.settings.fill == "icp":
            between(np.eye(3), np.eye(3), 1)

    def finish(self) -> list[Step]:
        """End every track."""
        observations = self._settle_doubt(None) + self._end_tracks(complete=True)
        super().abandon()
        return self._conclude(observations)

    def abandon(self) -> list[Step]:
        super().abandon()
        self._doubtful = None
        self._events = Events(self.model.info)
        return [one.step for one in self._end_tracks(complete=False)]

    def _observe_unless_stray(self, reading: Reading) -> list[Observation]:
        """A frame whose stamp has jumped waits for the next."""
        observations = self._settle_doubt(reading.frame)
        if self._last and reading.frame.slot.epoch != self._last.slot.epoch and not self.restarts.brief:
            self._doubtful = reading
            return observations
        return observations + self._observe(reading)

    def _settle_doubt(self, following: Frame | None) -> list[Observation]:
        """The frame that waits is dropped if the `following` one goes on from before the jump."""
        doubtful = self._doubtful
        self._doubtful = None
        if doubtful and following and self._last and following.slot.epoch == self._last.slot.epoch:
            self.health.count("used", -1)
            self.health.count("dropped")
            return []
        return self._observe(doubtful) if doubtful else []

    def _break_off(self, frame: Frame) -> list[Observation]:
        """A window that is cut short when it has hardly begun gets no result."""
        stalled = self._newest is not None and 0 < frame.stamp - self._newest.stamp < STALL
        return self._end_tracks(complete=not self.restarts.brief, stalled=stalled)

    def _end_tracks(self, complete: bool, stalled: bool = False) -> list[Observation]:
        """An action during which the sensor `stalled` can't be judged, and gives no event."""
        newest = self._newest
        lost = self._finder.followed
        advances = self._windows.fill_up(newest.stamp, self.settings.fill) if newest and complete else []
        closings = self._windows.close_all(judged=complete and not stalled, interrupted=stalled)
        self._newest = None
        self._finder = self._new_finder()
        self._odometry = SteadyOdometry()
        if not (newest and lost):
            return []
        return [Observation(replace(newest, people=[], lost=lost), WindowChanges(advances, closings))]

    def _new_finder(self) -> Finder:
        if self._detector:
            return PeopleFinder(self._detector, self.settings.min_height, self._ids)
        return WholeCloud(self.settings.min_points, self._ids)

    def _find_people(self, reading: Reading) -> Step:
        frame = reading.frame
        seconds = frame.stamp / SECOND
        followed_before = self._finder.followed
        with self.health.timing("people"):
            pose = self._odometry.steady(reading.pose, seconds)
            people = [one.moved(reading.origin) for one in self._finder.find(reading.device_points, pose, seconds)]
        if self._finder.level[2, 2] < MIN_UPRIGHT_COSINE:
            self.health.say(f"The view of '{frame.frame_id}' is on its side or upside down. That is corrected.")
        lost = sorted(set(followed_before) - set(self._finder.followed))
        up = self._finder.level[2] @ pose[:3, :3]
        fixed_frame = frame.fixed_frame or frame.frame_id
        return Step(frame.stamp, frame.frame_id, up, fixed_frame, reading.to_fixed, people, lost)

    def _fill_windows(self, step: Step, reading: Reading) -> WindowChanges:
        """Someone who is hidden keeps their window for `max_gap`."""
        slot = reading.frame.slot.index
        windows = self._windows.by_track.items()
        gone = {track for track, window in windows if track in step.lost or self.is_too_long(slot - window.slot)}
        return self._windows.update(step.people, gone, step.stamp, slot, reading.origin, self.settings)

    def _embed(self, advances: list[Advance]) -> list[Embedded]:
        if not advances:
            return []
        with self.health.timing("network"):
            return self._embedder.embed(advances)

    def _status(self, step: Step, points: int) -> str:
        windows = self._windows.by_track
        if missing := [windows[person.track].missing for person in step.people if person.track in windows]:
            return f"the window is filling: {min(missing)} frames to go" if min(missing) else ""
        if step.people or points < self.settings.min_points:
            return f"too few points in range: a person needs min_points = {self.settings.min_points}"
        return "no person is in view"


def _with_joints(people: list[Person], embedded: list[Embedded]) -> list[Person]:
    windowed = {one.advance.person.track: one.advance.person for one in embedded}
    return [windowed.get(person.track, person) for person in people]
