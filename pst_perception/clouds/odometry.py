"""Taking jumps out of a sensor's poses."""

import numpy as np

MAX_SPEED, MAX_TURN_RATE = 4.0, 4.0  # Metres and radians a second. No robot that watches people moves faster.


class SteadyOdometry:
    """When localisation corrects itself, the sensor is taken to have stood still, and later poses follow on."""

    def __init__(self) -> None:
        self._correction = np.eye(4)
        self._last: tuple[np.ndarray, float] | None = None

    def steady(self, pose: np.ndarray, time: float) -> np.ndarray:
        steady = self._correction @ pose
        if self._last:
            before = self._last[0]
            seconds = time - self._last[1]
            distance = np.linalg.norm(steady[:3, 3] - before[:3, 3])
            angle = np.arccos(np.clip(((before[:3, :3] * steady[:3, :3]).sum() - 1) / 2, -1, 1))
            if distance > MAX_SPEED * seconds or angle > MAX_TURN_RATE * seconds:
                self._correction = before @ np.linalg.inv(pose)
                steady = before
        self._last = steady, time
        return steady
