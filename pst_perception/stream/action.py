"""The action stream: each person's window, and what the network makes of it."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import torch

from pst_perception.clouds.people import PeopleFinder
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.registration import between
from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.nn.action import PstActionNet
from pst_perception.nn.graphs import Graphed
from pst_perception.nn.tube_cache import TubeCache
from pst_perception.stream.base import Stream
from pst_perception.stream.intake import Frame
from pst_perception.stream.model import ActionModel
from pst_perception.stream.results import Person, Prediction, Step
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import IDLE, UNKNOWN
from pst_perception.stream.track import Track

SCENE_POINTS = 80_000  # Larger clouds are thinned: this leaves a person at 4.5 m about 1,000 points.


@dataclass
class _Due:
    """A result that waits for the network: the window that ends with `row` of the batch."""

    step: Step
    track: Track
    person: Person
    window_start: int
    window: tuple[np.ndarray, ...]
    row: int
    alive: bool  # Otherwise it may be furniture.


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
        self._ids = count(1)
        self._tracks: dict[int, Track] = {}
        self._finder = self._new_finder()
        self._step: Step | None = None  # The newest
        self._batch: list[tuple[np.ndarray, int, int]] = []
        self._due: list[_Due] = []

    def warm_up(self) -> None:
        info = self.model.info
        if self._cache:
            self._cache.warm_up(info.points)
        else:
            self._whole(torch.zeros(1, info.window, info.points, 3))
        PeopleFinder(1, 1, 1, count()).warm_up()
        self.intake.warm_up()
        if self.settings.fill == "icp":
            between(np.eye(3), np.eye(3), 1)

    def finish(self) -> list[Step]:
        """End every track. One whose window never filled gets its one result, with its last frame repeated."""
        if self._step is None or not self._tracks:
            return self.abandon()
        step = Step(self._step.stamp, self._step.frame_id, self._step.up)
        for number, track in list(self._tracks.items()):
            if track.missing and track.stamps[-1] == step.stamp:
                self._advance(track, step, track.missing)
            self._end(number, step)
        self.abandon()
        return [step]

    def abandon(self) -> list[Step]:
        last, lost = self._step, list(self._tracks)
        self._tracks, self._batch, self._due = {}, [], []
        self._last, self._step, self._finder = None, None, self._new_finder()
        return [Step(last.stamp, last.frame_id, last.up, lost=lost)] if last and lost else []

    def _new_finder(self) -> PeopleFinder:
        settings = self.settings
        return PeopleFinder(settings.max_people, settings.min_height, settings.max_gap, self._ids)

    def _take(self, frame: Frame) -> list[Step]:
        with self.health.timing("decode"):
            reading = self.intake.read(frame, SCENE_POINTS)
        steps = self._follow(frame)
        with self.health.timing("people"):
            self._step = self._observe(frame, reading.points, reading.pose)
        return [*steps, self._step]

    def _observe(self, frame: Frame, points: np.ndarray, pose: np.ndarray) -> Step:
        stamp, rotation, sensor = frame.cloud.stamp, pose[:3, :3].astype(np.float32), pose[:3, 3]
        if self.settings.find_people:
            found = self._finder.update(points, rotation, sensor, stamp / SECOND)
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
                track = self._tracks.get(number) or self._begin(number, frame)
                track.see(number, points.take(members, 0), pose, self._finder.level)
                step.people.append(track.person)
                self._advance(track, step, frame.slot.index - track.slot)
        self.health.status = self._status(step, len(points), bool(found))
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
        self._batch += track.advance(step.stamp, frames, self.settings.fill)
        if not track.missing and track.time >= track.next_result:
            track.next_result, row = track.time + self._interval, len(self._batch) - 1
            alive = not self.settings.find_people or self._finder.is_alive(track.person.track)
            self._due.append(_Due(step, track, track.person, track.stamps[0], tuple(track.samples), row, alive))

    def _end(self, number: int, step: Step) -> None:
        self._infer()  # Settles its last windows, and frees its lane for another's frames.
        step.lost.append(number)
        step.events += self._tracks.pop(number).events.finish(step.stamp, self.settings.event_score)

    def _infer(self) -> list[Step]:
        """Completes the steps that `_take` has returned."""
        batch, due, self._batch, self._due = self._batch, self._due, [], []
        if not (batch if self._cache else due):
            return []
        with self.health.timing("network"):
            if self._cache:
                samples, lanes, times = zip(*batch, strict=True)
                logits = self._cache.push(torch.from_numpy(np.stack(samples)), lanes, times)[[one.row for one in due]]
            else:
                logits = torch.cat([self._whole(torch.from_numpy(np.stack(one.window))[None]).cpu() for one in due])
            parts = (part.numpy() for part in self.model.info.probabilities(logits))
        for one, scores, background in zip(due, *parts, strict=True):
            prediction = self._predict(one, scores, float(background[0]))
            one.step.predictions.append(prediction)
            activity = (1 - float(background.sum())) * one.alive
            one.step.events += one.track.events.update(prediction, activity, self.settings.event_score)
        return []

    def _predict(self, due: _Due, scores: np.ndarray, idle: float) -> Prediction:
        label, score = self.model.info.classes[scores.argmax()], float(scores.max())
        if not due.alive:
            label, score = IDLE, 1.0
        elif score < self.settings.min_score:
            still = self.model.info.background and idle >= self.settings.idle_score
            label, score = (IDLE, idle) if still else (UNKNOWN, score)
        return Prediction(due.step.stamp, due.window_start, due.person, label, score, scores, due.window)
