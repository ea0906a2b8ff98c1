"""From the network's outputs to people. Each pixel of the mask votes for its person's centre."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pst_perception.jit import kernel
from pst_perception.nn.people import OFFSET, PERSON, SPREAD, TYPICAL_SPREAD_M
from pst_perception.people.outlines import mend
from pst_perception.people.range_image import RangeImage

MAX_VOTES = 500  # So many pixels look for the centres.
KERNEL_M = 0.13  # Votes this near support one another.
APART_M = 0.3  # No two people's centres are nearer.
SLOPE_M = 0.21  # A centre is the densest vote within this distance.
VERTICAL_SHARE = 0.6  # Of a difference in height that counts: a partly hidden person's is the least sure.
MIN_SUPPORT_M2 = 0.015  # The visible area whose votes must agree on a centre
FULL_SUPPORT_M2 = 0.08  # With less, the confidence is cut.
PART_M, PART_SHARE = 0.55, 0.25  # A centre this near another, with under this share of its support, is a part of it.
MISS_M, MISS_SPREADS, MAX_MISS_M = 0.3, 3.0, 0.9  # A pixel is no one's if its vote misses every centre by more.


@dataclass(frozen=True)
class Detection:
    members: np.ndarray  # The numbers of the person's points
    centre: np.ndarray  # (3,): of the whole body, hidden parts included, along the cloud's axes
    confidence: float


def group(image: RangeImage, outputs: np.ndarray, mask: np.ndarray, upright: np.ndarray) -> list[Detection]:
    """`outputs` (5, H, W) are the network's, and `upright` (3, 3) turns the cloud's axes so that z is up."""
    rows, columns = np.nonzero(mask)
    own = outputs[:, rows, columns]
    ranges = image.ranges[rows, columns]
    offsets = own[OFFSET].T.copy()
    offsets[:, 0] += ranges
    to_votes = upright * np.array([[1], [1], [VERTICAL_SHARE]])
    votes = (np.einsum("pi,pij->pj", offsets, image.axes(rows, columns)) @ to_votes.T).astype(np.float32)
    probability = expit(own[PERSON])
    spread = TYPICAL_SPREAD_M * np.exp(own[SPREAD].clip(-3, 3))
    weights = probability * np.square(ranges * image.step) / (1 + np.square(spread / KERNEL_M))

    stride = len(votes) // MAX_VOTES + 1
    centres, supports = _modes(votes[::stride], (weights[::stride] * stride).astype(np.float32))
    if not len(centres):
        return []
    misses = np.sqrt(np.square(votes.T[:, None] - centres.T[..., None]).sum(0))
    near = misses.min(0) < np.minimum(MISS_M + MISS_SPREADS * spread, MAX_MISS_M)
    labels = np.full(mask.shape, -1, np.int16)
    labels[rows, columns] = np.where(near, _wholes(centres, supports)[misses.argmin(0)], -1)
    labels = mend(image, outputs[PERSON], mask, labels)
    pixel_owners = labels[rows, columns]
    point_owners = image.to_points(labels)
    people = []
    for number, centre in enumerate(centres @ np.linalg.inv(to_votes).T):
        members = np.flatnonzero(point_owners == number)
        pixels = pixel_owners == number
        if len(members):
            sureness = np.average(probability[pixels], weights=weights[pixels])
            people.append(
                Detection(members, centre, float(sureness * min(supports[number] / FULL_SUPPORT_M2, 1) ** 0.5))
            )
    return people


def _wholes(centres: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """For each centre, the number of the person whom it stands for. A head or the legs may vote for their own."""
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)
    owned = (distances < PART_M) & (supports[:, None] < PART_SHARE * supports)
    return np.where(owned.any(1), np.where(owned, distances, np.inf).argmin(1), np.arange(len(centres)))


def _modes(votes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places (K, 3) where the votes (V, 3) are densest, and the weight (K,) that each gathers."""
    density = np.empty_like(weights)
    _peak_densities(*votes.T.copy(), weights, np.empty_like(weights), density)
    centres: list[np.ndarray] = []
    supports = []
    for peak in np.argsort(-density, kind="stable")[: np.count_nonzero(density >= MIN_SUPPORT_M2)]:
        shares = weights * (np.square(votes - votes[peak]).sum(1) < 2 * KERNEL_M**2)
        centre = shares @ votes / shares.sum()
        if all(np.square(other - centre).sum() > APART_M**2 for other in centres):
            centres.append(centre)
            supports.append(shares.sum())
    return np.array(centres), np.array(supports)


@kernel(fastmath=True)
def _peak_densities(
    xs: np.ndarray, ys: np.ndarray, zs: np.ndarray, weights: np.ndarray, density: np.ndarray, peaks: np.ndarray
) -> None:
    """`peaks` gets the density at each vote, or 0 if it lies on the slope of a denser place."""
    for i in range(len(xs)):
        total = np.float32(0)
        for j in range(len(xs)):
            squared = (xs[j] - xs[i]) ** 2 + (ys[j] - ys[i]) ** 2 + (zs[j] - zs[i]) ** 2
            total += weights[j] * max(np.float32(1) - squared * np.float32(0.5 / KERNEL_M**2), np.float32(0))
        density[i] = total
    for i in range(len(xs)):
        denser = 0
        for j in range(len(xs)):
            squared = (xs[j] - xs[i]) ** 2 + (ys[j] - ys[i]) ** 2 + (zs[j] - zs[i]) ** 2
            denser += (squared < np.float32(SLOPE_M**2)) & (density[j] > density[i])
        peaks[i] = 0 if denser else density[i]
