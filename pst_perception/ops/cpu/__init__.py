"""The operators on the CPU: tensors handed to the Numba kernels."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from pst_perception.ops.cpu import aggregation, balls, ground, interpolation, nearest, pieces, sampling
from pst_perception.ops.cpu.simd import LANES
from pst_perception.threads import in_parallel


def set_threads(count: int) -> None:
    """Limit torch, and the kernels that the calling thread runs, to `count` cores."""
    torch.set_num_threads(count)
    threadpool_limits(1, "blas")  # NumPy's products are small, and its idle threads would spin on a whole core.


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


def _in_lanes(tensor: Tensor | None, rank: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """With its channels padded to whole vectors. An empty tensor stands for None, so a kernel is compiled once."""
    if tensor is None:
        return torch.empty((0,) * rank, dtype=dtype)
    missing = -tensor.shape[-1] % LANES
    return torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor


def farthest_points(points: Tensor, count: int) -> Tensor:
    return torch.from_numpy(sampling.farthest_points(points.detach().numpy(), count))


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    return torch.from_numpy(balls.ball_query(radius * radius, k, *_arrays(points, anchors, tubes)))


def window_query(points: Tensor, times: Tensor, anchors: Tensor, anchor_times: Tensor, r2: Tensor, k: int) -> Tensor:
    return torch.from_numpy(balls.window_query(k, *_arrays(points, times, anchors, anchor_times, r2)))


def nearest_three(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    indices, squared = nearest.nearest_three(*_arrays(points, queries))
    return torch.from_numpy(indices), torch.from_numpy(squared)


def follow_ground(lowest: Tensor, rises: Tensor, drop: float) -> Tensor:
    last = torch.empty_like(lowest, dtype=torch.int32)
    ground.follow_ground(*_arrays(lowest, rises), np.float32(drop), last.numpy())
    return last


def number_pieces(labels: Tensor, ranges: Tensor, gap: float, share: float) -> Tensor:
    numbers = torch.zeros_like(labels)
    queue = np.empty((labels.numel(), 2), np.int32)
    pieces.number_pieces(*_arrays(labels, ranges), np.float32(gap), np.float32(share), queue, numbers.numpy())
    return numbers


def interpolate(features: Tensor, indices: Tensor, weights: Tensor, out: Tensor) -> None:
    work = partial(interpolation.forward, *_arrays(features, indices, weights, out))
    in_parallel(work, indices.shape[:2].numel(), out.nbytes)


def interpolate_backward(grad: Tensor, indices: Tensor, weights: Tensor, grad_features: Tensor) -> None:
    work = partial(interpolation.backward, *_arrays(grad, indices, weights, grad_features))
    in_parallel(work, len(grad), grad.nbytes)


def _over_balls(kernel: Callable[..., None], neighbours: Tensor, combine: str, pool: str, jobs: int, size: int) -> None:
    def work(start: int, stop: int) -> None:
        offsets = np.empty((neighbours.shape[3], 3), np.float32)
        kernel(combine == "product", pool == "max", pool == "mean", offsets, start, stop)

    in_parallel(work, jobs, size)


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
    _over_balls(partial(aggregation.forward, *arrays), neighbours, combine, pool, tubes.numel(), out.nbytes)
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
    _over_balls(partial(aggregation.backward, *arrays), neighbours, combine, pool, len(points), grad.nbytes)
    channels = weight.shape[1]
    return by_frame.sum(0)[:, :channels], None if features is None else grad_features[..., :channels]
