"""Following the ground outward, in Numba."""

import numpy as np
from numpy import ndarray

from pst_perception.jit import kernel


@kernel
def follow_ground(lowest: ndarray, rises: ndarray, drop: float, last: ndarray) -> None:
    for sector in range(len(lowest)):
        before = -1
        ground = np.float32(0)
        for ring in range(lowest.shape[1]):
            rise = lowest[sector, ring] - ground
            limit = rises[before + 1, ring]
            if -limit - drop < rise < limit:
                before = ring
                ground = lowest[sector, ring]
            last[sector, ring] = before
