"""The operators on the CPU: tensors handed to the Numba kernels."""

import numba
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from pst_perception.ops.cpu import aggregation, interpolation, nearest, sampling, tree
from pst_perception.ops.cpu.simd import LANES


def _set_openmp_threads(count: int) -> None:
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)


# Left to itself, Numba starts on all cores, and raises torch's limit with its own.
_set_openmp_threads(torch.get_num_threads())


def set_threads(count: int) -> None:
    """Limit torch, and the kernels that the calling thread runs, to `count` cores."""
    _set_openmp_threads(count)
    threadpool_limits(1, "blas")  # NumPy's products are small, and its idle threads would spin on a whole core.


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


def _with_keys(points: Tensor, spanning: Tensor) -> tuple[np.ndarray, np.ndarray]:
    arrays = _arrays(points, spanning)
    return arrays[0], np.sort(tree.morton_keys(*arrays))


def _in_lanes(tensor: Tensor | None, rank: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """With its channels padded to whole vectors. An empty tensor stands for None, so a kernel is compiled once."""
    if tensor is None:
        return torch.empty((0,) * rank, dtype=dtype)
    missing = -tensor.shape[-1] % LANES
    return torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor


def farthest_points(points: Tensor, count: int) -> Tensor:
    return torch.from_numpy(sampling.farthest_points(*_with_keys(points, points), count))


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    arrays = _arrays(points, anchors, tubes)
    return torch.from_numpy(sampling.ball_query(*arrays, np.float32(radius * radius), k))


def window_query(points: Tensor, times: Tensor, anchors: Tensor, anchor_times: Tensor, r2: Tensor, k: int) -> Tensor:
    return torch.from_numpy(sampling.window_query(*_arrays(points, times, anchors, anchor_times, r2), k))


def nearest_three(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    indices = torch.empty_like(queries, dtype=torch.int32)
    squared = torch.empty_like(queries)
    parts = -(-numba.get_num_threads() // max(len(points), 1))
    nearest.nearest_three(*_with_keys(points, points), *_with_keys(queries, points), *_arrays(indices, squared), parts)
    return indices, squared


def interpolate(features: Tensor, indices: Tensor, weights: Tensor, out: Tensor) -> None:
    interpolation.forward(*_arrays(features, indices, weights, out))


def interpolate_backward(grad: Tensor, indices: Tensor, weights: Tensor, grad_features: Tensor) -> None:
    interpolation.backward(*_arrays(grad, indices, weights, grad_features))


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
    inputs = _in_lanes(weight, 2), _in_lanes(features, 3)
    outputs = _in_lanes(winners, 4, torch.uint8), _in_lanes(out, 4)
    arrays = _arrays(points, anchors, tubes, neighbours, *inputs, *outputs)
    aggregation.forward(*arrays, combine == "product", pool == "max", pool == "mean")
    for target, padded in zip((winners, out), outputs, strict=True):
        if target is not None and target is not padded:
            target.copy_(padded[..., : weight.shape[1]])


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
    inputs = _in_lanes(weight, 2), _in_lanes(features, 3), _in_lanes(winners, 4, torch.uint8), _in_lanes(grad, 4)
    by_frame = torch.zeros(len(points), *inputs[0].shape)
    grad_features = torch.zeros_like(inputs[1])
    arrays = _arrays(points, anchors, tubes, neighbours, *inputs, by_frame, grad_features)
    aggregation.backward(*arrays, combine == "product", pool == "max", pool == "mean")
    channels = weight.shape[1]
    return by_frame.sum(0)[:, :channels], None if features is None else grad_features[..., :channels]
