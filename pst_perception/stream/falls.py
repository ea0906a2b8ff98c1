"""How sure a fall must be. It is an alarm, so it must be surer than other events, and can't wait for its end.

A doubt here is a share of that which the threshold for events allows.
"""

from collections import deque

import numpy as np

from pst_perception.clouds.wire import SECOND
from pst_perception.stream.results import Prediction

FALL = "fall"
DOUBT = 0.2
SUDDEN_DOUBT, SUDDEN_LOST_DOUBT = 0.6, 1.0  # For someone who goes down suddenly, and who is lost from sight in that
LAST_SIGHT = 2  # So many predictions tell whether someone who is lost was falling. One alone may be a flicker.
SUNK_M, HISTORY = 0.1, 2.5 * SECOND  # Who has sunk by less, in that time before the window, goes down suddenly.
STRAY_SHARE = 0.02  # Of a frame's points, that may lie over its top


class Descent:
    """The end of lying down looks like a fall within one window, but it began before that window."""

    def __init__(self) -> None:
        self._tops: deque[tuple[int, float]] = deque()  # Of each window's first frame, with the window's stamp
        self._stands = False

    def update(self, prediction: Prediction) -> None:
        heights = np.sort(prediction.window[0][:, 2])
        self._tops.append((prediction.stamp, float(heights[-1 - int(STRAY_SHARE * len(heights))])))
        while self._tops[0][0] < prediction.stamp - HISTORY:
            self._tops.popleft()
        self._stands = prediction.person.posture == "standing"

    @property
    def doubt(self) -> float:
        return SUDDEN_DOUBT if self._is_sudden() and not self._stands else DOUBT

    @property
    def lost_doubt(self) -> float:
        return SUDDEN_LOST_DOUBT if self._is_sudden() else DOUBT

    def _is_sudden(self) -> bool:
        return all(top - self._tops[-1][1] < SUNK_M for _, top in self._tops)
