"""The operators on the GPU: launch shapes for the CUDA kernels."""

from typing import Any

import torch
from torch import Tensor

from pst_perception.ops.cuda import kernels
from pst_perception.ops.cuda.kernels import FAN, HELD
from pst_perception.ops.cuda.launch import Kernel, launch

THREADS = 256
IN_REGISTERS = 4096  # The largest cloud that is sampled without buckets
BY_BRUTE_FORCE = 4096  # The largest cloud that is searched without a tree


def _blocks(count: int, size: int) -> int:
    return -(-count // size)


def _morton_keys(points: Tensor, spanning: Tensor) -> Tensor:
    """Each frame's curve fills the cube around that frame of `spanning`."""
    frames, n, _ = points.shape
    keys = points.new_empty((frames, n), dtype=torch.int32)
    bounds = torch.stack(spanning.flatten(1).aminmax(dim=1))
    launch(kernels.MORTON_KEYS, (_blocks(frames * n, THREADS),), (THREADS,), points, bounds, keys, frames, n)
    return keys


def farthest_points(points: Tensor, count: int) -> Tensor:
    frames, n, _ = points.shape
    chosen = points.new_empty((frames, count), dtype=torch.int32)
    if n <= IN_REGISTERS:
        held = next((held for held in HELD if n <= held * 128), HELD[-1])  # One warp for each scheduler
        launch(kernels.FARTHEST_POINTS[held], (frames,), (_blocks(n, held * 32) * 32,), points, chosen, n, count)
        return chosen
    size = _blocks(n, 1024 * 32) * 32
    threads = _blocks(n, size * 32) * 32
    scratch = points.new_empty((frames, threads * size, 4)), points.new_empty((frames, threads * size))
    launch(
        kernels.FARTHEST_POINTS_BY_BUCKET,
        (frames,),
        (threads,),
        points,
        _morton_keys(points, points).argsort(),
        *scratch,
        chosen,
        n,
        count,
        size,
    )
    return chosen


def ball_query(points: Tensor, anchors: Tensor, tubes: Tensor, radius: float, k: int) -> Tensor:
    out = tubes.new_empty((*anchors.shape[:2], tubes.shape[1], k))
    sizes = _sizes(points, out)
    grid = (_blocks(sizes[0], THREADS // 32),)
    launch(kernels.BALL_QUERY, grid, (THREADS,), points, anchors, tubes, out, *sizes, float(radius * radius))
    return out


def window_query(points: Tensor, times: Tensor, anchors: Tensor, anchor_times: Tensor, r2: Tensor, k: int) -> Tensor:
    out = times.new_empty((*anchor_times.shape, k))
    balls = anchor_times.numel()
    arguments = points, times, anchors, anchor_times, r2, out, balls, points.shape[1], anchors.shape[1], k
    launch(kernels.WINDOW_QUERY, (_blocks(balls, THREADS // 32),), (THREADS,), *arguments)
    return out


def nearest_three(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    indices = torch.empty_like(queries, dtype=torch.int32)
    squared = torch.empty_like(queries)
    frames, m, _ = queries.shape
    if points.shape[1] > BY_BRUTE_FORCE:
        _search_tree(points, queries, indices, squared)
        return indices, squared
    # Few queries get small blocks, which spread over more of the card.
    threads = THREADS if frames * m > THREADS * _card(points).multi_processor_count else 64
    grid = (frames * _blocks(m, threads),)
    launch(kernels.NEAREST_THREE, grid, (threads,), points, queries, indices, squared, points.shape[1], m)
    return indices, squared


def _search_tree(points: Tensor, queries: Tensor, indices: Tensor, squared: Tensor) -> None:
    frames, n, _ = points.shape
    m = queries.shape[1]
    keys, order = _morton_keys(points, points).sort()
    query_keys, query_order = _morton_keys(queries, points).sort()
    places = torch.searchsorted(keys, query_keys, out_int32=True)
    order = torch.cat([order, order[:, -1:].expand(-1, -n % FAN**2)], 1)
    in_order = points.take_along_dim(order[..., None], 1)
    boxes = [torch.cat(in_order.unflatten(1, (-1, size)).aminmax(dim=2), 2) for size in (FAN, FAN**2)]
    tensors = in_order, order, *boxes, queries, query_order, places, indices, squared
    launch(kernels.NEAREST_THREE_BY_TREE, (_blocks(frames * m, 128),), (128,), *tensors, frames, n, m)


def follow_ground(lowest: Tensor, rises: Tensor, drop: float) -> Tensor:
    last = torch.empty_like(lowest, dtype=torch.int32)
    launch(kernels.FOLLOW_GROUND, (_blocks(len(lowest), 32),), (32,), lowest, rises, last, *lowest.shape, float(drop))
    return last


def number_pieces(labels: Tensor, ranges: Tensor, gap: float, share: float) -> Tensor:
    pixels = labels.numel()
    parents = torch.arange(pixels, dtype=torch.int32, device=labels.device)
    pieces = torch.empty_like(labels)
    shape = (_blocks(pixels, THREADS),), (THREADS,)
    launch(kernels.JOIN_PIXELS, *shape, labels, ranges, parents, *labels.shape, float(gap), float(share))
    launch(kernels.NUMBER_PIECES, *shape, labels, parents, pieces, pixels)
    return pieces


def interpolate(features: Tensor, indices: Tensor, weights: Tensor, out: Tensor) -> None:
    _interpolate(kernels.INTERPOLATE, features, indices, weights, out)


def interpolate_backward(grad: Tensor, indices: Tensor, weights: Tensor, grad_features: Tensor) -> None:
    _interpolate(kernels.INTERPOLATE_BACKWARD, grad_features, indices, weights, grad)


def _interpolate(kernel: Kernel, features: Tensor, indices: Tensor, weights: Tensor, out: Tensor) -> None:
    frames, m, k = indices.shape
    _, n, channels = features.shape
    launch(kernel, *_tiles(frames * m, channels), features, indices, weights, out, frames * m, n, m, k, channels)


def _card(tensor: Tensor) -> Any:
    return torch.cuda.get_device_properties(tensor.device)


def _sizes(points: Tensor, neighbours: Tensor) -> tuple[int, ...]:
    count, m, length, k = neighbours.shape
    return count * m * length, points.shape[1], m, length, k


def _mode(features: Tensor | None, combine: str, pool: str) -> tuple[str, str]:
    term = "OFFSET_ONLY" if features is None else "PRODUCT" if combine == "product" else "ADD"
    return term, pool.upper()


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
    sizes = _sizes(points, neighbours)
    channels = weight.shape[1]
    aligned = all(tensor is None or tensor.data_ptr() % 16 == 0 for tensor in (weight, features))
    width = 4 if aligned and channels % 4 == 0 else 1
    tensors = points, anchors, tubes, neighbours, weight, features, winners, out
    term, pooling = _mode(features, combine, pool)
    launch(kernels.AGGREGATE[term, pooling, width], *_tiles(sizes[0], channels // width), *tensors, *sizes, channels)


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
    sizes = _sizes(points, neighbours)
    channels = weight.shape[1]
    grads = torch.zeros_like(weight), None if features is None else torch.zeros_like(features)
    (rows, across), block = _tiles(sizes[0], channels)
    # Just enough blocks to fill the card: each further one would add atomic sums to the weight's gradient.
    card = _card(points)
    resident = card.multi_processor_count * card.max_threads_per_multi_processor // THREADS
    grid = min(rows, _blocks(resident, across)), across
    tensors = points, anchors, tubes, neighbours, weight, features, winners, grad, *grads
    launch(kernels.AGGREGATE_BACKWARD[_mode(features, combine, pool)], grid, block, *tensors, *sizes, channels)
    return grads
