"""Which way is up. tf or the mount gives the first guess, and what the detector sees corrects it."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.clouds.levelling import levelling
from pst_perception.people.detector import Detections

# Agreement is the predicted up's part along the assumed one: near 1 for a clear view that is upright.
DOUBT = 0.55  # With less agreement, on average over AGREEMENT_FRAMES, the sensor may be on its side or upside down.
AGREEMENT_FRAMES = 15
SURE, MARGIN = 0.6, 0.25  # Another roll needs this much agreement, and this much more.
FIRST_WAIT, LONGEST_WAIT = 8, 256  # Frames between two searches for the roll. Each that finds none doubles them.
TILT_FRAMES = 45  # The tilt is the median of so many.
SURE_SCENE = 0.3  # The length from which a scene's up counts
MAX_TILT = np.radians(65)
Look = Callable[[np.ndarray], Detections]  # Runs the detector, given the rotation from the cloud's axes to upright


class Upright:
    def __init__(self) -> None:
        self.roll = np.eye(3)  # Quarter turns that the fixed frame is off by
        self.level = np.eye(3)  # Turns the fixed frame upright: the roll, then the tilt.
        self.turns = 0  # How often the roll has changed
        self._ups: deque[np.ndarray] = deque(maxlen=TILT_FRAMES)
        self._agreements: deque[float] = deque(maxlen=AGREEMENT_FRAMES)
        self._wait, self._waited = FIRST_WAIT, FIRST_WAIT

    def detect(self, look: Look, points: np.ndarray, rotation: np.ndarray) -> Detections:
        """What `look` finds when the frame is upright. `rotation` turns the `points` into the fixed frame."""
        found = look(self.level @ rotation)
        if not found.up.any():
            return found
        self._agreements.append(self.level[2] @ rotation @ found.up)
        self._waited += 1
        if np.mean(self._agreements) < DOUBT and self._waited > self._wait:
            found = self._try_other_rolls(look, points, rotation) or found
        self._tilt(self.roll @ rotation @ found.scene_up)
        return found

    def _try_other_rolls(self, look: Look, points: np.ndarray, rotation: np.ndarray) -> Detections | None:
        self._wait, self._waited = min(2 * self._wait, LONGEST_WAIT), 0
        view_axis = rotation[:, np.abs(points.mean(0)).argmax()]
        rolls = self.roll @ Rotation.from_rotvec(np.outer([90, 180, 270], view_axis), degrees=True).as_matrix()
        looks = [look(roll @ rotation) for roll in rolls]
        agreements = [roll[2] @ rotation @ found.up for roll, found in zip(rolls, looks, strict=True)]
        best = int(np.argmax(agreements))
        if agreements[best] < max(SURE, max(self._agreements) + MARGIN):
            return None
        self.roll = self.level = rolls[best]
        self.turns += 1
        self._wait = FIRST_WAIT
        self._ups.clear()
        self._agreements.clear()
        return looks[best]

    def _tilt(self, up: np.ndarray) -> None:
        """People bend and lie, so only the scene around them tells the tilt."""
        length = np.linalg.norm(up)
        if length > SURE_SCENE and up[2] > length * np.cos(MAX_TILT):
            self._ups.append(up / length)
            median = np.median(self._ups, axis=0)
            self.level = levelling(median / np.linalg.norm(median)) @ self.roll
