"""Turning each person's run of predictions into one event for each performed action."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pst_perception.clouds.wire import SECOND
from pst_perception.people.person import Person
from pst_perception.people.skeleton import Ray, pointing
from pst_perception.stream.falls import FALL, LAST_SIGHT, Descent
from pst_perception.stream.results import Event, Prediction
from pst_perception.stream.specs import IDLE, ActionInfo
from pst_perception.stream.windows import Window, WindowChanges

ACTIVE = 0.5  # The probability of some action from which a window joins an episode
PAUSE = 0.3 * SECOND  # Without such a window, the episode is over.
STEADY_PAUSE = 1.5 * SECOND  # Likewise for a steady class, whose event needn't wait for the end
SHORTEST = 0.4 * SECOND  # An episode that is active for less is a flicker.
STEADY_SHORTEST = 1.0 * SECOND  # Likewise for a steady class: a step or two is no walk.
UNSEEN = SHORTEST / 2  # One that is under way in a person's first window counts as so much longer.
TRAILING_SHARE = 0.6  # Of a window. What trails an announced action is mostly its last part leaving the window.
STALL = 1.8 * SECOND  # An action may go on across a break this short,
SAME_PLACE_M = 0.7  # in someone who is found again this near.
REMEMBERED_BREAKS = 64
POINT = "point"  # The class whose events have a ray


class Events:
    """Has a detector for each window. What is left of an action after a break must not be taken for another."""

    def __init__(self, info: ActionInfo) -> None:
        self.info = info
        self._detectors: dict[Window, list[EventDetector]] = {}
        self._breaks: deque[tuple[int, Person]] = deque(maxlen=REMEMBERED_BREAKS)  # When, and who was acting

    def update(
        self, stamp: int, changes: WindowChanges, predictions: Sequence[Prediction], threshold: float
    ) -> list[Event]:
        """`predictions` are those of the advances that are due."""
        for closing in changes.closings:
            window = closing.window
            if closing.interrupted and not self._detectors[window][0].at_rest:
                self._breaks.append((window.stamps[-1], window.person))
        for advance in changes.advances:
            if advance.window not in self._detectors:
                self._detectors[advance.window] = self._new_detectors(stamp, advance.person)

        events: list[Event] = []
        unjudged = {closing.window for closing in changes.closings if not closing.judged}
        due = [advance.window for advance in changes.advances if advance.due]
        for window, prediction in zip(due, predictions, strict=True):
            if window not in unjudged:
                events += (
                    one for detector in self._detectors[window] for one in detector.update(prediction, threshold)
                )
        for closing in changes.closings:
            detectors = self._detectors.pop(closing.window)
            if closing.judged:
                events += (one for detector in detectors for one in detector.finish(stamp, threshold))
        return events

    def _new_detectors(self, stamp: int, person: Person) -> list["EventDetector"]:
        """Steady classes have their own, so that walking up to a chair doesn't blur the sitting down."""
        resumes = any(
            0 < stamp - then < STALL and np.linalg.norm(person.center - other.center) < SAME_PLACE_M
            for then, other in self._breaks
        )
        classes, steady = self.info.classes, self.info.steady
        seconds = self.info.window / self.info.rate
        detectors = [EventDetector(classes, seconds, resumes, ignored=steady)]
        if steady:
            others = set(classes) - set(steady)
            walking = EventDetector(classes, seconds, ignored=others, pause=STEADY_PAUSE, shortest=STEADY_SHORTEST)
            detectors.append(walking)
        return detectors


