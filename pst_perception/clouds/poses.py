"""A transform tree fed by tf and odometry messages, the same for nodes and bags."""

from bisect import bisect_left, insort
from dataclasses import dataclass, field
from operator import itemgetter
from threading import Lock
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.clouds import wire
from pst_perception.errors import PstError

HISTORY = 10 * wire.SECOND
LONGEST_GAP = 2 * wire.SECOND  # Between two poses that may be interpolated
JUMP = wire.SECOND // 2  # A pose older than the newest by more than this means that time has started again.
_STAMP = itemgetter(0)


@dataclass
class _Link:
    parent: str
    static: bool
    samples: list[tuple[int, np.ndarray]] = field(default_factory=list)  # Translation, then quaternion

    def at(self, stamp: int) -> np.ndarray | None:
        index = 0 if self.static else bisect_left(self.samples, stamp, key=_STAMP)
        if index == len(self.samples):
            return None
        after, values = self.samples[index]
        if not self.static and after != stamp:
            before, earlier = self.samples[index - 1]
            if index == 0 or after - before > LONGEST_GAP:
                return None
            if earlier[3:] @ values[3:] < 0:  # Both signs are the same rotation; take the short way.
                earlier = earlier * [1, 1, 1, -1, -1, -1, -1]
            values = earlier + (values - earlier) * (stamp - before) / (after - before)
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = Rotation.from_quat(values[3:]).as_matrix(), values[:3]
        return pose


class Poses:
    """Safe to feed from one thread and read from another."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        self._lock = Lock()

    def add_message(self, raw: bytes | memoryview, kind: str, static: bool = False) -> None:
        """Take in a serialised TFMessage or Odometry."""
        message = wire.decode(raw, kind)
        if kind == wire.ODOMETRY:
            self._add(message, message.pose.pose.position, message.pose.pose.orientation, static)
        else:
            for one in message.transforms:
                self._add(one, one.transform.translation, one.transform.rotation, static)

    def _add(self, message: Any, t: Any, q: Any, static: bool) -> None:
        stamp = None if static else wire.nanoseconds(message.header.stamp)
        self.add(message.header.frame_id, message.child_frame_id, stamp, (t.x, t.y, t.z, q.x, q.y, q.z, q.w))

    def add(self, parent: str, child: str, stamp: int | None, pose: tuple[float, ...]) -> None:
        """The child's pose in the parent, as x, y, z and a quaternion. Without a stamp it is static."""
        parent, child, values = parent.lstrip("/"), child.lstrip("/"), np.array(pose, float)
        if not np.isfinite(values).all() or not 0.9 < np.linalg.norm(values[3:]) < 1.1:
            raise PstError(f"the transform from '{parent}' to '{child}' is no valid pose. Fix its publisher.")
        with self._lock:
            link = self._links.get(child)
            if stamp is None:
                self._links[child] = _Link(parent, True, [(0, values)])
                return
            if not link or link.static or link.parent != parent:
                link = self._links[child] = _Link(parent, False)
            if link.samples and stamp < link.samples[-1][0] - JUMP:
                link.samples.clear()
            insort(link.samples, (stamp, values), key=_STAMP)
            del link.samples[: bisect_left(link.samples, stamp - HISTORY, key=_STAMP)]

    def rewind(self, stamp: int) -> None:
        """Time has jumped back to `stamp`: forget the poses from before the jump."""
        with self._lock:
            for link in self._links.values():
                if link.samples and not link.static and link.samples[-1][0] > stamp + JUMP:
                    link.samples.clear()

    def linked(self, target: str, source: str) -> bool:
        with self._lock:
            return self._ancestry(target)[-1] == self._ancestry(source)[-1]

    def lookup(self, target: str, source: str, stamp: int) -> np.ndarray | None:
        """The pose (4, 4) of `source` in `target`, or None if it isn't known. It is never extrapolated."""
        with self._lock:
            chains = self._ancestry(target), self._ancestry(source)
            if chains[0][-1] != chains[1][-1]:
                return None
            shared, poses = set(chains[0]) & set(chains[1]), [np.eye(4), np.eye(4)]
            for side, chain in enumerate(chains):
                for frame in (frame for frame in chain if frame not in shared):
                    if (step := self._links[frame].at(stamp)) is None:
                        return None
                    poses[side] = step @ poses[side]
        return np.linalg.solve(*poses)

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame.lstrip("/")]
        while (link := self._links.get(chain[-1])) and link.parent not in chain:
            chain.append(link.parent)
        return chain
