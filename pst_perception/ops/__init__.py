"""Sampling, grouping and aggregation. Each operator has CUDA kernels, CPU kernels and a plain torch twin.

Shapes: F frames of N points; T tubes, each with M anchors and l frames; K neighbours; C channels.
A `tubes` table (T, l) names the frames of each tube, so one call serves a batch, padding or a ring buffer.
Values are float32 and finite, and indices int32. Only shapes are checked, so nothing here stalls the GPU.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

import torch
from torch import Tensor

from pst_perception.ops import twin

Combine = Literal["sum", "product"]
Pool = Literal["sum", "mean", "max"]
MAX_NEIGHBOURS = 256  # Max pooling records its winner in one byte.

_twin_only = ContextVar("twin_only", default=False)


@contextmanager
def use_twin() -> Iterator[None]:
    """Within this block the operators run as their plain torch twins."""
    token = _twin_only.set(True)
    try:
        yield
    finally:
        _twin_only.reset(token)


def runs_numba(tensor: Tensor) -> bool:
    """For the operators whose twins a GPU runs."""
    return tensor.is_cpu and not _twin_only.get()


def farthest_points(points: Tensor, count: int) -> Tensor:
    """Farthest point sampling of (F, N, 3): indices (F, count). It starts at 0; a tie goes to the lowest."""
    if not 0 < count <= points.shape[1]:
        raise ValueError(f"cannot sample {count} of {points.shape[1]} points")
    return _backend(points).farthest_points(_packed(points), count)


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    """The first k of `points` (F, N, 3) with d² < r² about `anchors` (T, M, 3): indices (T, M, l, k).

    Fewer hits are filled up with the first hit. An empty ball is all -1.
    """
    return _backend(points).ball_query(_packed(points), _packed(anchors), _table(tubes, anchors), radius, _k(k))


def window_query(points: Tensor, times: Tensor, anchors: Tensor, anchor_times: Tensor, radii: Tensor, k: int) -> Tensor:
    """A ball query in windows (B, N, 3) whose points carry frame numbers (B, N): indices (B, M, k).

    A point d frames from its anchor must lie within `radii[d]`. Frame numbers run from 0 to len(radii) - 1.
    """
    if times.shape != points.shape[:2] or anchor_times.shape != anchors.shape[:2] or len(points) != len(anchors):
        raise ValueError("each point and each anchor needs one frame number")
    clouds = _packed(points), _packed(times, torch.int32), _packed(anchors), _packed(anchor_times, torch.int32)
    return _backend(points).window_query(*clouds, _packed(radii * radii), _k(k))


def nearest_three(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and squared distances (F, M, 3) of the `points` (F, N, 3) nearest to `queries` (F, M, 3).

    The nearest comes first, and a tie goes to the lowest index. Fewer than three are filled up with 0, at infinity.
    """
    if len(points) != len(queries) or not points.shape[1]:
        raise ValueError(f"points {tuple(points.shape)} don't fit queries {tuple(queries.shape)}")
    return _backend(points).nearest_three(_packed(points), _packed(queries))


def interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """The sums (F, M, C) of the rows `indices` (F, M, K) of `features` (F, N, C), times `weights` (F, M, K).

    The gradient reaches `features`.
    """
    if indices.shape != weights.shape or len(indices) != len(features):
        raise ValueError(f"indices {tuple(indices.shape)} don't fit the weights and the features")
    inputs = _values(features), _packed(indices, torch.int32), _packed(weights.detach())
    return twin.interpolate(*inputs) if _twin_only.get() else _Interpolate.apply(*inputs)


