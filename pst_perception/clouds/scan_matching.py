"""A LiDAR's own motion from scan to scan, by small_gicp."""

import numpy as np
import small_gicp

from pst_perception.clouds.ground_profile import GROUND_M
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.ops.cpu.cells import Voxels
from pst_perception.threads import has_spare_thread

CELLS_A_RANGE, CELL_LIMITS_M = 19, (0.2, 0.8)  # A cell is this share of the median range, so a room gets small ones.
GROUND_CELLS = 4.5  # The ground's are so much wider. Its rings move with the sensor, and would hold the match back.
FARTHEST_RANGES = 2  # Times the median. Farther cells are many, and hold few points.
NEIGHBOURS = 6
CONVERGED_M = 0.005
FIRST_REACH_M = 5.0  # How far a match is sought when no earlier motion gives a guess
REACH_CELLS = 1.8  # And otherwise
MIN_MATCHED_SHARE = 0.4


class MatchedScan:
    """A levelled scan, ready to be matched with the one before it and the one after. `coarseness` widens its cells."""

    def __init__(self, scan: VoxelScan, coarseness: float) -> None:
        centres = scan.centres.numpy(force=True)
        squared_ranges = np.einsum("ij,ij->i", centres, centres)
        typical_range = np.sqrt(np.median(squared_ranges[:: len(squared_ranges) // 500 + 1]))
        self.cell = coarseness * float(np.clip(typical_range / CELLS_A_RANGE, *CELL_LIMITS_M))
        near = squared_ranges < (FARTHEST_RANGES * typical_range + self.cell) ** 2
        is_ground = scan.heights.numpy(force=True) < GROUND_M
        things = Voxels.of(centres.compress(near & ~is_ground, 0), self.cell).centres
        ground = Voxels.of(centres.compress(near & is_ground, 0), GROUND_CELLS * self.cell).centres
        self.points = np.concatenate([things, ground], dtype=float)
        self.cloud = small_gicp.PointCloud(self.points)
        self.tree = small_gicp.KdTree(self.cloud)
        small_gicp.estimate_covariances(self.cloud, self.tree, NEIGHBOURS, _threads())

    def rough_pose_in(self, earlier: "MatchedScan", at_rest: np.ndarray) -> np.ndarray:
        """A guess for `pose_in`, from the pose (4, 4) that it would have if the sensor stood still."""
        return self._align(earlier, at_rest, FIRST_REACH_M).T_target_source

    def pose_in(self, earlier: "MatchedScan", guess: np.ndarray) -> np.ndarray | None:
        """(4, 4), or None if the two don't show one scene."""
        result = self._align(earlier, guess, REACH_CELLS * self.cell)
        matched = result.num_inliers >= MIN_MATCHED_SHARE * len(self.points)
        return np.array(result.T_target_source) if matched and np.isfinite(result.T_target_source).all() else None

    def _align(self, earlier: "MatchedScan", guess: np.ndarray, reach: float) -> small_gicp.RegistrationResult:
        return small_gicp.align(
            earlier.cloud,
            self.cloud,
            earlier.tree,
            guess,
            max_correspondence_distance=reach,
            translation_epsilon=CONVERGED_M,
            num_threads=_threads(),
        )


def _threads() -> int:
    """small_gicp holds Python's lock, so nothing can run beside it."""
    return 2 if has_spare_thread() else 1
