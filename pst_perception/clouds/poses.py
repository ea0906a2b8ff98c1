"""A transform tree fed by tf and odometry messages, the same for nodes and bags."""

import re
from collections import ChainMap
from threading import Lock

import numpy as np

from pst_perception.clouds import wire
from pst_perception.clouds.transform_history import Sample, TransformHistory, is_odom
from pst_perception.errors import PstError

BASE_FRAMES = ("base_footprint", "base_link")
PERSON_FRAME = re.compile(r"(.*/)?person_\d+")  # Our own. They never carry a sensor, and would pile up.


class Poses:
    """Safe to feed from one thread and read from another."""

    def __init__(self) -> None:
        self.tf_problem = ""  # Why tf isn't being read, although the sensor may be moving
        self.awaited_odometry = ""  # The odometry topic, until its first message
        self._tf: dict[str, TransformHistory] = {}  # By child frame
        self._odometry: dict[str, TransformHistory] = {}
        self._links = ChainMap(self._odometry, self._tf)  # Odometry hides tf's account of the same frame.
        self._lock = Lock()

    def add_message(self, raw: bytes | memoryview, kind: str, static: bool = False) -> None:
        """Take in a serialised TFMessage or Odometry. A bad transform raises PstError once the others are in."""
        message = wire.decode(raw, kind)
        if kind == wire.ODOMETRY:
            pose = message.pose.pose
            self._add(self._odometry, *_unpack(message, pose.position, pose.orientation, static))
            self.awaited_odometry = ""
            return
        errors = []
        for one in message.transforms:
            if PERSON_FRAME.fullmatch(one.child_frame_id):
                continue
            try:
                self.add(*_unpack(one, one.transform.translation, one.transform.rotation, static))
            except PstError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def add(self, parent: str, child: str, stamp: int | None, pose: tuple[float, ...]) -> None:
        """The child's pose in the parent, as x, y, z and a quaternion. Without a stamp it is static."""
        self._add(self._tf, parent, child, stamp, pose)

    def _add(
        self, links: dict[str, TransformHistory], parent: str, child: str, stamp: int | None, pose: tuple[float, ...]
    ) -> None:
        parent = parent.lstrip("/")
        child = child.lstrip("/")
        values = np.array(pose, float)
        if not parent or not child or parent == child:
            raise PstError(f"the transform from '{parent}' to '{child}' doesn't name two frames. Fix its publisher.")
        if not np.isfinite(values).all() or not 0.9 < np.linalg.norm(values[3:]) < 1.1:
            raise PstError(f"the transform from '{parent}' to '{child}' is no valid pose. Fix its publisher.")
        static = stamp is None
        with self._lock:
            if child not in links or links[child].static != static:
                links[child] = TransformHistory(static, odometry=links is self._odometry)
            links[child].add(Sample(stamp or 0, parent, values))

    def clear(self) -> None:
        with self._lock:
            self._tf.clear()
            self._odometry.clear()

    def rewind(self, stamp: int) -> None:
        """Time has jumped back to `stamp`: forget the poses from before the jump."""
        with self._lock:
            for link in self._links.values():
                link.rewind(stamp)

    def linked(self, target: str, source: str) -> bool:
        with self._lock:
            return self._linked(target, source)

    def frames(self) -> list[str]:
        """All that have a parent, by name."""
        with self._lock:
            return sorted(self._links)

    def below(self, frame: str) -> list[str]:
        with self._lock:
            return [child for child in self._links if frame.lstrip("/") in self._ancestors(child)[1:]]

    def fixed_frame(self, source: str) -> str | None:
        """The odometry's frame, or else the odom, base_footprint or base_link of the robot that carries `source`."""
        with self._lock:
            for link in self._odometry.values():
                return link.parent
            ancestors = self._ancestors(source)
            bases = [frame for frame in ancestors if frame.rpartition("/")[2] in BASE_FRAMES]
            namespace, slash, _ = (bases[-1] if bases else ancestors[0]).rpartition("/")
            for name in ("odom", *BASE_FRAMES):
                for frame in reversed(ancestors):
                    if is_odom(frame) if name == "odom" else frame.rpartition("/")[2] == name:
                        return frame
                # It may also hang beside the sensor, as base_footprint often hangs from base_link.
                for frame in (namespace + slash + name, *([] if bases else [name])):
                    if self._linked(frame, source):
                        return frame
        return None

    def second_parent(self, source: str) -> tuple[str, list[str]] | None:
        """A frame above `source` that has lately had several parents, and those."""
        with self._lock:
            for frame in self._ancestors(source):
                if frame in self._links and len(parents := self._links[frame].parents()) > 1:
                    return frame, parents
        return None

    def lookup(self, target: str, source: str, stamp: int) -> np.ndarray | None:
        """The pose (4, 4) of `source` in `target`, or None if it isn't known. Motion is never extrapolated."""
        with self._lock:
            targets = self._chain(target, stamp)
            sources = self._chain(source, stamp)
        for frame, pose in sources.items():
            if frame in targets:
                return np.linalg.solve(targets[frame], pose)
        return None

    def _chain(self, frame: str, stamp: int) -> dict[str, np.ndarray]:
        """The frame's pose in itself and in each frame above it, as far as they are known at `stamp`."""
        frame = frame.lstrip("/")
        chain = {frame: np.eye(4)}
        while frame in self._links and (sample := self._links[frame].at(stamp)) and sample.parent not in chain:
            chain[sample.parent] = sample.matrix() @ chain[frame]
            frame = sample.parent
        return chain

    def _linked(self, target: str, source: str) -> bool:
        return not set(self._ancestors(target)).isdisjoint(self._ancestors(source))

    def _ancestors(self, frame: str) -> list[str]:
        """The frame, and all that have lately been above it, nearest first."""
        found = [frame.lstrip("/")]
        for child in found:
            if child in self._links:
                found.extend(parent for parent in self._links[child].parents() if parent not in found)
        return found


def _unpack(
    message: wire.Message, t: wire.Message, q: wire.Message, static: bool
) -> tuple[str, str, int | None, tuple[float, ...]]:
    stamp = None if static else wire.nanoseconds(message.header.stamp)
    return message.header.frame_id, message.child_frame_id, stamp, (t.x, t.y, t.z, q.x, q.y, q.z, q.w)
