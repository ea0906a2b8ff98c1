"""Running an action network on sliding windows, computing each tube once.

A tube's *kind* is its make-up apart from where it lies in time: which kinds of the layer below it
reads, how old they are, and where it meets padding. Without padding a layer has one kind. Each new
frame computes one tube of each kind, the one that ends with that frame, and stores it in a ring. All
that a window needs is then in the rings, and its result equals the batch network's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pst_perception.nn.action import ActionNet
from pst_perception.nn.config import ZERO_FRAME, ConvConfig
from pst_perception.nn.pst import PSTConv

MAX_BATCH = 16
Read = tuple[int, int]  # A kind of the layer below, or ZERO_FRAME, and its age in frames.


def plan(layers: Sequence[ConvConfig], window: int) -> list[list[tuple[Read, ...]]]:
    """For each layer, what each of its kinds reads; last, what the head reads."""
    below = [(0, window - 1 - frame) for frame in range(window)]
    stages = []
    for layer in layers:
        kinds: dict[tuple[Read, ...], int] = {}
        above = []
        for tube in layer.tubes(len(below)):
            age = min(below[i][1] for i in tube if i != ZERO_FRAME)
            reads = tuple((i, 0) if i == ZERO_FRAME else (below[i][0], below[i][1] - age) for i in tube)
            above.append((kinds.setdefault(reads, len(kinds)), age))
        stages.append(list(kinds))
        below = above
    return [*stages, [tuple(below)]]


class _Ring:
    """The recent inputs of one stage, for every lane and kind. The last row stays zero, for padding."""

    def __init__(self, reads: list[tuple[Read, ...]], kinds: int, lanes: int, device: torch.device) -> None:
        self.kind, self.age = torch.tensor(reads, dtype=torch.int32).unbind(-1)  # (kinds above, l)
        self.kinds, self.depth = kinds, int(self.age.max()) + MAX_BATCH
        self.rows = lanes * kinds * self.depth + 1
        self.device = device
        self.stores: dict[str, Tensor] = {}
        # Row numbers for each lane and phase of the ring, so that a step only looks them up.
        lane, phase = torch.arange(lanes).view(-1, 1, 1, 1), torch.arange(self.depth).view(1, -1, 1, 1)
        read = torch.where(self.kind == ZERO_FRAME, self.rows - 1, self._row(lane, self.kind, phase - self.age))
        self.read = read.to(device, torch.int32)
        self.write = self._row(lane, torch.arange(kinds), phase)[:, :, 0].to(device)

    def _row(self, lane: Tensor, kind: Tensor, time: Tensor) -> Tensor:
        return (lane * self.kinds + kind) * self.depth + time % self.depth

    def locate(self, lanes: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """The rows that new frames write (B·kinds,), and the tubes that end with them (B·kinds above, l)."""
        place = lanes, times % self.depth
        return self.write[place].flatten(), self.read[place].flatten(0, 1)

    def store(self, name: str, rows: Tensor, values: Tensor) -> Tensor:
        if name not in self.stores:
            self.stores[name] = values.new_zeros((self.rows, *values.shape[1:]))
        return self.stores[name].index_copy_(0, rows, values)


class TubeCache:
    """Windows for `lanes` people, sharing one network. A lane needs no clearing before it is used again."""

    def __init__(self, network: ActionNet, window: int, lanes: int) -> None:
        self.network, self.device = network, network.head.weight.device
        self.spare_lane = lanes  # Takes the filling of a CUDA graph's batch.
        stages = plan(network.config.layers, window)
        kinds = [1, *map(len, stages[:-1])]
        self.rings = [_Ring(*stage, lanes + 1, self.device) for stage in zip(stages, kinds, strict=True)]
        self.graphs: dict[int, _Graph] = {}

    @torch.inference_mode()
    def push(self, points: Tensor, lanes: Sequence[int], times: Sequence[int]) -> Tensor:
        """Add frames (B, N, 3) and return the logits (B, outputs) of the windows that end with them.

        Tensors come and go on the CPU. A lane's frames must come in order, at consecutive `times`, and
        its logits mean something once it has had a whole window.
        """
        places = torch.tensor([lanes, times])
        run = self._replay if self.device.type == "cuda" else self._step
        chunks = zip(points.split(MAX_BATCH), places.split(MAX_BATCH, 1), strict=True)
        return torch.cat([run(*chunk) for chunk in chunks])

    @torch.inference_mode()
    def warm_up(self, points: int) -> None:
        """Compile the kernels and capture the graphs now, so that no frame waits for it."""
        for size in (1, 2, 4, 8, MAX_BATCH) if self.device.type == "cuda" else (1,):
            self.push(torch.zeros(size, points, 3), [self.spare_lane] * size, range(size))

    def _step(self, points: Tensor, places: Tensor) -> Tensor:
        network = self.network
        features = network.input_features(points)
        for conv, activation, ring in zip(network.convs, network.activations, self.rings, strict=False):
            assert isinstance(conv, PSTConv)
            rows, tubes = ring.locate(*places)
            projected = conv.project(features)
            if projected is not None:
                projected = ring.store("features", rows, projected)
            points, features = conv.convolve(ring.store("points", rows, points), projected, tubes)
            features = activation(features)
        assert features is not None
        rows, frames = self.rings[-1].locate(*places)
        return network.classify(self.rings[-1].store("pooled", rows, network.pool_points(features))[frames])

    def _replay(self, points: Tensor, places: Tensor) -> Tensor:
        count = len(points)
        size = 1 << (count - 1).bit_length()
        filled = torch.stack([torch.full((size,), self.spare_lane), torch.arange(size)])
        if size not in self.graphs:
            inputs = torch.zeros((size, *points.shape[1:]), device=self.device), filled.to(self.device)
            self.graphs[size] = _capture(self._step, *inputs)
        graph = self.graphs[size]
        filled[:, :count] = places
        graph.points[:count].copy_(points)
        graph.places.copy_(filled)
        graph.graph.replay()
        return graph.logits[:count].cpu()


@dataclass
class _Graph:
    graph: torch.cuda.CUDAGraph
    points: Tensor
    places: Tensor
    logits: Tensor


def _capture(step: Callable[[Tensor, Tensor], Tensor], points: Tensor, places: Tensor) -> _Graph:
    step(points, places)  # Compiles the kernels and allocates the rings, which a capture must not do.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        logits = step(points, places)
    return _Graph(graph, points, places, logits)
