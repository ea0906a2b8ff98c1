"""From the network's outputs to people. Each pixel of the mask votes for its person's centre."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception.jit import kernel
from pst_perception.nn.people import OFFSET, PERSON, SPREAD, TYPICAL_SPREAD_M
from pst_perception.people.outlines import mend, person_means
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
    members: Tensor  # The numbers of the person's points, on the cloud's device
    points: np.ndarray  # (M, 3)
    centre: np.ndarray  # (3,): of the whole body, hidden parts included, along the cloud's axes
    confidence: float


class _Votes(NamedTuple):
    """Of the mask's pixels."""

    pixels: Tensor  # (P,)
    places: Tensor  # (3, P), upright and with heights shrunk
    probabilities: Tensor
    spreads: Tensor  # Their expected errors
    weights: Tensor  # In square metres


def group(points: Tensor, image: RangeImage, outputs: Tensor, mask: Tensor, upright: np.ndarray) -> list[Detection]:
    """`outputs` (5, H, W) are the network's, and `upright` (3, 3) turns the cloud's axes so that z is up.

    The host finds the centres, in a sample of the votes. Of the cloud, only the people's points come to it.
    """
    to_votes = upright * np.array([[1], [1], [VERTICAL_SHARE]])
    votes = _vote(image, outputs, mask, to_votes)
    stride = len(votes.pixels) // MAX_VOTES + 1
    sample = torch.cat([votes.places[:, ::stride], votes.weights[None, ::stride] * stride]).numpy(force=True)
    centres, supports = _modes(sample[:3].T, sample[3])
    if not len(centres):
        return []
    labels = mend(image, outputs[PERSON], votes.pixels, _owners(votes, centres, supports), len(centres))
    sureness = person_means(labels.take(votes.pixels), votes.probabilities, votes.weights, len(centres))
    members, counts = _by_person(image.to_points(labels), len(centres))
    fetched = torch.cat([counts, sureness, points.index_select(0, members).flatten()]).numpy(force=True)
    sizes, confidences, own = np.split(fetched, [len(centres), 2 * len(centres)])
    confidences = confidences * np.minimum(supports / FULL_SUPPORT_M2, 1) ** 0.5
    ends = sizes.astype(int).cumsum().tolist()
    parts = members.tensor_split(ends), np.split(own.reshape(-1, 3), ends)
    people = map(Detection, *parts, centres @ np.linalg.inv(to_votes).T, confidences.tolist())
    return [one for one in people if len(one.points)]


def _by_person(point_owners: Tensor, people: int) -> tuple[Tensor, Tensor]:
    """The numbers of the points that are someone's, person by person, and how many each has."""
    members = (point_owners >= 0).nonzero()[:, 0]
    owners, order = point_owners.take(members).sort(stable=True)
    return members.take(order), (owners == torch.arange(people, device=owners.device)[:, None]).sum(1)


def _vote(image: RangeImage, outputs: Tensor, mask: Tensor, to_votes: np.ndarray) -> _Votes:
    pixels = mask.flatten().nonzero()[:, 0]
    own = outputs.flatten(1).gather(1, pixels.expand(len(outputs), -1))
    ranges = image.ranges.take(pixels)
    axes = image.axes(pixels // mask.shape[1], pixels % mask.shape[1])
    places = own.new_tensor(to_votes) @ (ranges * axes[0] + (own[OFFSET, None] * axes).sum(0))
    probabilities = own[PERSON].sigmoid()
    spreads = TYPICAL_SPREAD_M * own[SPREAD].clamp(-3, 3).exp()
    weights = probabilities * (ranges * image.step).square() / (1 + (spreads / KERNEL_M).square())
    return _Votes(pixels, places, probabilities, spreads, weights)


def _owners(votes: _Votes, centres: np.ndarray, supports: np.ndarray) -> Tensor:
    """The person whom each vote is for, or -1."""
    table = votes.places.new_tensor(np.column_stack([centres, _wholes(centres, supports)]).T)
    squared_misses, nearest = (votes.places[:, None] - table[:3, :, None]).square().sum(0).min(0)
    limits = (MISS_M + MISS_SPREADS * votes.spreads).clamp(max=MAX_MISS_M)
    return table[3].take(nearest).int().masked_fill(squared_misses >= limits.square(), -1)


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
