"""Running a function of tensors as one CUDA graph. Every capture goes through here."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

Outputs = TypeVar("Outputs")
Pool = Any  # torch's handle of a graph memory pool

# No graph ever dies. All share one cuBLAS workspace, which torch frees with any of them (pytorch issue 193402), and
# the garbage collector could destroy one in the middle of another's capture.
_all_graphs: list[torch.cuda.CUDAGraph] = []


def capture(function: Callable[[], Outputs], pool: Pool) -> tuple[torch.cuda.CUDAGraph, Outputs]:
    """Graphs that share a `pool` may overwrite one another's outputs. The pool's memory is never given back."""
    graph = torch.cuda.CUDAGraph()
    _all_graphs.append(graph)
    with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
        return graph, function()


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Any


class Graphed:
    """On a GPU, `function` is captured once for each set of shapes, and its outputs last until the next call.

    The inputs may lie on any device. The first call runs the function twice, so it must do no harm to repeat it.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self.function = function
        self.device = device
        self._pool = torch.cuda.graph_pool_handle() if device.type == "cuda" else None
        self._captured: dict[tuple[torch.Size, ...], _Captured] = {}

    @torch.inference_mode()
    def __call__(self, *inputs: Tensor) -> Any:
        if self.device.type != "cuda":
            return self.function(*(tensor.to(self.device) for tensor in inputs))
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._captured:
            self._captured[shapes] = self._capture(inputs)
        graph, buffers, outputs = self._captured[shapes]
        for buffer, tensor in zip(buffers, inputs, strict=True):
            buffer.copy_(tensor, non_blocking=True)
        graph.replay()
        return outputs

    def _capture(self, inputs: tuple[Tensor, ...]) -> _Captured:
        buffers = [tensor.to(self.device, copy=True) for tensor in inputs]
        self.function(*buffers)  # Compiles the kernels and makes lasting buffers, which a capture must not do.
        graph, outputs = capture(lambda: self.function(*buffers), self._pool)
        return _Captured(graph, buffers, outputs)
