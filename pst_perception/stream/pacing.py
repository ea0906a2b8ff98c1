"""Resampling by stamp: each frame that is used takes a slot on a grid at the model's rate."""

import math
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

from pst_perception.clouds.wire import SECOND

EARLY = 0.3  # Of a slot. No frame of a camera at 1, 2, 3, 4 or 6 times the model's rate falls on this edge.
REORDER = SECOND // 2  # A stamp that goes back by more is a jump in time, not a late message.
MAX_GRIDS = 64  # Bounds the memory if a publisher keeps inventing frame_ids.


class Slot(NamedTuple):
    epoch: int  # Counts the fresh starts.
    index: int  # type: ignore[assignment]


@dataclass
class _Grid:
    slot: Slot
    origin: int
    newest: int
    before: "_Grid | None" = None  # The grid that it cut short, while it has only its first frame


class Pacer:
    """Each frame_id has a grid of its own."""

    def __init__(self, rate: float, max_gap: float) -> None:
        self.rate = rate
        self.max_gap = max_gap
        self._epochs = count()
        self._grids: dict[str, _Grid] = {}

    def reset(self) -> None:
        self._grids.clear()

    def jumps_back(self, stamp: int, frame_id: str) -> bool:
        grid = self._grids.get(frame_id)
        return grid is not None and not self._resumes(grid, stamp) and stamp < grid.newest - REORDER

    def follows_within(self, period: float, stamp: int, frame_id: str) -> bool:
        grid = self._grids.get(frame_id)
        return grid is not None and 0 < stamp - grid.newest < period

    def _resumes(self, grid: _Grid, stamp: int) -> bool:
        """Whether `stamp` follows on from before the grid's only frame, whose own stamp was then a stray."""
        return grid.before is not None and 0 < stamp - grid.before.newest <= self.max_gap * SECOND

    def place(self, stamp: int, frame_id: str, shares_slots: bool = False) -> Slot | Literal["skipped", "dropped"]:
        """A frame is skipped if its slot is taken, and dropped if its stamp repeats or is a little old."""
        grid = self._grids.get(frame_id)
        if grid and grid.before and self._resumes(grid, stamp):
            grid = self._grids[frame_id] = grid.before
        if not grid or self.jumps_back(stamp, frame_id) or stamp - grid.newest > self.max_gap * SECOND:
            return self._begin(stamp, frame_id)
        if stamp <= grid.newest:
            return "dropped"
        grid.newest = stamp
        grid.before = None
        index = math.floor((stamp - grid.origin) / SECOND * self.rate + EARLY)
        if index == grid.slot.index and not shares_slots:
            return "skipped"
        grid.slot = Slot(grid.slot.epoch, index)
        return grid.slot

    def _begin(self, stamp: int, frame_id: str) -> Slot:
        if frame_id not in self._grids and len(self._grids) == MAX_GRIDS:
            del self._grids[next(iter(self._grids))]
        if before := self._grids.get(frame_id):
            before.before = None
        self._grids[frame_id] = _Grid(Slot(next(self._epochs), 0), stamp, stamp, before)
        return self._grids[frame_id].slot
