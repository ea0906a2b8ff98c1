"""Recorded everyday motion, to teach an action model what is no gesture."""

import re
from collections.abc import Sequence

import numpy as np

from pst_perception.datasets.motion import Clip
from pst_perception.errors import PstError
from pst_perception.sim.postures import facing_x

# Patterns of the clips' labels, and how often each kind is drawn. A clip is of the first kind that it matches.
KINDS = {
    r"^walk_in_place$": 0.08,
    r"^(sit_down|stand_up)$|sit (on|down)": 0.24,
    r"walk|carry|step|stairs|navigate": 0.46,
    r"drink|phone|watch|donning|doffing|look|wait|^stand|sway|convers|shrug|laugh|sweep|wash": 0.12,
    r"lie|laying|crouch|squat|crawl|get up": 0.1,
}
# These may look like a class of gestures.
GESTURES = r"kick|punch|throw|wave|clap|run|jog|jump|hop|leap|skip|pick|lift|bend|bow|ball|catch|five|wild|fast as"
SECONDS = (1.5, 3.0)  # The shortest clip, and the longest stretch of one
STILL_M = 0.07  # In a still stretch, no joint strays so far from its mean place.


class Everyday:
    def __init__(self, clips: Sequence[Clip], rate: float) -> None:
        self.rate = rate
        self.clips: dict[str, list[Clip]] = {}
        for clip in clips:
            kind = next((kind for kind in KINDS if re.search(kind, clip.label, re.IGNORECASE)), None)
            long_enough = len(clip.joints) / clip.rate >= SECONDS[0]
            if kind and long_enough and not re.search(GESTURES, clip.label, re.IGNORECASE):
                self.clips.setdefault(kind, []).append(clip)
        if not self.clips:
            raise PstError("no clip of the recorded motion is labelled as walking, sitting down or the like")

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """A stretch of joints (T, 15, 3). At its middle, the person is at the origin and faces +x."""
        chances = np.array([KINDS[kind] for kind in self.clips])
        clips = list(self.clips.values())[rng.choice(len(chances), p=chances / chances.sum())]
        joints = clips[rng.integers(len(clips))].resampled(self.rate)
        length = round(SECONDS[1] * self.rate)
        start = rng.integers(max(len(joints) - length, 0) + 1)
        joints = joints[start : start + length]
        return facing_x(joints, joints[None, len(joints) // 2])


def is_still(joints: np.ndarray) -> bool:
    return bool(np.linalg.norm(joints - joints.mean(0), axis=2).max() < STILL_M)


def stays(path: np.ndarray) -> bool:
    """Whether someone whose centre takes that `path` (T, 3) keeps to one spot."""
    return bool(np.ptp(path[:, :2], axis=0).max() < 0.8)
