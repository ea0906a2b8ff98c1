"""Turning about the vertical. Angles are in radians."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.spatial.transform import Rotation


def about_z(angle: float, dtype: DTypeLike = float) -> np.ndarray:
    return Rotation.from_euler("z", angle).as_matrix().astype(dtype)


def pose_about_z(angle: float) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = about_z(angle)
    return pose
