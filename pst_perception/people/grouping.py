"""From the network's outputs to people. Each pixel of the mask votes for its person's centre."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pst_perception.jit import kernel
from pst_perception.nn.people import OFFSET, PERSON, SPREAD, TYPICAL_SPREAD_M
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
JOINED_M, JOINED_PIXELS = 0.04, 3.0  # Neighbouring pixels are of one piece if their ranges differ by less than the sum.
LOOSE_PIXELS, LOOSE_PROBABILITY = 4, 0.75  # What a piece needs that lies loose behind its person's largest
GROWING_PIXELS = 4  # By so many, a person grows over pixels of the mask that are no one's.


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
    owners = np.where(near, _wholes(centres, supports)[misses.argmin(0)], -1)
    labels = _without_loose_pieces(image, rows, columns, owners, probability)
    ownerless = np.flatnonzero(mask & (labels < 0))
    for _ in range(GROWING_PIXELS):
        _grow(labels.copy(), image.ranges, ownerless, image.step, labels)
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


@kernel
def _grow(before: np.ndarray, ranges: np.ndarray, pixels: np.ndarray, step: float, labels: np.ndarray) -> None:
    """The tip of a limb may vote wide of the centre. It is joined to the rest, unlike what lies behind."""
    height, width = labels.shape
    for pixel in pixels:
        row, column = divmod(pixel, width)
        least = JOINED_M + JOINED_PIXELS * step * ranges[row, column]
        for v in range(max(row - 1, 0), min(row + 2, height)):
            for u in range(max(column - 1, 0), min(column + 2, width)):
                if before[v, u] >= 0 and abs(ranges[v, u] - ranges[row, column]) < least:
                    least = abs(ranges[v, u] - ranges[row, column])
                    labels[row, column] = before[v, u]


def _without_loose_pieces(
    image: RangeImage, rows: np.ndarray, columns: np.ndarray, owners: np.ndarray, probability: np.ndarray
) -> np.ndarray:
    """At a person's outline the mask spills onto what lies behind. A hand that hides its arm is surer, or in front."""
    labels = np.full(image.ranges.shape, -1, np.int16)
    labels[rows, columns] = owners
    piece_image = np.zeros(labels.shape, np.int32)
    _number_pieces(labels, image.ranges, image.step, np.empty((len(rows), 2), np.int32), piece_image)
    pieces = piece_image[rows, columns]
    sizes = np.bincount(pieces)
    sureness, ranges = (np.bincount(pieces, one) / sizes.clip(1) for one in (probability, image.ranges[rows, columns]))
    kept = (sizes >= LOOSE_PIXELS) & (sureness > LOOSE_PROBABILITY)
    for owner in np.unique(owners[owners >= 0]):
        own = np.bincount(pieces[owners == owner], minlength=len(sizes))
        kept |= (own >= LOOSE_PIXELS) & (ranges < ranges[own.argmax()])
        kept[own.argmax()] = True
    labels[rows, columns] = np.where(kept[pieces], owners, -1)
    return labels


@kernel
def _number_pieces(labels: np.ndarray, ranges: np.ndarray, step: float, queue: np.ndarray, pieces: np.ndarray) -> None:
    """From 1. A piece is joined pixels with one label."""
    height, width = labels.shape
    piece = 0
    for row in range(height):
        for column in range(width):
            label = labels[row, column]
            if label < 0 or pieces[row, column]:
                continue
            piece += 1
            done = 0
            size = 1
            queue[0, 0], queue[0, 1] = row, column
            pieces[row, column] = piece
            while done < size:
                r, c = queue[done, 0], queue[done, 1]
                done += 1
                limit = JOINED_M + JOINED_PIXELS * step * ranges[r, c]
                for v in range(max(r - 1, 0), min(r + 2, height)):
                    for u in range(max(c - 1, 0), min(c + 2, width)):
                        if labels[v, u] == label and not pieces[v, u] and abs(ranges[v, u] - ranges[r, c]) < limit:
                            queue[size, 0], queue[size, 1] = v, u
                            pieces[v, u] = piece
                            size += 1
