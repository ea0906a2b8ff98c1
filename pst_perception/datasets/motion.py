"""Recorded human motion: a folder of .npz files, each with clips of 15 joints."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pst_perception.datasets.common import reading
from pst_perception.people.skeleton import JOINTS

SMOOTHING_FRAMES = 0.6  # Skeletons from a Kinect jitter.


@dataclass(frozen=True)
class Clip:
    source: str  # The file's name, without its suffix
    label: str
    subject: str
    rate: float
    joints: np.ndarray  # (T, 15, 3), in metres, with z up and the floor near 0

    def resampled(self, rate: float) -> np.ndarray:
        """The joints at another rate, a little smoothed."""
        joints = gaussian_filter1d(self.joints, SMOOTHING_FRAMES, axis=0, mode="nearest")
        times = np.arange(0, len(joints) - 1, self.rate / rate)
        before = times.astype(int)
        share = (times - before)[:, None, None]
        return joints[before] * (1 - share) + joints[before + 1] * share


def is_dataset(folder: Path) -> bool:
    files = sorted(folder.glob("*.npz"))
    if not files:
        return False
    with reading(files[0], "NumPy archive"), np.load(files[0]) as archive:
        return "joints" in archive


def read_clips(folder: Path) -> list[Clip]:
    clips = []
    for path in sorted(folder.glob("*.npz")):
        with reading(path, "file of recorded motion"), np.load(path) as archive:
            order = [archive["joint_names"].tolist().index(name) for name in JOINTS]
            joints = archive["joints"][:, order].astype(np.float32) / 1000
            parts = np.split(joints, archive["starts"][1:-1])
            for label, subject, rate, part in zip(
                archive["label"], archive["subject"], archive["rate"], parts, strict=True
            ):
                clips.append(Clip(path.stem, str(label), str(subject), float(rate), part))
    return [clip for clip in clips if len(clip.joints) > 1]
