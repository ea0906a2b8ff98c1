"""Rigid motion between two clouds."""

import numpy as np
from scipy.spatial.transform import Rotation


def register(source: np.ndarray, target: np.ndarray, iterations: int) -> np.ndarray:
    """The motion (4, 4) that lays the points `source` on `target`, by trimesh's ICP."""
    from trimesh.registration import icp  # Slow to import

    return icp(source, target, max_iterations=iterations, threshold=1e-7, reflection=False, scale=False)[0]


def own_flow(points: np.ndarray, flow: np.ndarray, to_previous: np.ndarray) -> np.ndarray:
    """The flow without the sensor's motion. `to_previous` (4, 4) is the cloud's pose in the one before."""
    return points - (points - flow - to_previous[:3, 3]) @ to_previous[:3, :3]


def between(before: np.ndarray, after: np.ndarray, count: int) -> list[np.ndarray]:
    """`count` frames at even steps between two. Each is the nearer of them, moved part of the way."""
    centre = before.mean(0)
    motion = register(before - centre, after - centre, 10)
    turn = Rotation.from_matrix(motion[:3, :3]).as_rotvec()
    shift = motion[:3, 3]
    starts = before - centre, (after - centre - shift) @ motion[:3, :3]
    shares = np.linspace(0, 1, count + 2)[1:-1].tolist()
    moved = (Rotation.from_rotvec(share * turn).apply(starts[share >= 0.5]) + share * shift for share in shares)
    return [(points + centre).astype(np.float32) for points in moved]
