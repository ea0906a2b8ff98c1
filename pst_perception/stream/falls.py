"""How sure a fall must be. It is an alarm, so it must be surer than other events, and can't wait for its end.

A doubt here is a share of that which the threshold for events allows.
"""

from collections import deque

import numpy as np

from pst_perception.clouds.wire import SECOND
from pst_perception.people.skeleton import Posture
from pst_perception.stream.results import Prediction

FALL = "fall"
DOUBT = 0.2
# For someone who goes down suddenly, by their posture. A quick bend begins like a fall, but doesn't end lying.
SUDDEN_DOUBTS: dict[Posture, float] = {"standing": DOUBT, "sitting": 0.4, "unknown": 0.4, "lying": 1.0}
SUDDEN_LOST_DOUBT = 1.0  # If they are lost from sight in that
LAST_SIGHT = 2  # So many predictions tell whether someone who is lost was falling. One alone may be a flicker.
SUNK_M, HISTORY = 0.1, 2.5 * SECOND  # Who has sunk by less, in that time before the window, goes down suddenly.
STRAY_SHARE = 0.02  # Of a frame's points, that may lie over its top


class Descent:
    """The end of lying down looks like a fall within one window, but it began before that window."""

    def __init__(self) -> None:
        self._tops: deque[tuple[int, float]] = deque()  # Of each window's first frame, with the window's stamp
        self._posture: Posture = "unknown"

    def update(self, prediction: Prediction) -> None:
        heights = np.sort(prediction.window[0][:, 2])
        self._tops.append((prediction.stamp, float(heights[-1 - int(STRAY_SHARE * len(heights))])))
        while self._tops[0][0] < prediction.stamp - HISTORY:
            self._tops.popleft()
        self._posture = prediction.person.posture

    @property
    def doubt(self) -> float:
        return SUDDEN_DOUBTS[self._posture] if self._is_sudden() else DOUBT

    @property
    def lost_doubt(self) -> float:
        return SUDDEN_LOST_DOUBT if self._is_sudden() else DOUBT

    def _is_sudden(self) -> bool:
        return all(top - self._tops[-1][1] < SUNK_M for _, top in self._tops)
