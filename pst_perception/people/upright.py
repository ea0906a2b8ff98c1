"""Which way is up. tf or the mount gives the first guess, and what the detector sees corrects it."""

from collections import deque
from collections.abc import Callable
from operator import itemgetter

import numpy as np
from scipy.spatial.transform import Rotation
from torch import Tensor

from pst_perception.clouds.levelling import levelling
from pst_perception.people.detector import Detections

# Agreement is a predicted up's part along the assumed one: near 1 for a clear view that is upright.
# An empty room may look upright when it isn't, so it takes a person to change the roll.
DOUBT = 0.5  # If people agree less, on average over AGREEMENT_FRAMES, the sensor may be on its side or upside down.
AGREEMENT_FRAMES = 15
SURE = 0.7  # People must agree this much with another roll,
SCENE_SLACK = 0.15  # and the scene at most this much less than before.
MIN_CONFIDENCE = 0.7  # Of a person who counts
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
        self._wait = FIRST_WAIT
        self._waited = FIRST_WAIT
        self._confirmed = False  # Whether someone has stood upright in the roll that was given

    def detect(self, look: Look, points: Tensor, rotation: np.ndarray) -> Detections:
        """What `look` finds when the frame is upright. `rotation` turns the `points` into the fixed frame."""
        found = look(self.level @ rotation)
        if _has_person(found):
            self._agreements.append(self.level[2] @ rotation @ found.people_up)
            self._waited += 1
            agreement = np.mean(self._agreements)
            if agreement >= SURE and not self._confirmed:
                self._confirmed = np.allclose(self.roll, np.eye(3))
            if agreement < DOUBT and self._waited > self._wait:
                found = self._try_other_rolls(look, points, rotation, found)
        self._tilt(self.roll @ rotation @ found.scene_up)
        return found

    def _try_other_rolls(self, look: Look, points: Tensor, rotation: np.ndarray, found: Detections) -> Detections:
        self._wait = min(2 * self._wait, LONGEST_WAIT)
        self._waited = 0
        view_axis = rotation[:, int(points.mean(0).abs().argmax())]
        least_scene = self.level[2] @ rotation @ found.scene_up - SCENE_SLACK
        if self._confirmed:  # Someone who lies down looks upright in another roll, so the scene must speak for it too.
            least_scene = max(least_scene, SURE_SCENE)
        candidates = []
        for roll in self.roll @ Rotation.from_rotvec(np.outer([90, 180, 270], view_axis), degrees=True).as_matrix():
            other = look(roll @ rotation)
            up = roll[2] @ rotation
            if _has_person(other) and up @ other.people_up >= SURE and up @ other.scene_up >= least_scene:
                candidates.append((up @ (other.people_up + other.scene_up), roll, other))
        if not candidates:
            return found
        _, self.roll, found = max(candidates, key=itemgetter(0))
        self.level = self.roll
        self.turns += 1
        self._confirmed = False
        self._wait = FIRST_WAIT
        self._ups.clear()
        self._agreements.clear()
        return found

    def _tilt(self, up: np.ndarray) -> None:
        """People bend and lie, so only the scene around them tells the tilt."""
        length = np.linalg.norm(up)
        if length > SURE_SCENE and up[2] > length * np.cos(MAX_TILT):
            self._ups.append(up / length)
            median = np.median(self._ups, axis=0)
            self.level = levelling(median / np.linalg.norm(median)) @ self.roll


def _has_person(found: Detections) -> bool:
    return any(person.confidence >= MIN_CONFIDENCE for person in found.people)
