"""Resampling by stamp: each frame that is used takes a slot on a grid at the model's rate."""

import math
from typing import Literal, NamedTuple

from pst_perception.clouds.wire import SECOND

EARLY = 0.3  # Of a slot. No frame of a camera at 1, 2, 3, 4 or 6 times the model's rate falls on this edge.
REORDER = SECOND // 2  # A stamp that goes back by more is a jump in time, not a late message.


class Slot(NamedTuple):
    epoch: int  # Counts the fresh starts.
    index: int  # type: ignore[assignment]


class Pacer:
    def __init__(self, rate: float, max_gap: float) -> None:
        self.rate, self.max_gap = rate, max_gap
        self.slot = Slot(-1, 0)
        self.frame_id: str | None = None
        self.origin = self.newest = 0

    def reset(self) -> None:
        self.frame_id = None

    def jumps_back(self, stamp: int) -> bool:
        return stamp < self.newest - REORDER

    def place(self, stamp: int, frame_id: str) -> Slot | Literal["skipped", "dropped"]:
        """A frame is skipped if its slot is taken, and dropped if its stamp repeats or is a little old."""
        if frame_id != self.frame_id or self.jumps_back(stamp) or stamp - self.newest > self.max_gap * SECOND:
            self.frame_id, self.origin, self.newest = frame_id, stamp, stamp
            self.slot = Slot(self.slot.epoch + 1, 0)
            return self.slot
        if stamp <= self.newest:
            return "dropped"
        self.newest = stamp
        index = math.floor((stamp - self.origin) / SECOND * self.rate + EARLY)
        if index == self.slot.index:
            return "skipped"
        self.slot = Slot(self.slot.epoch, index)
        return self.slot
