"""Running an action network on sliding windows, computing each tube once.

A tube's *kind* is its make-up apart from where it lies in time: which kinds of the layer below it
reads, how old they are, and where it meets padding. Without padding a layer has one kind. Each new
frame computes one tube of each kind, the one that ends with that frame, and stores it in a ring. All
that a window needs is then in the rings, and its result equals the batch network's.
"""

from collections.abc import Sequence
from copy import deepcopy
from itertools import count

import numpy as np
import torch
from torch import Tensor

from pst_perception.nn.action import PstActionNet
from pst_perception.nn.config import ZERO_FRAME, ConvConfig
from pst_perception.nn.graphs import Graphed
from pst_perception.nn.pst import PSTConv

MAX_BATCH = 16
Read = tuple[int, int]  # A kind of the layer below, or ZERO_FRAME, and its age in frames.


def plan(layers: Sequence[ConvConfig], window: int, frame_step: int = 1) -> list[list[tuple[Read, ...]]]:
    """For each layer, what each of its kinds reads; last, what the head reads."""
    below = [(0, window - 1 - frame) for frame in range(0, window, frame_step)]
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
    """The recent inputs of one stage, for every cache slot and kind. The last row stays zero, for padding."""

    def __init__(self, reads: list[tuple[Read, ...]], kinds: int, cache_slots: int) -> None:
        kind, age = np.moveaxis(np.array(reads), -1, 0)  # (kinds above, l)
        self.depth = int(age.max()) + MAX_BATCH
        self.rows = cache_slots * kinds * self.depth + 1
        self.stores: dict[str, Tensor] = {}
        # For each cache slot and phase of the ring: the rows that a new frame writes, and the tubes that end with it.
        slot = np.arange(cache_slots).reshape(-1, 1, 1, 1)
        phase = np.arange(self.depth).reshape(1, -1, 1, 1)
        self.write = ((slot * kinds + np.arange(kinds)) * self.depth + phase)[:, :, 0]
        self.read = (slot * kinds + kind) * self.depth + (phase - age) % self.depth
        self.read[:, :, kind == ZERO_FRAME] = self.rows - 1

    def store(self, name: str, rows: Tensor, values: Tensor) -> Tensor:
        if name not in self.stores:
            self.stores[name] = values.new_zeros((self.rows, *values.shape[1:]))
        return self.stores[name].index_copy_(0, rows, values)


class TubeCache:
    """The windows of `cache_slots` people. A slot needs no clearing before it is used again."""

    def __init__(self, network: PstActionNet, window: int, cache_slots: int) -> None:
        self.network = deepcopy(network, {id(weight): weight for weight in network.parameters()})
        self.convs = [conv for conv in self.network.convs if isinstance(conv, PSTConv)]
        for conv in self.convs:
            conv.prepare_streaming()
        self.on_gpu = network.head.weight.is_cuda
        self.spare_slot = cache_slots  # Takes the filling of a CUDA graph's batch.
        stages = plan(network.config.layers, window, network.config.frame_step)
        kinds = [1, *map(len, stages[:-1])]
        self.rings = [_Ring(*stage, cache_slots + 1) for stage in zip(stages, kinds, strict=True)]
        self._clocks = [count() for _ in range(cache_slots + 1)]
        self._run = Graphed(self._step, network.head.weight.device)

    def push(self, points: Tensor, cache_slots: Sequence[int]) -> Tensor:
        """Add frames (B, N, 3) and return the embeddings (B, C) of the windows that end with them.

        Tensors come and go on the CPU. A slot's frames must come in order, and its embedding means something once
        it has had a whole window. If the network reads joints, those of the newest tube follow in each row.
        """
        chunks = (slice(start, start + MAX_BATCH) for start in range(0, len(points), MAX_BATCH))
        return torch.cat([self._push_chunk(points[chunk], cache_slots[chunk]) for chunk in chunks])

    def warm_up(self, points: int) -> None:
        """Compile the kernels and capture the graphs now, so that no frame waits for it."""
        for size in (1, 2, 4, 8, MAX_BATCH) if self.on_gpu else (1,):
            self.push(torch.zeros(size, points, 3), [self.spare_slot] * size)

    def _push_chunk(self, points: Tensor, cache_slots: Sequence[int]) -> Tensor:
        size = len(points)
        if self.on_gpu:  # Graphs are captured for powers of two.
            filling = (1 << (size - 1).bit_length()) - size
            points = torch.cat([points, points[:filling]])
            cache_slots = [*cache_slots, *[self.spare_slot] * filling]
        slots = np.array(cache_slots)
        times = np.array([next(self._clocks[slot]) for slot in cache_slots])
        rows = [table[slots, times % ring.depth].ravel() for ring in self.rings for table in (ring.write, ring.read)]
        return self._run(points, torch.from_numpy(np.concatenate(rows))).cpu()[:size]

    def _step(self, points: Tensor, rows: Tensor) -> Tensor:
        sizes = [len(points) * table[0, 0].size for ring in self.rings for table in (ring.write, ring.read)]
        writes = rows.split(sizes)[::2]
        reads = rows.int().split(sizes)[1::2]
        network = self.network
        layers = [self.network.input_features(points)]
        for conv, activation, ring, write, read in zip(
            self.convs, network.activations, self.rings, writes, reads, strict=False
        ):
            projected = conv.project(layers[-1])
            if projected is not None:
                projected = ring.store("features", write, projected)
            tubes = read.view(-1, conv.config.frames)
            points, features = conv.convolve(ring.store("points", write, points), projected, tubes)
            layers.append(activation(features))
        pooled = self.rings[-1].store("pooled", writes[-1], network.pool_points(layers))
        frames = pooled[reads[-1].view(-1, self.rings[-1].read.shape[-1])]
        embeddings = network.pool_time(frames)
        if not network.config.joints:
            return embeddings
        return torch.cat([embeddings, network.read_joints(frames[:, -1]).flatten(1)], 1)
