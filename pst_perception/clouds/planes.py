"""Removing floors, walls and the large flat faces of furniture. The sensor is at the origin, and z is about up."""

import numpy as np
from numba import njit

MAX_PLANES, MAX_MISSES = 8, 2
HYPOTHESES, VOTERS, FITTED = 192, 512, 2000
CELL = 0.15  # Of the grid laid over a plane
UPRIGHT_SHEET, LEVEL_SHEET = 6, 4  # No person fills a square of this many cells.
MAX_TILT = np.radians(40)
# A plane's thickness is BASE + noise · range · distance to the plane, as depth noise grows with range squared.
BASE, LEAST_NOISE, MOST_NOISE = 0.04, 0.003, 0.015
DICE = np.random.default_rng(0).random((MAX_PLANES, 3 * HYPOTHESES + VOTERS))


def clear_planes(voxels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Which voxels (V, 3) are left, and the floor's upward normal if a floor is seen."""
    keep, floor = np.ones(len(voxels), bool), None
    planar = voxels.T.copy()
    if len(voxels) < VOTERS or np.ptp(planar[:2], axis=1).max() < 1.2:
        return keep, floor
    ranges = np.sqrt(np.square(planar).sum(0))
    untried, misses, floor_depth = keep.copy(), 0, 0.0
    for dice in DICE:
        rest = np.flatnonzero(untried)
        if len(rest) < 100 or misses == MAX_MISSES:
            break
        axes, distance = _largest_plane(voxels, weights, ranges, rest[:: -(-len(rest) // FITTED)].copy(), dice)
        normal = axes[0]
        height, spread = normal @ planar + distance, ranges * distance
        on_plane = np.flatnonzero(np.abs(height) < BASE + LEAST_NOISE * spread)
        level = abs(normal[2]) > np.cos(MAX_TILT)
        sheet = _sheet(axes[1:] @ planar.take(on_plane, 1), LEVEL_SHEET if level else UPRIGHT_SHEET)
        untried[on_plane] = False
        if not sheet.any():
            misses += 1
        elif np.count_nonzero(height < -BASE - MOST_NOISE * spread) > 0.03 * len(height):
            keep[on_plane[sheet]] = False  # Things lie behind it: a table top or a partition.
        else:
            # It bounds the room. What seems to lie behind it is noise, and shows how much lies before it.
            behind = np.sort(((-height - BASE) / spread).compress(height < 0))
            noise = 1.3 * float(behind[int(0.98 * len(behind))]) if len(behind) else 0
            keep &= height > BASE + min(max(noise, LEAST_NOISE), MOST_NOISE) * spread
            untried &= keep
            if level and normal[2] > 0 and distance > floor_depth:
                floor, floor_depth = normal, distance
    return keep, floor


@njit(cache=True, nogil=True, fastmath=True)
def _largest_plane(
    voxels: np.ndarray, weights: np.ndarray, ranges: np.ndarray, rest: np.ndarray, dice: np.ndarray
) -> tuple[np.ndarray, float]:
    """RANSAC among the voxels `rest`, then least squares. The rows are the normal, which faces the sensor, and
    two axes in the plane."""
    picks = rest[(dice * len(rest)).astype(np.intp)]
    xs, ys, zs = voxels[picks[:VOTERS], 0], voxels[picks[:VOTERS], 1], voxels[picks[:VOTERS], 2]
    axes, offset, most = np.eye(3), 0.0, -1
    for h in range(VOTERS, len(picks), 3):
        a, b, c = voxels[picks[h]], voxels[picks[h + 1]], voxels[picks[h + 2]]
        ux, uy, uz, vx, vy, vz = b[0] - a[0], b[1] - a[1], b[2] - a[2], c[0] - a[0], c[1] - a[1], c[2] - a[2]
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        along, size = x * a[0] + y * a[1] + z * a[2], np.sqrt(x * x + y * y + z * z)
        thickness, votes = np.float32(1.5 * BASE * size), 0
        for i in range(VOTERS):
            votes += abs(x * xs[i] + y * ys[i] + z * zs[i] - along) < thickness
        if votes > most and size > 0:
            axes[0], offset, most = (x / size, y / size, z / size), along / size, votes
    for _ in range(3):
        nx, ny, nz = axes[0]
        mass = sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for i in rest:
            x, y, z = voxels[i, 0], voxels[i, 1], voxels[i, 2]
            w = (
                1.0
                * weights[i]
                * (abs(nx * x + ny * y + nz * z - offset) < BASE + LEAST_NOISE * ranges[i] * abs(offset))
            )
            mass, sx, sy, sz = mass + w, sx + w * x, sy + w * y, sz + w * z
            xx, xy, xz, yy, yz, zz = (
                xx + w * x * x,
                xy + w * x * y,
                xz + w * x * z,
                yy + w * y * y,
                yz + w * y * z,
                zz + w * z * z,
            )
        centre = np.array([sx, sy, sz]) / max(mass, 1.0)
        moments = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]) - mass * np.outer(centre, centre)
        axes = np.linalg.eigh(moments)[1].T.copy()
        offset = (axes[0] * centre).sum()
    return (axes * (-1 if offset > 0 else 1)).astype(np.float32), max(abs(offset), 1e-3)


@njit(cache=True, nogil=True)
def _sheet(flat: np.ndarray, side: int) -> np.ndarray:
    """Which of a plane's voxels (2, V) lie in or beside a filled square of `side` cells."""
    inside = np.zeros(flat.shape[1], np.bool_)
    if not len(inside):
        return inside
    rows, columns = (
        ((flat[0] - flat[0].min()) / CELL).astype(np.intp),
        ((flat[1] - flat[1].min()) / CELL).astype(np.intp),
    )
    squares = np.zeros((rows.max() + 2, columns.max() + 2), np.int32)  # The side of the largest that ends here
    for i in range(len(rows)):
        squares[rows[i] + 1, columns[i] + 1] = 1
    covered = np.zeros(squares.shape, np.bool_)
    for r in range(1, squares.shape[0]):
        for c in range(1, squares.shape[1]):
            squares[r, c] *= 1 + min(squares[r - 1, c], squares[r, c - 1], squares[r - 1, c - 1])
            if squares[r, c] >= side:
                covered[max(r - side - 1, 0) : r + 2, max(c - side - 1, 0) : c + 2] = True
    for i in range(len(rows)):
        inside[i] = covered[rows[i], columns[i]]
    return inside


def levelling(up: np.ndarray) -> np.ndarray:
    """The smallest rotation (3, 3) that turns the unit vector `up` onto z."""
    x, y, z = up
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return (np.eye(3) + cross + cross @ cross / (1 + z)).astype(np.float32)
