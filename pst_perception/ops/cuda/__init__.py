"""The operators on the GPU: launch shapes for the CUDA kernels."""

import torch
from torch import Tensor

from pst_perception.ops.cuda.launch import HELD, launch

THREADS = 256


def _blocks(count: int, size: int) -> int:
    return -(-count // size)


def farthest_points(points: Tensor, count: int) -> Tensor:
    frames, n, _ = points.shape
    held = next((held for held in HELD if n <= held * THREADS // 2), HELD[-1])
    threads = min(_blocks(n, held * 32) * 32, 1024)
    spill = points.new_empty((frames, n)) if n > held * threads else None
    chosen = points.new_empty((frames, count), dtype=torch.int32)
    launch(f"farthest_points<{held}>", (frames,), (threads,), points, spill, chosen, n, count)
    return chosen


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    out = tubes.new_empty((*anchors.shape[:2], tubes.shape[1], k))
    sizes = _sizes(points, out)
    grid = (_blocks(sizes[0], THREADS // 32),)
    launch("ball_query", grid, (THREADS,), points, anchors, tubes, out, *sizes, float(radius * radius))
    return out


def _sizes(points: Tensor, neighbours: Tensor) -> tuple[int, ...]:
    count, m, length, k = neighbours.shape
    return count * m * length, points.shape[1], m, length, k


def _mode(features: Tensor | None, combine: str, pool: str) -> str:
    term = "OFFSET_ONLY" if features is None else "PRODUCT" if combine == "product" else "ADD"
    return f"{term}, {pool.upper()}"


def _tiles(balls: int, lanes: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """A grid and a block that give each ball `lanes` threads."""
    across = _blocks(lanes, 64)
    x = _blocks(lanes, across)
    return (_blocks(balls, THREADS // x), across), (x, THREADS // x)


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
    sizes, channels = _sizes(points, neighbours), weight.shape[1]
    aligned = all(tensor is None or tensor.data_ptr() % 16 == 0 for tensor in (weight, features))
    width = 4 if aligned and channels % 4 == 0 else 1
    tensors = points, anchors, tubes, neighbours, weight, features, winners, out
    name = f"aggregate<{_mode(features, combine, pool)}, {width}>"
    launch(name, *_tiles(sizes[0], channels // width), *tensors, *sizes, channels)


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
    sizes, channels = _sizes(points, neighbours), weight.shape[1]
    grads = torch.zeros_like(weight), None if features is None else torch.zeros_like(features)
    (rows, across), block = _tiles(sizes[0], channels)
    # Just enough blocks to fill the card: each further one would add atomic sums to the weight's gradient.
    card = torch.cuda.get_device_properties(points.device)
    resident = card.multi_processor_count * card.max_threads_per_multi_processor // THREADS
    grid = min(rows, _blocks(resident, across)), across
    tensors = points, anchors, tubes, neighbours, weight, features, winners, grad, *grads
    launch(f"aggregate_backward<{_mode(features, combine, pool)}>", grid, block, *tensors, *sizes, channels)
    return grads
