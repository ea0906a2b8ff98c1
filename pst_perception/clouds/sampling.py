"""Bringing a person's points to the network's axes and size. Streams and training share this."""

import numpy as np

# Optical axes (x right, y down, z forward) to body axes (x forward, y left, z up).
OPTICAL_TO_BODY = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], np.float32)


def sample_points(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` of the points (N, 3), shuffled. Too few points are each used about equally often."""
    order = np.random.default_rng(seed).choice(len(points), min(count, len(points)), replace=False)
    return points[np.resize(order, count)]
