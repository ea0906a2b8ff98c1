"""The operators in plain torch: slow, and the definition of what the kernels must return."""

import torch
from torch import Tensor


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


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    n = points.shape[1]
    inside = _squared(points[tubes][:, None] - anchors[:, :, None, None]) < radius * radius  # (T, M, l, N)
    order = torch.where(inside, torch.arange(n, device=points.device), n)
    hits = torch.nn.functional.pad(order, (0, k), value=n).topk(k, largest=False).values
    hits = torch.where(hits < n, hits, hits[..., :1])
    return torch.where(hits < n, hits, -1).int()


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
