"""The operators in plain torch: slow, and the definition of what the kernels must return."""

import torch
from torch import Tensor

from pst_perception.ops.image_twin import around


def _squared(offsets: Tensor) -> Tensor:
    """Each product and sum is rounded by itself, as in the kernels, so that ties fall alike."""
    x, y, z = offsets.unbind(-1)
    return x * x + y * y + z * z


def farthest_points(points: Tensor, count: int) -> Tensor:
    rows = torch.arange(len(points), device=points.device)
    nearest = torch.full_like(points[..., 0], torch.inf)  # (F, N)
    chosen = [torch.zeros_like(rows)]
    for _ in range(count - 1):
        nearest = nearest.minimum(_squared(points - points[rows, chosen[-1], None]))
        chosen.append(nearest.argmax(1))
    return torch.stack(chosen, 1).int()


def _first_hits(inside: Tensor, k: int) -> Tensor:
    n = inside.shape[-1]
    order = torch.where(inside, torch.arange(n, device=inside.device), n)
    hits = torch.nn.functional.pad(order, (0, k), value=n).topk(k, largest=False).values
    hits = torch.where(hits < n, hits, hits[..., :1])
    return torch.where(hits < n, hits, -1).int()


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    return _first_hits(_squared(points[tubes][:, None] - anchors[:, :, None, None]) < radius * radius, k)


def window_query(points: Tensor, times: Tensor, anchors: Tensor, anchor_times: Tensor, r2: Tensor, k: int) -> Tensor:
    limits = r2[(times[:, None] - anchor_times[:, :, None]).abs()]  # (B, M, N)
    return _first_hits(_squared(points[:, None] - anchors[:, :, None]) < limits, k)


def nearest_three(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    squared = torch.nn.functional.pad(_squared(points[:, None] - queries[:, :, None]), (0, 2), value=torch.inf)
    squared, indices = (part[..., :3] for part in squared.sort(stable=True))
    return torch.where(indices < points.shape[1], indices, 0).int(), squared


def follow_ground(lowest: Tensor, rises: Tensor, drop: float) -> Tensor:
    ground = torch.zeros_like(lowest[:, 0])
    last = [torch.full_like(ground, -1, dtype=torch.int32)]
    for ring, heights in enumerate(lowest.T):
        limits = rises[last[-1] + 1, ring]
        is_ground = (-limits - drop < heights - ground) & (heights - ground < limits)
        ground = torch.where(is_ground, heights, ground)
        last.append(last[-1].masked_fill(is_ground, ring))
    return torch.stack(last[1:], 1)


def number_pieces(labels: Tensor, ranges: Tensor, gap: float, share: float) -> Tensor:
    """Each pixel takes the lowest number among those joined to it, until none changes."""
    own = torch.arange(labels.numel(), device=labels.device)
    others = around(own // labels.shape[1], own % labels.shape[1], labels.shape)
    here, there = ranges.take(own), ranges.take(others)
    is_near = (here - there).abs() < gap + share * here.maximum(there)
    joined = torch.where(is_near & (labels.take(others) == labels.take(own)) & (labels.take(own) >= 0), others, own)
    first = own
    while not (lower := first[first[joined].amin(0)]).equal(first):
        first = lower
    return ((first.view_as(labels) + 1) * (labels >= 0)).int()


def interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    frames = torch.arange(len(features), device=features.device)[:, None, None]
    return (features[frames, indices] * weights[..., None]).sum(2)


def aggregate(
    points: Tensor,
    anchors: Tensor,
    tubes: Tensor,
    neighbours: Tensor,
    weight: Tensor,
    features: Tensor | None,
    combine: str,
    pool: str,
) -> Tensor:
    index = tubes[:, None, :, None], neighbours.clamp(min=0)
    values = (points[index] - anchors[:, :, None, None]) @ weight  # (T, M, l, K, C)
    if features is not None:
        values = values * features[index] if combine == "product" else values + features[index]
    pooled = values.max(3).values if pool == "max" else values.mean(3) if pool == "mean" else values.sum(3)
    return pooled * (neighbours[..., :1] >= 0)
