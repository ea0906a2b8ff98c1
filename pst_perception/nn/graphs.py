"""Running a function of tensors as one CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Graphed:
    """On a GPU, `function` is captured once for each set of shapes, and its outputs last until the next call.

    The inputs may lie on any device. The first call runs the function twice, so it must do no harm to repeat it.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self.function = function
        self.device = device
        self._captured: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    @torch.inference_mode()
    def __call__(self, *inputs: Tensor) -> Any:
        if self.device.type != "cuda":
            return self.function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._captured:
            buffers = [tensor.to(self.device, copy=True) for tensor in inputs]
            graph = torch.cuda.CUDAGraph()
            self.function(*buffers)  # Compiles the kernels and makes lasting buffers, which a capture must not do.
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._captured[shapes] = graph, buffers, self.function(*buffers)
        graph, buffers, outputs = self._captured[shapes]
        for buffer, tensor in zip(buffers, inputs, strict=True):
            buffer.copy_(tensor, non_blocking=True)
        graph.replay()
        return outputs
