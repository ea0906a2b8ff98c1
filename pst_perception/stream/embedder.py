"""From windows to embeddings: all of an action network but its last layer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from pst_perception.nn.action import PstActionNet
from pst_perception.nn.graphs import Graphed
from pst_perception.nn.tube_cache import TubeCache
from pst_perception.people.skeleton import SteadyJoints
from pst_perception.stream.model import ActionModel
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import ActionInfo
from pst_perception.stream.windows import Advance, Window


class Embedded(NamedTuple):
    advance: Advance  # Its person has joints, if the network reads them.
    embedding: Tensor | None  # (C,), on the CPU, if the advance is due


class Embedder(Protocol):
    result_interval: int  # Frames between two results of a window

    def warm_up(self) -> None: ...

    def embed(self, advances: Sequence[Advance]) -> list[Embedded]:
        """All advances must come, in order."""


def open_embedder(model: ActionModel, settings: ActionSettings) -> Embedder:
    if isinstance(model.network, PstActionNet):
        return CachingEmbedder(model.network, model.info, settings.max_people)
    return RerunningEmbedder(model, settings.window_rate)


class CachingEmbedder:
    """Each new frame costs one tube for each layer. If `max_people` is raised, further caches take the newcomers."""

    result_interval = 1

    def __init__(self, network: PstActionNet, info: ActionInfo, people: int) -> None:
        self._caches = defaultdict[int, TubeCache](lambda: TubeCache(network, info.window, people))
        self._slots = people  # Of each
        self._points = info.points
        self._width = network.head.in_features
        self._config = network.config
        self._joints = WeakKeyDictionary[Window, SteadyJoints]()

    def warm_up(self) -> None:
        self._caches[0].warm_up(self._points)

    def embed(self, advances: Sequence[Advance]) -> list[Embedded]:
        samples = torch.from_numpy(np.stack([sample for one in advances for sample in one.new_samples]))
        caches, slots = np.divmod([one.window.cache_slot for one in advances for _ in one.new_samples], self._slots)
        embeddings: dict[int, Tensor] = {}  # By row
        for cache in np.unique(caches).tolist():
            rows = np.flatnonzero(caches == cache).tolist()
            embeddings.update(zip(rows, self._caches[cache].push(samples[rows], slots[rows].tolist()), strict=True))
        newest_rows = np.cumsum([len(one.new_samples) for one in advances]) - 1
        return [self._split(one, embeddings[row]) for one, row in zip(advances, newest_rows, strict=True)]

    def _split(self, advance: Advance, row: Tensor) -> Embedded:
        """The joints are those of the newest tube's middle frame, so they come as soon as one tube is full."""
        span = self._config.tube_span
        if self._config.joints and len(advance.samples) > span:
            points = advance.samples[-1 - span // 2]
            joints = row[self._width :].view(-1, 3).numpy() + points.mean(0)
            joints = self._joints.setdefault(advance.window, SteadyJoints()).steadied(joints, points[:, 2].min())
            advance = replace(advance, person=replace(advance.person, joints=joints))
        return Embedded(advance, row[: self._width] if advance.due else None)


class RerunningEmbedder:
    """For a network that samples its whole window at once, as ASTA3DCNN does."""

    def __init__(self, model: ActionModel, results_a_second: float) -> None:
        self.result_interval = max(round(model.info.rate / results_a_second), 1)
        self._embed = Graphed(model.network.embed, model.device)
        self._shape = 1, model.info.window, model.info.points, 3

    def warm_up(self) -> None:
        self._embed(torch.zeros(self._shape))

    def embed(self, advances: Sequence[Advance]) -> list[Embedded]:
        return [Embedded(one, self._embed_window(one.samples) if one.due else None) for one in advances]

    def _embed_window(self, samples: Sequence[np.ndarray]) -> Tensor:
        return self._embed(torch.from_numpy(np.stack(samples))[None])[0].cpu()