class EventDetector:
    """An episode is judged by its mean scores when it ends, or when it has lasted as long as a window.

    If it goes on, each further stretch is judged likewise, and is an event only if its class is another. A fall has
    its own rules.
    """

    def __init__(
        self,
        classes: Sequence[str],
        window_seconds: float,
        muted: bool = False,
        ignored: Collection[str] = (),
        pause: float = PAUSE,
        shortest: float = SHORTEST,
    ) -> None:
        self.resting_labels = {IDLE, *ignored}
        self.ignored = np.array([name in ignored for name in classes])  # They count as no action.
        self.classes = classes
        self.longest = window_seconds * SECOND
        self.pause = pause
        self.shortest = min(shortest, self.longest)
        self.stretch: list[Prediction] = []
        self.active_time = 0.0  # Of the stretch, without its gaps
        self.last_stamp: int | None = None
        self.recent: list[Prediction] = []  # Of the last SHORTEST, active or not
        self.last_active = 0
        self.announced: str | None = None
        self.muted = muted  # A part of the first episode is missing, so it isn't judged.
        self.at_rest = False  # Whether the last window was idle
        self.descent = Descent()
        self.watches_falls = FALL in classes and FALL not in ignored

    def update(self, prediction: Prediction, threshold: float) -> list[Event]:
        now = prediction.stamp
        before = self.last_stamp
        self.last_stamp = now
        activity = self._activity(prediction)
        self.at_rest = prediction.label in self.resting_labels
        if self.watches_falls:
            self.descent.update(prediction)
        if self.muted:
            self.muted = activity >= ACTIVE
            return []
        self.recent = [*(one for one in self.recent if one.stamp >= now - SHORTEST), prediction]
        if activity >= ACTIVE:
            if before is None:
                self.active_time = UNSEEN
            else:
                self.active_time = self.active_time + now - before if self.stretch else 0
            self.stretch.append(prediction)
            self.last_active = now
            has_lasted = now - self.stretch[0].stamp >= SHORTEST
            if has_lasted and (fall := self._fall(now, self.recent, self.descent.doubt * (1 - threshold))):
                return fall
            return self._judge(now, threshold) if now - self.stretch[0].stamp >= self.longest else []
        if now - self.last_active < self.pause:
            return []
        events = self._judge(now, threshold)
        self.announced = None
        return events

    def finish(self, now: int, threshold: float) -> list[Event]:
        """The track has ended. An episode that this cuts short is no flicker.

        Who falls is often lost among furniture before the fall is sure, so the last sight of them counts.
        """
        fall = self._fall(now, self.recent[-LAST_SIGHT:], self.descent.lost_doubt * (1 - threshold))
        return fall or self._judge(now, threshold, cut_short=now == self.last_active)

    def _activity(self, prediction: Prediction) -> float:
        return prediction.activity - float(_probabilities(prediction)[self.ignored].sum())

    def _fall(self, now: int, predictions: Sequence[Prediction], doubt: float) -> list[Event]:
        """Announce one, if that is still to do and the `predictions` leave no more than that `doubt` of it."""
        if not self.watches_falls or self.announced == FALL or not predictions:
            return []
        score = float(np.mean([_probabilities(one)[self.classes.index(FALL)] for one in predictions]))
        return [self._announce(now, predictions, FALL, score)] if 1 - score <= doubt else []

    def _judge(self, now: int, threshold: float, cut_short: bool = False) -> list[Event]:
        stretch = self.stretch
        self.stretch = []
        if not stretch:
            return []
        needed = TRAILING_SHARE * self.longest if self.announced else 0 if cut_short else self.shortest
        scores = np.mean([prediction.scores for prediction in stretch], axis=0) * ~self.ignored
        label = self.classes[int(scores.argmax())]
        if self.active_time < needed or scores.max() < threshold or label in (self.announced, FALL):
            return []
        event = self._announce(now, stretch, label, scores.max())
        return [replace(event, end=stretch[-1].stamp) if cut_short else event]

    def _announce(self, now: int, stretch: Sequence[Prediction], label: str, score: float) -> Event:
        self.announced = label
        start, end = ((one.window_start + one.stamp) // 2 for one in (stretch[0], stretch[-1]))
        return Event(
            now, start, end, stretch[-1].person, label, float(score), _ray(stretch) if label == POINT else None
        )


def _probabilities(prediction: Prediction) -> np.ndarray:
    """Its scores, less the even share of the background's probability that each holds."""
    return prediction.scores - (1 - prediction.activity) / len(prediction.scores)


def _ray(stretch: Sequence[Prediction]) -> Ray | None:
    """In the frame of the stretch's last cloud."""
    skeletons = [one.person.joints for one in stretch if one.person.joints is not None]
    if not skeletons:
        return None
    origin, direction = pointing(np.array(skeletons))
    to_cloud = stretch[-1].person.to_cloud
    return Ray(to_cloud[:3, :3] @ origin + to_cloud[:3, 3], to_cloud[:3, :3] @ direction)
