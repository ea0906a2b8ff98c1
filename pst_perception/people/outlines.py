"""Mending people's outlines by the range image's own pieces: a piece is pixels that are joined in range."""

import torch
from torch import Tensor

from pst_perception import ops
from pst_perception.ops.image_twin import around
from pst_perception.people.range_image import RangeImage

JOINED_M, JOINED_PIXELS = 0.04, 3.0  # Neighbouring pixels are of one piece if their ranges differ by less than the sum.
LOOSE_PIXELS, LOOSE_PROBABILITY = 4, 0.75  # What a piece needs that lies loose behind its person's largest
GROWING_PIXELS = 4  # By so many, a person grows over pixels of the mask that are no one's.
FAINT_LOGIT = -4.5  # From which a pixel may be of a limb that the mask lacks
LIMB_M2, LIMB_AHEAD_M = 0.08, 0.5  # Such a limb's largest area, and how far before its body it may be
LIMB_BEHIND_M = 0.4  # What lies farther behind the body is a trail of flying pixels.


def mend(image: RangeImage, logits: Tensor, pixels: Tensor, owners: Tensor, people: int) -> Tensor:
    """Each pixel's person (H, W), or -1, from those whom the `pixels` (P,) of the mask vote for."""
    labels = torch.full_like(image.sources, -1).put_(pixels, owners)
    owners = owners.masked_fill(_is_loose(image, logits, labels, pixels, people), -1)
    labels.put_(pixels, owners)
    _grow(image, labels, pixels[owners < 0])
    _add_limbs(image, logits, labels, pixels, people)
    return labels


def person_means(owners: Tensor, values: Tensor, weights: Tensor, people: int) -> Tensor:
    """The weighted mean of each person's `values` (P,). An owner of -1 is no one."""
    sums, shares = _totals(owners + 1, torch.stack([weights * values, weights]), people + 1)
    return (sums / shares)[1:]


def _totals(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """The sums (K, count) of the `values` (K, P) in each group."""
    return values.new_zeros(len(values), count).scatter_add_(1, groups.long().expand_as(values), values)


def _is_loose(image: RangeImage, logits: Tensor, labels: Tensor, pixels: Tensor, people: int) -> Tensor:
    """At a person's outline the mask spills onto what lies behind. A hand that hides its arm is surer, or in front."""
    pieces = _pieces(image, labels).take(pixels)
    ranges = image.ranges.take(pixels)
    values = torch.stack([torch.ones_like(ranges), ranges, logits.take(pixels).sigmoid()])
    sizes, range_sums, sureness_sums = _of_own_piece(image, pieces, values)
    piece_ranges = range_sums / sizes
    owners = labels.take(pixels).clamp(min=0).long()
    is_own = owners == torch.arange(people, device=owners.device)[:, None]
    largest = (sizes * (pieces > 0) * is_own).argmax(1).take(owners)  # A pixel of the person's largest piece
    is_kept = (sureness_sums / sizes > LOOSE_PROBABILITY) | (piece_ranges < piece_ranges.take(largest))
    return ~(is_kept & (sizes >= LOOSE_PIXELS)) & (pieces != pieces.take(largest))


def _grow(image: RangeImage, labels: Tensor, ownerless: Tensor) -> None:
    """The tip of a limb may vote wide of the centre. It is joined to the rest, unlike what lies behind."""
    neighbours, behind, limit = _neighbours(image, ownerless, image.ranges.take(ownerless))
    gaps = behind.abs().masked_fill(behind.abs() >= limit, torch.inf)
    for _ in range(GROWING_PIXELS if len(ownerless) else 0):
        beside = labels.take(neighbours)
        least, which = gaps.masked_fill(beside < 0, torch.inf).min(0, keepdim=True)
        labels.put_(ownerless, beside.gather(0, which).masked_fill(least.isinf(), -1))


def _add_limbs(image: RangeImage, logits: Tensor, labels: Tensor, of_mask: Tensor, people: int) -> None:
    """The network may doubt a raised hand. A small piece that hangs on a person, and on nothing else, is theirs."""
    faint = (logits > FAINT_LOGIT) & (labels < 0) & (image.ranges > 0)
    pixels = faint.flatten().nonzero()[:, 0]
    pieces = _pieces(image, faint.int() - 1).take(pixels)
    ranges = image.ranges.take(pixels)
    neighbours, behind, limit = _neighbours(image, pixels, ranges)
    beside = labels.take(neighbours)
    is_held = ((beside < 0) & ~faint.take(neighbours) & (behind.abs() < limit)).any(0)
    values = torch.stack([torch.ones_like(ranges), ranges, (ranges * image.step).square(), is_held])
    sizes, range_sums, areas, holds = _of_own_piece(image, pieces, values)

    # The least of these keys names the person whom the piece touches most closely.
    touches = (beside >= 0) & (behind < limit) & (behind > -LIMB_AHEAD_M)
    untouched = torch.iinfo(torch.int64).max
    micrometres = (behind.abs() * 1e6).long()
    keys = (micrometres * people + beside).masked_fill(~touches, untouched).amin(0)
    keys = keys.new_full((labels.numel() + 1,), untouched).scatter_reduce_(0, pieces, keys, "amin").take(pieces)
    owners = keys % people

    mask_ranges = image.ranges.take(of_mask)
    body_ranges = person_means(labels.take(of_mask), mask_ranges, torch.ones_like(mask_ranges), people).take(owners)
    hangs_free = (keys < untouched) & (holds == 0)
    is_limb = hangs_free & (areas <= LIMB_M2) & (range_sums / sizes < body_ranges + LIMB_BEHIND_M)
    labels.put_(pixels, owners.masked_fill(~is_limb, -1).int())


def _pieces(image: RangeImage, labels: Tensor) -> Tensor:
    return ops.number_pieces(labels, image.ranges, JOINED_M, JOINED_PIXELS * image.step).long()


def _of_own_piece(image: RangeImage, pieces: Tensor, values: Tensor) -> Tensor:
    """For each pixel, the sums of the `values` (K, P) over its piece."""
    return _totals(pieces, values, image.ranges.numel() + 1).gather(1, pieces.expand_as(values))


def _neighbours(image: RangeImage, pixels: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Those of each pixel (9, P), how far it lies behind them, and up to what difference (P,) it is joined to them."""
    width = image.ranges.shape[1]
    neighbours = around(pixels // width, pixels % width, image.ranges.shape)
    return neighbours, ranges - image.ranges.take(neighbours), JOINED_M + JOINED_PIXELS * image.step * ranges
