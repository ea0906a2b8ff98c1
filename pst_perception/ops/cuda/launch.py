"""Compiling the .cu files with CuPy for the card at hand, and launching on torch's current stream."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

OPTIONS = ("--std=c++17",)
Argument = Tensor | int | float | None


class Kernel(NamedTuple):
    """Each variant is compiled when it is first used. They are no templates, which CuPy 13 wouldn't cache on disk."""

    file: str
    name: str
    constants: str = ""  # C++ declarations that choose the variant

    @property
    def source(self) -> str:
        return _read("common.cuh") + self.constants + _read(self.file)


class _Stream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def launch(kernel: Kernel, grid: tuple[int, ...], block: tuple[int, ...], first: Tensor, *rest: Argument) -> None:
    """Run a kernel on the device of its first argument. An empty grid does nothing."""
    device = first.device
    devices = {one.device for one in (first, *rest) if isinstance(one, Tensor)}
    if device.type != "cuda" or len(devices) > 1:
        raise ValueError(f"{kernel.name} needs all its tensors on one GPU, not on {sorted(map(str, devices))}")
    if all(grid):
        with torch.cuda.device(device), _cupy_stream(torch.cuda.current_stream(device).cuda_stream):
            _compiled(kernel)(grid, block, tuple(map(as_c_value, (first, *rest))))


def as_c_value(value: Argument) -> np.generic:
    if isinstance(value, Tensor):
        return np.uint64(value.data_ptr())
    if value is None:
        return np.uint64(0)
    return np.float32(value) if isinstance(value, float) else np.int32(value)


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


@cache
def _compiled(kernel: Kernel) -> Any:
    """CuPy compiles it for each device that it is called on."""
    import cupy

    return cupy.RawKernel(kernel.source, kernel.name, OPTIONS)


@cache
def _cupy_stream(handle: int) -> Any:
    import cupy

    if hasattr(cupy.cuda.Stream, "from_external"):  # From CuPy 14 on. NumPy 1, which ROS may need, allows only 13.
        return cupy.cuda.Stream.from_external(_Stream(handle))
    return cupy.cuda.ExternalStream(handle)
