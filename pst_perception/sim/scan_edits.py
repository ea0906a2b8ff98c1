"""Changes to a levelled scan that make another scene of it, and the places in it where things can stand."""

from typing import NamedTuple

import numpy as np

from pst_perception.clouds.clusters import cluster
from pst_perception.sim import things
from pst_perception.sim.lidar import Beams, Returns

SPOT_RANGES_M = 1.5, 40.0
SPOT_CANDIDATES = 1500
LOST_RETURNS = 0.3  # At most, of those from a person: dark clothes give none.
OBJECT_GAP_M, OBJECT_POINTS, OBJECT_SIZE_M = 0.5, 25, 7.0  # Of what is cut out to be pasted
DECOYS_A_SCAN = 40
HILL_SLOPE, HILL_LENGTHS_M = 0.02, (15, 80)  # Of each of the waves that bend a scene
KERB_ASIDE_M, KERB_HEIGHTS_M = (0.9, 5.0), (0.04, 0.15)


class Scene(NamedTuple):
    scan: Returns
    height: float  # Of the sensor over the ground


def ground_spots(scene: Scene, is_ground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Places (S, 3) to stand on. Far ones are favoured, as a scan holds few of them."""
    rows = np.flatnonzero(is_ground)
    if not len(rows):
        return np.empty((0, 3))
    spots = scene.scan.xyz[rng.choice(rows, SPOT_CANDIDATES)]
    ranges = np.hypot(*spots[:, :2].T)
    wanted = rng.random(len(spots)) < (ranges / 20) ** 1.5
    return spots[wanted & (ranges > SPOT_RANGES_M[0]) & (ranges < SPOT_RANGES_M[1])]


def floor_spots(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Likewise in an interior, whose floor may be out of view."""
    seen = scene.scan.xyz[rng.integers(len(scene.scan.xyz), size=SPOT_CANDIDATES)]
    spots = seen * rng.uniform(0.3, 0.95, (len(seen), 1)) * [1, 1, 0] - [0, 0, scene.height]
    return spots[np.hypot(*spots[:, :2].T) > SPOT_RANGES_M[0] / 2]


def with_noise(scan: Returns, metres: float, rng: np.random.Generator) -> Returns:
    """Along the rays."""
    ranges = np.sqrt(np.einsum("ij,ij->i", scan.xyz, scan.xyz)).clip(0.1)
    errors = rng.standard_normal(len(ranges), np.float32) * np.float32(metres)
    return scan._replace(xyz=scan.xyz * (1 + errors / ranges)[:, None])


def stood(shape: np.ndarray, spot: np.ndarray, heading: float) -> np.ndarray:
    shape = things.moved(shape, spot[:2], heading)
    shape[:, 2] += spot[2]
    return shape


def roughen(beams: Beams, hits: np.ndarray, rng: np.random.Generator) -> None:
    """A simulated surface is too clean."""
    beams.ranges[hits] += rng.normal(0, rng.uniform(0.01, 0.04), len(hits))
    beams.ranges[hits[rng.random(len(hits)) < LOST_RETURNS * rng.random() ** 2]] = np.inf


def mixed(first: Scene, second: Scene, rng: np.random.Generator) -> Scene:
    """The second takes the first one's place in a sector, and wherever the first saw nothing."""
    sectors = [((np.arctan2(*one.scan.xyz[:, :2].T) + np.pi) * 10).astype(int) for one in (first, second)]
    first_has, second_has = (np.bincount(one, minlength=63) > 0 for one in sectors)
    swapped = second_has & (~first_has | np.roll(np.arange(63) < rng.integers(10, 32), rng.integers(63)))
    added = second.scan.where(swapped[sectors[1]])
    added.xyz[:, 2] += second.height - first.height
    return first._replace(scan=first.scan.where(~swapped[sectors[0]]).joined(added))


def with_kerb(scene: Scene, side: int, road: int, ground: int, rng: np.random.Generator) -> Scene:
    """All beyond a line along the street is raised, and its road becomes pavement. The ground keeps its rays."""
    xyz, labels = scene.scan.xyz.copy(), scene.scan.truth.copy()
    x, y, z = xyz.T
    kerb = rng.uniform(*KERB_ASIDE_M) * rng.uniform(0.6, 1) + rng.normal(0, 0.06) * x + rng.normal(0, 0.003) * x * x
    rise = rng.uniform(*KERB_HEIGHTS_M)
    beyond = np.flatnonzero(side * y > kerb.clip(0.5))
    is_low = np.isin(labels[beyond], [road, ground]) & (z[beyond] < -3 * rise)
    low = beyond[is_low]
    xyz[low] *= np.maximum(1 + rise / z[low], kerb[low].clip(0.5) / (side * y[low]))[:, None]
    xyz[beyond[~is_low], 2] += rise
    labels[beyond[labels[beyond] == road]] = ground
    return scene._replace(scan=Returns(xyz, labels))


def bent(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Into gentle hills, so that a street isn't known by its lie."""
    waves = rng.normal(0, 2 * np.pi / rng.uniform(*HILL_LENGTHS_M), (2, 2)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, (2, 1)).astype(np.float32)
    heights = rng.uniform(0, HILL_SLOPE, 2) / np.linalg.norm(waves, axis=1).clip(0.05)
    bent = xyz.copy()
    bent[:, 2] += heights.astype(np.float32) @ (np.sin(waves @ xyz[:, :2].T + phases) - np.sin(phases))
    return bent


def cut_decoys(scene: Scene, labels: list[int], seed: int) -> list[Returns]:
    rng = np.random.default_rng(seed)
    low = scene.scan.where(scene.scan.xyz[:, 2] + scene.height < 2.5)
    pieces = []
    for label in labels:
        own = low.where(low.truth == label)
        for centre in rng.choice(own.xyz, DECOYS_A_SCAN // len(labels)) if len(own.xyz) else ():
            piece = own.where(np.abs(own.xyz[:, :2] - centre[:2]).max(1) < rng.uniform(0.15, 0.6))
            piece = piece.where(piece.xyz[:, 2] < piece.xyz[:, 2].min() + rng.uniform(0.8, 2.2))
            if len(piece.xyz) >= OBJECT_POINTS and np.ptp(piece.xyz[:, 2]) > 0.5:
                pieces.append(piece)
    return pieces


def cut_objects(scan: Returns, label: int) -> list[Returns]:
    own = scan.where(scan.truth == label)
    groups = [own.take(members) for members in cluster(own.xyz, OBJECT_GAP_M)]
    return [
        one for one in groups if len(one.xyz) >= OBJECT_POINTS and np.ptp(one.xyz[:, :2], axis=0).max() < OBJECT_SIZE_M
    ]
