"""The action stream: stamped clouds in, results out. Nodes, commands and users' programs all drive it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch

from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.people import PeopleFinder
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.nn.tube_cache import TubeCache
from pst_perception.stream.health import Health
from pst_perception.stream.intake import Frame, Intake
from pst_perception.stream.model import IDLE, UNKNOWN, Model
from pst_perception.stream.results import Person, Prediction, Step
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.track import Track

SCENE_POINTS = 80_000  # Larger clouds are thinned: this leaves a person at 4.5 m about 1,000 points.


@dataclass
class _Due:
    """A result that waits for the network: the window that ends with `row` of the batch."""

    step: Step
    track: Track
    person: Person
    window_start: int
    row: int


class ActionStream:
    """Call `push` for each cloud and `finish` after the last.

    A caller with two threads calls `intake.admit` in one, and `process` and `finish` in the other.
    """

    def __init__(self, model: Model, settings: ActionSettings | None = None, poses: Poses | None = None) -> None:
        self.model, self.settings = model, settings or ActionSettings.parse({})
        self.poses, self.health = poses or Poses(), Health()
        self.intake = Intake(model.info.rate, self.settings, self.poses, self.health)
        self._cache = TubeCache(model.network, model.info.window, self.settings.max_people)
        self._ids = count(1)
        self._tracks: dict[int, Track] = {}
        self._finder = self._new_finder()
        self._last: tuple[Frame, Step] | None = None
        self._batch: list[tuple[np.ndarray, int, int]] = []
        self._due: list[_Due] = []

    def warm_up(self) -> None:
        """Compile the kernels, so that the first cloud doesn't wait for that."""
        self._cache.warm_up(self.model.info.points)
        self._new_finder().update(np.ones((2, 3), np.float32), np.zeros(3), 0)

    def push(self, cloud: Cloud | bytes | memoryview, arrival: int = 0) -> list[Step]:
        """Take a cloud, or a serialised PointCloud2. A bad one is logged and counted in `health`."""
        frame = self.intake.admit(cloud, arrival)
        return self.process([frame]) if frame else []

    def process(self, frames: Sequence[Frame]) -> list[Step]:
        """Run admitted frames through the network as one batch."""
        steps, used, refused = [], 0, 0
        try:
            for frame in frames:
                try:
                    with self.health.timing("decode"):
                        points, pose = self.intake.read(frame, SCENE_POINTS)
                except PstError as error:
                    self.health.refuse(error)
                    refused += 1
                    continue
                if self._breaks_off(frame):
                    self.health.count("restarts")
                    steps += self.finish()
                with self.health.timing("people"):
                    steps.append(self._observe(frame, points, pose))
            self._infer()
            used = len(frames) - refused
        finally:
            self.health.count("used", used)
            self.health.count("dropped", len(frames) - refused - used)
        return steps

    def finish(self) -> list[Step]:
        """End every track. One whose window never filled gets its one result, with its last frame repeated."""
        last, self._last, self._finder = self._last, None, self._new_finder()
        if last is None or not self._tracks:
            return []
        step = Step(last[1].stamp, last[1].frame_id, last[1].up)
        for number, track in list(self._tracks.items()):
            if track.missing and track.stamps[-1] == step.stamp:
                self._advance(track, step, track.missing)
            self._end(number, step)
        return [step]

    def abandon(self) -> list[Step]:
        """End every track without running the network, after a step that failed."""
        lost, self._tracks, self._batch, self._due = list(self._tracks), {}, [], []
        steps = [Step(self._last[1].stamp, self._last[1].frame_id, self._last[1].up, lost=lost)] if self._last else []
        self._last, self._finder = None, self._new_finder()
        return steps

    def _new_finder(self) -> PeopleFinder:
        settings = self.settings
        return PeopleFinder(settings.max_people, settings.min_height, settings.max_gap, self._ids)

    def _breaks_off(self, frame: Frame) -> bool:
        if self._last is None:
            return False
        last = self._last[0]
        same = (frame.slot.epoch, frame.fixed_frame) == (last.slot.epoch, last.fixed_frame)
        return not same or self._too_long(frame.slot.index - last.slot.index)

    def _too_long(self, slots: int) -> bool:
        return slots > self.settings.max_gap * self.model.info.rate + 2

    def _observe(self, frame: Frame, points: np.ndarray, pose: np.ndarray) -> Step:
        stamp, rotation, sensor = frame.cloud.stamp, pose[:3, :3].astype(np.float32), pose[:3, 3]
        upright = points @ rotation.T
        if self.settings.find_people:
            found = self._finder.update(upright, sensor, stamp / SECOND)
            followed = self._finder.chosen
        else:
            found = {next(iter(self._tracks), None) or next(self._ids): np.arange(len(points))}
            followed = set(found)
        step = Step(stamp, frame.cloud.frame_id, self._finder.level[2] @ rotation)
        for number, track in list(self._tracks.items()):
            if number not in followed or self._too_long(frame.slot.index - track.slot):
                self._end(number, step)
                self._finder.tracks.pop(number, None)
                found.pop(number, None)
        for number, members in found.items():
            if len(members) >= self.settings.min_points:
                own = points.T.take(members, axis=1)
                low, high = own.min(1), own.max(1)
                track = self._tracks.get(number) or self._begin(number, frame)
                track.see(Person(number, (low + high) / 2, high - low), upright[members], sensor, self._finder.level)
                step.people.append(track.person)
                self._advance(track, step, frame.slot.index - track.slot)
        self.health.status = self._status(step, len(points), bool(found))
        self._last = frame, step
        return step

    def _status(self, step: Step, points: int, found: bool) -> str:
        if step.people:
            missing = min(self._tracks[person.track].missing for person in step.people)
            return f"the window is filling: {missing} frames to go" if missing else ""
        if found or points < self.settings.min_points:
            return f"too few points in range: a person needs min_points = {self.settings.min_points}"
        return "no person is in view"

    def _begin(self, number: int, frame: Frame) -> Track:
        taken = {track.lane for track in self._tracks.values()}
        track = self._tracks[number] = Track(next(lane for lane in count() if lane not in taken), self.model.info)
        track.slot = frame.slot.index - 1
        return track

    def _advance(self, track: Track, step: Step, frames: int) -> None:
        track.slot += frames
        self._batch += track.advance(step.stamp, frames)
        if not track.missing:
            self._due.append(_Due(step, track, track.person, track.stamps[0], len(self._batch) - 1))

    def _end(self, number: int, step: Step) -> None:
        self._infer()  # Settles its last windows, and frees its lane for another's frames.
        step.lost.append(number)
        step.events += self._tracks.pop(number).events.finish(step.stamp, self.settings.event_score)

    def _infer(self) -> None:
        batch, due, self._batch, self._due = self._batch, self._due, [], []
        if batch:
            with self.health.timing("network"):
                samples, lanes, times = zip(*batch, strict=True)
                logits = self._cache.push(torch.from_numpy(np.stack(samples)), lanes, times)
                scores, background = (part.numpy() for part in self.model.info.probabilities(logits))
            for one in due:
                prediction = self._predict(one, scores[one.row], float(background[one.row, 0]))
                one.step.predictions.append(prediction)
                activity = 1 - float(background[one.row].sum())
                one.step.events += one.track.events.update(prediction, activity, self.settings.event_score)

    def _predict(self, due: _Due, scores: np.ndarray, idle: float) -> Prediction:
        label, score = self.model.info.classes[scores.argmax()], float(scores.max())
        if self.model.info.background and idle >= self.settings.idle_score:
            label, score = IDLE, idle
        elif score < self.settings.min_score:
            label = UNKNOWN
        return Prediction(due.step.stamp, due.window_start, due.person, label, score, scores)
