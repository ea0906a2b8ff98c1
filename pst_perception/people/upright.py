"""Which way is up, by what the detector makes of the scene and its people."""

import numpy as np

from pst_perception.clouds.levelling import levelling

SCENE_FRAMES, PEOPLE_FRAMES = 30, 300  # Over which each is averaged. People bend and lie, so theirs is long.
SURE_SCENE, SURE_PEOPLE = 0.3, 0.5  # The lengths from which the means count
ASKEW = np.cos(np.radians(55))  # People alone correct only an error as large as a camera on its side.


class Upright:
    """`level` turns the fixed frame upright. That frame's own z holds until the frames show better."""

    def __init__(self) -> None:
        self.level = np.eye(3, dtype=np.float32)
        self._scene, self._people = np.zeros(3), np.zeros(3)
        self._frames = 0

    def update(self, scene_up: np.ndarray, people_up: np.ndarray) -> None:
        """Both are in the fixed frame, and the shorter the less sure."""
        if not (scene_up.any() or people_up.any()):
            return
        self._frames += 1
        self._scene += (scene_up - self._scene) / min(self._frames, SCENE_FRAMES)
        self._people += (people_up - self._people) / min(self._frames, PEOPLE_FRAMES)
        scene, people = np.linalg.norm(self._scene), np.linalg.norm(self._people)
        if scene > SURE_SCENE:
            self.level = levelling(self._scene / scene)
        elif people > SURE_PEOPLE:
            up = self._people / people
            self.level = levelling(up if up[2] < ASKEW else np.array([0, 0, 1.0]))