def aggregate(
    points: Tensor,
    anchors: Tensor,
    tubes: Tensor,
    neighbours: Tensor,
    weight: Tensor,
    features: Tensor | None,
    combine: Combine,
    pool: Pool,
) -> Tensor:
    """Gather, combine and pool each ball of `ball_query`: (T, M, l, C).

    A neighbour's offset from its anchor, times `weight` (3, C), is combined with its row of `features`
    (F, N, C), if there are any. An empty ball gives zero. Gradients reach `weight` and `features`; under
    max pooling they go to the first of the largest neighbours.
    """
    if features is not None and features.shape != (*points.shape[:2], weight.shape[1]):
        raise ValueError(f"features {tuple(features.shape)} don't fit the points and the weight")
    geometry = _packed(points), _packed(anchors), _table(tubes, anchors), _packed(neighbours, torch.int32)
    features = None if features is None else _values(features)
    if _twin_only.get():
        return twin.aggregate(*geometry, weight, features, combine, pool)
    return _Aggregate.apply(_packed(weight), features, geometry, combine, pool)


def follow_ground(lowest: Tensor, rises: Tensor, drop: float) -> Tensor:
    """For each cell of `lowest` (sectors, R), the last ring up to it that holds ground, or -1.

    Ground begins at the height 0. From ring a to ring b it rises by less than `rises[1 + a, b]`, and falls by less
    than that and `drop`.
    """
    if rises.shape != (1 + lowest.shape[1], lowest.shape[1]):
        raise ValueError(f"rises {tuple(rises.shape)} don't fit {lowest.shape[1]} rings")
    return _backend(lowest).follow_ground(_packed(lowest), _packed(rises), drop)


def number_pieces(labels: Tensor, ranges: Tensor, gap: float, share: float) -> Tensor:
    """For each pixel (H, W), 1 more than the number of its piece's first pixel, or 0 if its label is negative.

    Neighbours, also diagonal ones, are of one piece if they have one label, and their ranges differ by less than `gap`
    plus that `share` of the larger.
    """
    if labels.shape != ranges.shape:
        raise ValueError(f"labels {tuple(labels.shape)} don't fit ranges {tuple(ranges.shape)}")
    return _backend(labels).number_pieces(_packed(labels, torch.int32), _packed(ranges), gap, share)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, features: Tensor | None, geometry: tuple, combine: Combine, pool: Pool
    ) -> Tensor:
        shape = (*geometry[-1].shape[:3], weight.shape[1])
        out = weight.new_empty(shape)
        record = pool == "max" and any(ctx.needs_input_grad)
        winners = weight.new_empty(shape, dtype=torch.uint8) if record else None
        _backend(weight).aggregate(*geometry, weight, features, combine, pool, out, winners)
        ctx.save_for_backward(*geometry, weight, features, winners)
        ctx.modes = combine, pool
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, winners = ctx.saved_tensors
        grads = _backend(grad).aggregate_backward(*inputs, *ctx.modes, _packed(grad), winners)
        return (*grads, None, None, None)


class _Interpolate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
        out = features.new_empty((*indices.shape[:2], features.shape[2]))
        _backend(features).interpolate(features, indices, weights, out)
        ctx.save_for_backward(indices, weights)
        ctx.shape = features.shape
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_features = grad.new_zeros(ctx.shape)
        _backend(grad).interpolate_backward(_packed(grad), *ctx.saved_tensors, grad_features)
        return grad_features, None, None


def _backend(tensor: Tensor) -> ModuleType:
    return twin if _twin_only.get() else _kernels(tensor.is_cuda)


@cache
def _kernels(on_gpu: bool) -> ModuleType:
    return import_module(f"{__name__}.{'cuda' if on_gpu else 'cpu'}")


def _packed(tensor: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    if tensor.dtype != dtype:
        raise TypeError(f"expected {dtype}, got {tensor.dtype}")
    return tensor.contiguous()


def _values(features: Tensor) -> Tensor:
    """Mixed precision hands over bfloat16."""
    return _packed(features.float() if features.dtype == torch.bfloat16 else features)


def _k(k: int) -> int:
    if not 0 < k <= MAX_NEIGHBOURS:
        raise ValueError(f"k must be 1 to {MAX_NEIGHBOURS}, not {k}")
    return k


def _table(tubes: Tensor, anchors: Tensor) -> Tensor:
    if len(tubes) != len(anchors):
        raise ValueError(f"{len(tubes)} tubes, but anchors for {len(anchors)}")
    return _packed(tubes, torch.int32)
