"""Sampling, grouping and aggregation. Each operator has CUDA kernels, CPU kernels and a plain torch twin.

Shapes: F frames of N points; T tubes, each with M anchors and l frames; K neighbours; C channels.
A `tubes` table (T, l) names the frames of each tube, so one call serves a batch, padding or a ring buffer.
Values are float32 and finite, and indices int32. Only shapes are checked, so nothing here stalls the GPU.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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


def farthest_points(points: Tensor, count: int) -> Tensor:
    """Farthest point sampling of (F, N, 3): indices (F, count). It starts at 0; a tie goes to the lowest."""
    if not 0 < count <= points.shape[1]:
        raise ValueError(f"cannot sample {count} of {points.shape[1]} points")
    return _backend(points).farthest_points(_packed(points), count)


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    """The first k of `points` (F, N, 3) with d² < r² about `anchors` (T, M, 3): indices (T, M, l, k).

    Fewer hits are filled up with the first hit. An empty ball is all -1.
    """
    if not 0 < k <= MAX_NEIGHBOURS:
        raise ValueError(f"k must be 1 to {MAX_NEIGHBOURS}, not {k}")
    return _backend(points).ball_query(_packed(points), _packed(anchors), _table(tubes, anchors), radius, k)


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
    features = None if features is None else _packed(features)
    if _twin_only.get():
        return twin.aggregate(*geometry, weight, features, combine, pool)
    return _Aggregate.apply(_packed(weight), features, geometry, combine, pool)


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


def _backend(tensor: Tensor) -> ModuleType:
    return twin if _twin_only.get() else import_module(f"{__name__}.{tensor.device.type}")


def _packed(tensor: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    if tensor.dtype != dtype:
        raise TypeError(f"expected {dtype}, got {tensor.dtype}")
    return tensor.contiguous()


def _table(tubes: Tensor, anchors: Tensor) -> Tensor:
    if len(tubes) != len(anchors):
        raise ValueError(f"{len(tubes)} tubes, but anchors for {len(anchors)}")
    return _packed(tubes, torch.int32)
