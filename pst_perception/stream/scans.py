"""Sampling a scan for a per-point network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from pst_perception.clouds.sampling import sample_order
from pst_perception.clouds.shape import shape_features
from pst_perception.nn.blocks import Level
from pst_perception.stream.frames import Reading
from pst_perception.stream.specs import PointSpec

HALF_OVERLAP_M = 1.0  # The context that a half of a scan takes from the other


def scan_features(spec: PointSpec, reading: Reading, order: np.ndarray) -> np.ndarray:
    """The input features (N, C) of the reading's points `order`."""
    features = reading.cloud.features(spec.fields).take(reading.kept.take(order), 0)
    if not spec.shape_features:
        return features
    upright = torch.from_numpy(reading.points @ reading.pose[:3, :3].T.astype(np.float32))
    shape = shape_features(upright, upright[order], reading.heading)
    return np.column_stack([features, shape.T])


@dataclass
class Part:
    """A scan, or a half of it."""

    members: np.ndarray | slice  # The reading's points that get their results from it
    sample: np.ndarray  # (N, 3), along the cloud's axes
    fields: np.ndarray  # (N, C)
    top: Level | None = None  # The cache of its encoding


@dataclass
class Scan:
    """It is sampled only once a result needs it."""

    spec: PointSpec
    reading: Reading
    seed: int

    @cached_property
    def parts(self) -> list[Part]:
        everything = np.arange(self.reading.count)
        if not self.spec.halves:
            return [self._sample(slice(None), everything)]
        left = self.reading.points @ self.reading.pose[1, :3].astype(np.float32)
        halves = (left > 0, left > -HALF_OVERLAP_M), (left <= 0, left < HALF_OVERLAP_M)
        return [self._sample(own, everything[context] if context.any() else everything) for own, context in halves]

    def _sample(self, members: np.ndarray | slice, context: np.ndarray) -> Part:
        order = context.take(sample_order(len(context), self.spec.points, self.seed))
        return Part(members, self.reading.points.take(order, 0), scan_features(self.spec, self.reading, order))
