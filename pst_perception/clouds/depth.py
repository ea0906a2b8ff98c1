"""Depth images."""

from typing import NamedTuple

import numpy as np


class Intrinsics(NamedTuple):
    """Of a pinhole camera, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    def back_project(self, depth: np.ndarray) -> np.ndarray:
        """Metres (H, W), with 0 for none, to points (H, W, 3) in optical axes, with NaN for none."""
        height, width = depth.shape
        z = np.where(depth > 0, depth, np.nan).astype(np.float32, copy=False)
        right = (np.arange(width, dtype=np.float32) - self.cx) / self.fx
        down = (np.arange(height, dtype=np.float32)[:, None] - self.cy) / self.fy
        return np.stack([z * right, z * down, z], -1, dtype=np.float32)
