"""The operators on the CPU: tensors handed to the Numba kernels."""

import numba
import numpy as np
import torch
from torch import Tensor

from pst_perception.ops.cpu import kernels


def set_threads(count: int) -> None:
    """Limit torch, and the kernels that the calling thread runs, to `count` cores."""
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


def _planar(points: Tensor) -> np.ndarray:
    return np.ascontiguousarray(points.detach().numpy().transpose(0, 2, 1))


def _or_empty(tensor: Tensor | None, rank: int, dtype: torch.dtype) -> Tensor:
    """An empty array stands for None, so that each kernel is compiled once."""
    return torch.empty((0,) * rank, dtype=dtype) if tensor is None else tensor


def farthest_points(points: Tensor, count: int) -> Tensor:
    return torch.from_numpy(kernels.farthest_points(_planar(points), count))


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    arrays = _arrays(points, anchors, tubes)
    return torch.from_numpy(kernels.ball_query(*arrays, np.float32(radius * radius), k))


def aggregate(
    points: Tensor,
    anchors: Tensor,
    tubes: Tensor,
    neighbours: Tensor,
    weight: Tensor,
    features: Tensor | None,
    combine: str,
    pool: str,
    out: Tensor,
    winners: Tensor | None,
) -> None:
    optional = _or_empty(features, 3, torch.float32), _or_empty(winners, 4, torch.uint8)
    arrays = _arrays(points, anchors, tubes, neighbours, weight, *optional, out)
    kernels.aggregate(*arrays, combine == "product", pool == "max", pool == "mean")


def aggregate_backward(
    points: Tensor,
    anchors: Tensor,
    tubes: Tensor,
    neighbours: Tensor,
    weight: Tensor,
    features: Tensor | None,
    combine: str,
    pool: str,
    grad: Tensor,
    winners: Tensor | None,
) -> tuple[Tensor, Tensor | None]:
    optional = _or_empty(features, 3, torch.float32), _or_empty(winners, 4, torch.uint8)
    arrays = _arrays(points, anchors, tubes, neighbours, weight, *optional, grad)
    by_frame, grad_features = kernels.aggregate_backward(*arrays, combine == "product", pool == "max", pool == "mean")
    return torch.from_numpy(by_frame).sum(0), None if features is None else torch.from_numpy(grad_features)
