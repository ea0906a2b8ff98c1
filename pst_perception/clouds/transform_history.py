"""One frame's pose in its parent over time."""

from bisect import bisect_left
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.clouds.wire import SECOND

HISTORY = 10 * SECOND
LONGEST_GAP = 2 * SECOND  # Between two poses that may be interpolated
JUMP = SECOND // 2  # A sample this much older than the newest is late. Late ones that span as much are a jump in time.
SLOW_PERIOD = 0.15 * SECOND  # The next sample of a slower transform is too long to wait for.
HELD_PERIODS = 2.5  # A mount outlasts one lost message.
_STAMP = attrgetter("stamp")


def is_odom(frame: str) -> bool:
    return frame == "odom" or frame.endswith(("/odom", "_odom"))


class Sample(NamedTuple):
    stamp: int
    parent: str
    values: np.ndarray  # Translation, then quaternion

    def matrix(self) -> np.ndarray:
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_quat(self.values[3:]).as_matrix()
        pose[:3, 3] = self.values[:3]
        return pose


class TransformHistory:
    """As in tf2, samples may come in any order, and each names its own parent."""

    def __init__(self, static: bool, odometry: bool) -> None:
        self.static = static
        self.parent = ""  # Of the sample that came last
        self._samples: list[Sample] = []
        self._late: list[Sample] = []  # Those that have come since the last one on time
        self._moves = odometry  # A robot that has only stood still may drive off.

    def add(self, sample: Sample) -> None:
        self.parent = sample.parent
        self._moves |= is_odom(sample.parent)
        if self._samples:
            newest = self._samples[-1]
            self._moves |= sample.parent != newest.parent or not np.array_equal(sample.values, newest.values)
            if sample.stamp < newest.stamp - JUMP:
                _insert(self._late, sample)
            else:
                self._late = []
        _insert(self._samples, sample)
        if self._late and self._late[-1].stamp - self._late[0].stamp > JUMP:
            self._start_afresh()
        if len(self._samples) > 1:  # Counted from the last but one, so that a stamp far ahead erases nothing
            del self._samples[: bisect_left(self._samples, self._samples[-2].stamp - HISTORY, key=_STAMP)]

    def rewind(self, stamp: int) -> None:
        if not self.static and self._samples and self._samples[-1].stamp > stamp + JUMP:
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._samples = self._late
        self._late = []

    def parents(self) -> list[str]:
        return sorted({self.parent, *(sample.parent for sample in self._samples)})

    def at(self, stamp: int) -> Sample | None:
        samples = self._samples
        index = 0 if self.static else bisect_left(samples, stamp, key=_STAMP)
        if index == len(samples):
            return samples[-1] if self._holds(stamp) else None
        after = samples[index]
        if self.static or after.stamp == stamp:
            return after
        if index == 0:
            return None
        before = samples[index - 1]
        if after.stamp - before.stamp > LONGEST_GAP and not self._is_mount():
            return None
        if before.parent != after.parent:
            return before
        start = before.values
        if start[3:] @ after.values[3:] < 0:  # Both signs are the same rotation; take the short way.
            start = start * [1, 1, 1, -1, -1, -1, -1]
        share = (stamp - before.stamp) / (after.stamp - before.stamp)
        return Sample(stamp, after.parent, start + (after.values - start) * share)

    def _is_mount(self) -> bool:
        """It has been repeated and has never changed."""
        return len(self._samples) > 1 and not self._moves

    def _holds(self, stamp: int) -> bool:
        """Whether the newest sample stands for a later `stamp`: it does for a mount that is sent slowly."""
        if not self._is_mount():
            return False
        previous, newest = self._samples[-2:]
        period = newest.stamp - previous.stamp
        return period > SLOW_PERIOD and stamp - newest.stamp <= HELD_PERIODS * period


def _insert(samples: list[Sample], sample: Sample) -> None:
    """In order of stamps, and in place of one with the same stamp."""
    index = bisect_left(samples, sample.stamp, key=_STAMP)
    if index < len(samples) and samples[index].stamp == sample.stamp:
        samples[index] = sample
    else:
        samples.insert(index, sample)
