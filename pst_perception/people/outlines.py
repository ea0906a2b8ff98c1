"""Mending people's outlines by the range image's own pieces: a piece is pixels that are joined in range."""

import numpy as np
from scipy.special import expit

from pst_perception.jit import kernel
from pst_perception.people.range_image import RangeImage

JOINED_M, JOINED_PIXELS = 0.04, 3.0  # Neighbouring pixels are of one piece if their ranges differ by less than the sum.
LOOSE_PIXELS, LOOSE_PROBABILITY = 4, 0.75  # What a piece needs that lies loose behind its person's largest
GROWING_PIXELS = 4  # By so many, a person grows over pixels of the mask that are no one's.
FAINT_LOGIT = -4.5  # From which a pixel may be of a limb that the mask lacks
LIMB_M2, LIMB_AHEAD_M = 0.08, 0.5  # Such a limb's largest area, and how far before its body it may be
LIMB_BEHIND_M = 0.4  # What lies farther behind the body is a trail of flying pixels.


def mend(image: RangeImage, logits: np.ndarray, mask: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`labels` (H, W) are the people whom the pixels of the mask vote for, or -1."""
    labels = _without_loose_pieces(image, logits, labels)
    ownerless = np.flatnonzero(mask & (labels < 0))
    for _ in range(GROWING_PIXELS):
        _grow(labels.copy(), image.ranges, ownerless, image.step, labels)
    return _with_limbs(image, logits, labels)


def _without_loose_pieces(image: RangeImage, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """At a person's outline the mask spills onto what lies behind. A hand that hides its arm is surer, or in front."""
    owned = labels >= 0
    owners = labels[owned]
    pieces = _pieces(image, labels)[owned]
    sizes = np.bincount(pieces)
    sureness = np.bincount(pieces, expit(logits[owned])) / sizes.clip(1)
    ranges = np.bincount(pieces, image.ranges[owned]) / sizes.clip(1)
    kept = (sizes >= LOOSE_PIXELS) & (sureness > LOOSE_PROBABILITY)
    for owner in np.unique(owners):
        own = np.bincount(pieces[owners == owner], minlength=len(sizes))
        kept |= (own >= LOOSE_PIXELS) & (ranges < ranges[own.argmax()])
        kept[own.argmax()] = True
    result = labels.copy()
    result[owned] = np.where(kept[pieces], owners, -1)
    return result


def _with_limbs(image: RangeImage, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The network is unsure of a raised hand. A small piece that hangs on a person, and on nothing else, is theirs."""
    faint = (logits > FAINT_LOGIT) & (labels < 0) & (image.ranges > 0)
    piece_image = _pieces(image, faint.astype(labels.dtype) - 1)
    pieces = piece_image[faint]
    areas = np.bincount(pieces, np.square(image.ranges[faint] * image.step), minlength=1)
    owners = np.full(len(areas), -1, labels.dtype)
    is_fixed = areas > LIMB_M2
    _find_holds(piece_image, labels, image.ranges, image.step, np.full(len(areas), LIMB_AHEAD_M), owners, is_fixed)
    body_ranges = _mean_ranges(image, labels + 1)[owners + 1]
    is_behind = _mean_ranges(image, piece_image) > body_ranges + LIMB_BEHIND_M
    result = labels.copy()
    result[faint] = np.where(is_fixed | is_behind, -1, owners)[pieces]
    return result


def _mean_ranges(image: RangeImage, numbers: np.ndarray) -> np.ndarray:
    return np.bincount(numbers.ravel(), image.ranges.ravel()) / np.bincount(numbers.ravel()).clip(1)


def _pieces(image: RangeImage, labels: np.ndarray) -> np.ndarray:
    pieces = np.zeros(labels.shape, np.int32)
    _number_pieces(labels, image.ranges, image.step, np.empty((labels.size, 2), np.int32), pieces)
    return pieces


@kernel
def _find_holds(
    pieces: np.ndarray,
    labels: np.ndarray,
    ranges: np.ndarray,
    step: float,
    gaps: np.ndarray,
    owners: np.ndarray,
    is_fixed: np.ndarray,
) -> None:
    """For each piece, the nearest person whom it touches within its gap, and whether it is joined to anything else."""
    height, width = labels.shape
    for row in range(height):
        for column in range(width):
            piece = pieces[row, column]
            if not piece or is_fixed[piece]:
                continue
            limit = JOINED_M + JOINED_PIXELS * step * ranges[row, column]
            for v in range(max(row - 1, 0), min(row + 2, height)):
                for u in range(max(column - 1, 0), min(column + 2, width)):
                    behind = ranges[row, column] - ranges[v, u]
                    if labels[v, u] >= 0 and behind < limit and abs(behind) < gaps[piece]:
                        gaps[piece] = abs(behind)
                        owners[piece] = labels[v, u]
                    elif labels[v, u] < 0 and not pieces[v, u] and abs(behind) < limit:
                        is_fixed[piece] = True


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
