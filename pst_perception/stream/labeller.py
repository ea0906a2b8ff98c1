"""Who has a window, and what the action network makes of it."""

from collections import deque
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch

from pst_perception.clouds.wire import SECOND
from pst_perception.nn.action import PstActionNet
from pst_perception.nn.graphs import Graphed
from pst_perception.nn.tube_cache import TubeCache
from pst_perception.people.person import Person
from pst_perception.stream.model import ActionModel
from pst_perception.stream.results import Prediction, Step
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import IDLE, UNKNOWN
from pst_perception.stream.window import Window

MARGIN_M = 0.3  # Who has a window keeps it until another is this much nearer.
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


class Labeller:
    """Frames gather in a batch, and `infer` adds their predictions and events to their steps.

    Each call is given the settings, as some of them change while a stream runs.
    """

    def __init__(self, model: ActionModel, settings: ActionSettings) -> None:
        self.model = model
        self.windows: dict[int, Window] = {}  # By track
        self._whole = Graphed(model.network, model.device)
        self._cache: TubeCache | None = None
        self._interval = max(round(model.info.rate / settings.window_rate), 1)  # Frames between results
        if isinstance(model.network, PstActionNet):
            self._cache = TubeCache(model.network, model.info.window, settings.max_people)
            self._interval = 1
        self._interrupted: deque[tuple[int, Person]] = deque(maxlen=settings.max_people)  # When and who
        self._batch: list[tuple[np.ndarray, int, int]] = []
        self._due: list[_Due] = []

    @property
    def has_work(self) -> bool:
        return bool(self._batch if self._cache else self._due)

    def warm_up(self) -> None:
        info = self.model.info
        if self._cache:
            self._cache.warm_up(info.points)
        else:
            self._whole(torch.zeros(1, info.window, info.points, 3))

    def add(self, step: Step, slot: int, sensor: np.ndarray, settings: ActionSettings) -> None:
        """The `max_people` who are nearest to the `sensor` have a window."""
        seen = {person.track: person for person in step.people if len(person.points) >= settings.min_points}
        known = {number: window.person for number, window in self.windows.items()} | seen
        ranks = {
            number: np.linalg.norm(person.center - sensor) - MARGIN_M * (number in self.windows)
            for number, person in known.items()
        }
        chosen = set(sorted(ranks, key=ranks.__getitem__)[: settings.max_people])
        for number in sorted(self.windows.keys() - chosen):
            self._close(number, step, settings)
        for number in sorted(seen.keys() & chosen):
            window = self.windows.get(number) or self._open(seen[number], slot, step.stamp)
            window.person = seen[number]
            self._advance(window, step, slot - window.slot, settings)

    def lose(self, number: int, step: Step, settings: ActionSettings) -> None:
        """End the window of someone who is gone or hidden."""
        self._note_break(self._close(number, step, settings))

    def stall(self, settings: ActionSettings) -> None:
        """The sensor has paused. An action that was under way can't be judged, and gives no event."""
        self.infer(settings)
        for window in self.windows.values():
            self._note_break(window)
            window.events.mute()

    def finish(self, step: Step, settings: ActionSettings) -> None:
        """End every window. One that never filled gets its one result, with its last frame repeated."""
        for number, window in list(self.windows.items()):
            if window.missing and window.stamps[-1] == step.stamp:
                self._advance(window, step, window.missing, settings)
            self._close(number, step, settings)

    def abandon(self) -> None:
        self.windows, self._batch, self._due = {}, [], []

    def infer(self, settings: ActionSettings) -> None:
        busy, batch, due = self.has_work, self._batch, self._due
        self._batch, self._due = [], []
        if not busy:
            return
        if self._cache:
            samples, slots, times = zip(*batch, strict=True)
            logits = self._cache.push(torch.from_numpy(np.stack(samples)), slots, times)[[one.row for one in due]]
        else:
            logits = torch.cat([self._whole(torch.from_numpy(np.stack(one.samples))[None]).cpu() for one in due])
        parts = (part.numpy() for part in self.model.info.probabilities(logits))
        for one, scores, background in zip(due, *parts, strict=True):
            prediction = self._predict(one, scores, float(background[0]), settings)
            one.step.predictions.append(prediction)
            activity = 1 - float(background.sum())
            one.step.events += one.window.events.update(prediction, activity, settings.event_score)

    def _open(self, person: Person, slot: int, stamp: int) -> Window:
        taken = {window.cache_slot for window in self.windows.values()}
        cache_slot = next(number for number in count() if number not in taken)
        window = self.windows[person.track] = Window(cache_slot, self.model.info, person, slot - 1)
        for then, other in self._interrupted:
            if 0 < stamp - then < STALL and np.linalg.norm(person.center - other.center) < SAME_PLACE_M:
                window.events.mute()
        return window

    def _note_break(self, window: Window) -> None:
        """What is left of an action after a break must not be taken for another."""
        if not window.events.at_rest:
            self._interrupted.append((window.stamps[-1], window.person))

    def _advance(self, window: Window, step: Step, frames: int, settings: ActionSettings) -> None:
        self._batch += window.advance(step.stamp, frames, settings.fill)
        if not window.missing and window.time >= window.next_result:
            window.next_result = window.time + self._interval
            row = len(self._batch) - 1
            self._due.append(_Due(step, window, window.person, window.stamps[0], tuple(window.samples), row))

    def _close(self, number: int, step: Step, settings: ActionSettings) -> Window:
        self.infer(settings)  # Settles its last results, and frees its cache slot for another's frames.
        window = self.windows.pop(number)
        step.events += window.events.finish(step.stamp, settings.event_score)
        return window

    def _predict(self, due: _Due, scores: np.ndarray, idle: float, settings: ActionSettings) -> Prediction:
        label, score = self.model.info.classes[scores.argmax()], float(scores.max())
        if score < settings.min_score:
            still = self.model.info.background and idle >= settings.idle_score
            label, score = (IDLE, idle) if still else (UNKNOWN, score)
        return Prediction(due.step.stamp, due.window_start, due.person, label, score, scores, due.samples)
