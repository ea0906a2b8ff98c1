"""The cloud topic for `topic: auto`."""

from time import monotonic

from rclpy.node import Node

from pst_perception.clouds.topics import AUTO
from pst_perception.ros.graph import is_remapped, resolve, sensors

SETTLE_S = 2.0  # Discovery finds publishers one by one, so the first isn't known at once to be the only one.


class TopicFinder:
    """The usual topic as soon as it is published, and until then the only sensor's.

    It never changes from one other sensor to the next. Remapping `auto`, or the usual topic, ends the search.
    """

    def __init__(self, node: Node, usual: str) -> None:
        self.node = node
        self.usual = resolve(node, AUTO if is_remapped(node, AUTO) else usual)
        self.topic = self.usual
        self._final = is_remapped(node, AUTO) or is_remapped(node, usual)
        self._candidates: list[str] = []
        self._since = monotonic()

    def choose(self) -> str:
        if self._final:
            return self.topic
        if (candidates := sensors(self.node)) != self._candidates:
            self._candidates = candidates
            self._since = monotonic()
        if self.usual in candidates:
            self.topic = self.usual
            self._final = True
        elif self.topic == self.usual and len(candidates) == 1 and monotonic() - self._since > SETTLE_S:
            self.topic = candidates[0]
        return self.topic
