"""Turning one person's run of window results into one event for each performed action."""

from collections.abc import Sequence

import numpy as np

from pst_perception.clouds.wire import SECOND
from pst_perception.stream.results import Event, Prediction
from pst_perception.stream.specs import IDLE

ACTIVE = 0.5  # The probability of some action from which a window joins an episode
PAUSE = 0.3 * SECOND  # Without such a window, the episode is over.
SHORTEST = 0.4 * SECOND  # A shorter episode is a flicker.


class EventDetector:
    """An episode is judged by its mean scores when it ends, or when it has lasted as long as a window.

    If it goes on, each further stretch is judged likewise, and is an event only if its class is another.
    """

    def __init__(self, classes: Sequence[str], window_seconds: float) -> None:
        self.classes, self.longest = classes, window_seconds * SECOND
        self.stretch: list[Prediction] = []
        self.last_active = 0
        self.announced: str | None = None
        self.muted = False  # Until the next pause
        self.at_rest = False  # Whether the last window was idle

    def mute(self) -> None:
        """A part of this episode is missing, so it isn't judged."""
        self.stretch = []
        self.muted = True

    def update(self, prediction: Prediction, activity: float, threshold: float) -> list[Event]:
        now = prediction.stamp
        self.at_rest = prediction.label == IDLE
        if self.muted:
            self.muted = activity >= ACTIVE
            return []
        if activity >= ACTIVE:
            self.stretch.append(prediction)
            self.last_active = now
            return self._judge(now, threshold) if now - self.stretch[0].stamp >= self.longest else []
        if now - self.last_active < PAUSE:
            return []
        events = self._judge(now, threshold)
        self.announced = None
        return events

    def finish(self, now: int, threshold: float) -> list[Event]:
        """The track has ended. An episode that this cuts short is no flicker."""
        return self._judge(now, threshold, cut_short=now == self.last_active)

    def _judge(self, now: int, threshold: float, cut_short: bool = False) -> list[Event]:
        stretch, self.stretch = self.stretch, []
        if not stretch:
            return []
        first, last = stretch[0], stretch[-1]
        # What trails an announced action is mostly its last part leaving the window.
        needed = 0.6 * self.longest if self.announced else 0 if cut_short else SHORTEST
        scores = np.mean([prediction.scores for prediction in stretch], axis=0)
        label, score = self.classes[scores.argmax()], float(scores.max())
        if last.stamp - first.stamp < needed or score < threshold or label == self.announced:
            return []
        self.announced = label
        start, end = ((one.window_start + one.stamp) // 2 for one in (first, last))
        return [Event(now, start, last.stamp if cut_short else end, last.person, label, score)]
