"""Compiling the .cu files with CuPy for the card at hand, and launching on torch's current stream."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

OPTIONS = ("--std=c++17",)
HELD = (1, 2, 4, 8, 16)
_MODES = [f"{c}, {p}" for c in ("OFFSET_ONLY", "ADD", "PRODUCT") for p in ("SUM", "MEAN", "MAX")]
KERNELS = {
    "sampling.cu": ["morton_keys", "farthest_points_by_bucket", *(f"farthest_points<{held}>" for held in HELD)],
    "neighbours.cu": ["ball_query", "window_query", "nearest_three"],
    "interpolate.cu": ["interpolate<false>", "interpolate<true>"],
    "aggregate.cu": [
        *(f"aggregate<{mode}, {width}>" for mode in _MODES for width in (1, 4)),
        *(f"aggregate_backward<{mode}>" for mode in _MODES),
    ],
}


def source(file: str) -> str:
    return "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("distance.cuh", file))


@cache
def _kernels(device: torch.device) -> dict[str, Any]:
    import cupy

    kernels: dict[str, Any] = {}
    with cupy.cuda.Device(device.index):
        for file, names in KERNELS.items():
            module = cupy.RawModule(code=source(file), options=OPTIONS, name_expressions=names)
            kernels |= {name: module.get_function(name) for name in names}
    return kernels


@cache
def _stream(handle: int) -> Any:
    import cupy

    return cupy.cuda.ExternalStream(handle)


def _argument(value: Tensor | int | float | None) -> np.generic:
    if isinstance(value, Tensor):
        return np.uint64(value.data_ptr())
    if value is None:
        return np.uint64(0)
    return np.float32(value) if isinstance(value, float) else np.int32(value)


def launch(name: str, grid: tuple[int, ...], block: tuple[int, ...], first: Tensor, *rest: Any) -> None:
    """Run a kernel on the device of its first argument. An empty grid does nothing."""
    if all(grid):
        device = first.device
        with torch.cuda.device(device), _stream(torch.cuda.current_stream(device).cuda_stream):
            _kernels(device)[name](grid, block, tuple(map(_argument, (first, *rest))))
