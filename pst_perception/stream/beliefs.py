"""Averaging a place's class probabilities over the scans that have seen it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception import ops
from pst_perception.ops.scans import moved

KEPT_SHARE = 0.9  # Of the weight of all earlier scans, at each new one
SAME_PLACE_M = 0.6  # That weight falls off over this distance from the nearest earlier sample.


class Beliefs(NamedTuple):
    places: Tensor  # (N, 3)
    probabilities: Tensor  # (N, classes)
    weights: Tensor  # (N, 1): how many scans they amount to

    @classmethod
    def of_one_scan(cls, places: Tensor, probabilities: Tensor) -> "Beliefs":
        return cls(places, probabilities.contiguous(), torch.ones_like(places[:, :1]))

    def carried(self, motion: np.ndarray, places: Tensor) -> "Beliefs":
        """What is left of them at later `places`, into whose axes `motion` (4, 4) carries theirs."""
        own = moved(self.places, motion)
        nearest, squared = (part[0, :, 0] for part in ops.nearest_three(own[None], places[None]))
        shares = KEPT_SHARE * (1 - squared[:, None] / SAME_PLACE_M**2).clamp(min=0)
        probabilities, weights = (part.index_select(0, nearest) for part in (self.probabilities, self.weights))
        return Beliefs(places, probabilities, shares * weights)

    def joined(self, other: "Beliefs") -> "Beliefs":
        """With those of the same places."""
        weights = self.weights + other.weights
        probabilities = (self.weights * self.probabilities + other.weights * other.probabilities) / weights
        return Beliefs(self.places, probabilities, weights)
