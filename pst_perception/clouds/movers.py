"""From a network's guesses at each voxel's motion to whole things that move."""

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.clusters import cluster
from pst_perception.jit import kernel
from pst_perception.nn.blocks import three_nn_interpolate
from pst_perception.ops.tensors import planar

MOVING_PROBABILITY = 0.5
GAP_M = 0.7
MAP_CELLS = 512  # Across a map of cells of that size, which repeats
MIN_VOXELS, FITTED_VOXELS = 5, 64
SEARCH_M, SEARCH_SHARE = 0.2, 0.6  # How far from the guess a fit is sought: these metres and this share of it
SEARCH_STEPS, SEARCH_ROUNDS = 3, 3  # To each side; and each round is a third as wide.
MATCH_M = 0.35  # A voxel that is farther from the earlier scan counts no worse.
GUESS_WEIGHT = 0.03  # Of the distance from the guess, against the mean distance from the earlier scan
MIN_GAIN = 0.1  # The share by which the fit must bring that distance down


def rigid_motions(centres: Tensor, before: Tensor, places: Tensor, outputs: Tensor) -> np.ndarray:
    """Each voxel's level motion (T, 3) since the voxels `before`. `outputs` (N, 4) are the network's, at `places`.

    The voxels that move are grouped, and each group is fitted to the earlier scan. If that fits no better, it is still.
    """
    candidates, guesses = (part.numpy(force=True) for part in _candidates(centres, places, outputs))
    later = centres.numpy(force=True)
    earlier = before.numpy(force=True).T.copy()
    motions = np.zeros_like(later)
    for members in cluster(later.take(candidates, 0), GAP_M):
        if len(members) >= MIN_VOXELS:
            rows = candidates.take(members)
            fitted = later.take(rows[:: len(rows) // FITTED_VOXELS + 1], 0)
            motions[rows, :2] = _fit(fitted, earlier, guesses[members, :2].mean(0))
    return motions


def _candidates(centres: Tensor, places: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    """The voxels that move, and their motions. Only those near a moving place are interpolated."""
    values = torch.cat([outputs[:, :3], outputs[:, 3:].sigmoid()], 1)
    marked = torch.zeros(MAP_CELLS, MAP_CELLS, dtype=torch.bool, device=places.device)
    rows, columns = _map_cells(places[values[:, 3] > MOVING_PROBABILITY])
    around = torch.arange(-1, 2, device=places.device)[:, None]
    marked[(rows + around[:, None]) % MAP_CELLS, (columns + around) % MAP_CELLS] = True
    rows, columns = _map_cells(centres)
    near = marked.take(rows * MAP_CELLS + columns).nonzero()[:, 0]
    if not len(near):
        return near, centres[:0]
    spread = three_nn_interpolate(places[None], values[None], centres[near][None])[0]
    moves = spread[:, 3] > MOVING_PROBABILITY
    return near[moves], spread[moves, :3]


def _map_cells(points: Tensor) -> Tensor:
    return (planar(points[:, :2]) / GAP_M).floor().long() & MAP_CELLS - 1


def _fit(points: np.ndarray, before: np.ndarray, guess: np.ndarray) -> np.ndarray:
    reach = SEARCH_M + SEARCH_SHARE * np.linalg.norm(guess)
    margin = np.append(np.abs(guess) + 1.5 * reach, 0) + MATCH_M
    nearby = _inside(before, points.min(0) - margin, points.max(0) + margin)
    steps = np.linspace(-1, 1, 2 * SEARCH_STEPS + 1)
    grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    best = guess
    for round_number in range(SEARCH_ROUNDS):
        shifts = np.vstack([best + grid * reach / SEARCH_STEPS**round_number, [0, 0]]).astype(np.float32)
        *misfits, still = _misfits(points, nearby, shifts)
        choice = np.argmin(misfits + GUESS_WEIGHT * np.linalg.norm(shifts[:-1] - guess, axis=1))
        best = shifts[choice]
    return best if misfits[choice] < (1 - MIN_GAIN) * still else np.zeros(2)


def _inside(planar: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    inside = (planar > low.astype(np.float32)[:, None]) & (planar < high.astype(np.float32)[:, None])
    return planar.compress(inside.all(0), 1)


def _misfits(points: np.ndarray, before: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """For each shift (S, 2): the mean distance of the points, moved back by it, from those `before` (3, M)."""
    nearest = np.full((len(points), len(shifts)), MATCH_M**2, np.float32)
    _come_nearer(points, before, *shifts.T.copy(), nearest)
    return np.sqrt(nearest).mean(0)


@kernel(fastmath=True)
def _come_nearer(
    points: np.ndarray, before: np.ndarray, shifts_x: np.ndarray, shifts_y: np.ndarray, nearest: np.ndarray
) -> None:
    for i in range(len(points)):
        for j in range(before.shape[1]):
            dx, dy, dz = points[i, 0] - before[0, j], points[i, 1] - before[1, j], points[i, 2] - before[2, j]
            if abs(dz) < MATCH_M:
                for s in range(len(shifts_x)):
                    squared = (dx - shifts_x[s]) ** 2 + (dy - shifts_y[s]) ** 2 + dz * dz
                    nearest[i, s] = squared if squared < nearest[i, s] else nearest[i, s]
