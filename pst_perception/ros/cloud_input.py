"""A subscription to clouds or depth images that matches its publishers, and can say why nothing comes."""

import logging
from collections.abc import Callable
from time import monotonic
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from pst_perception.clouds.source import Source
from pst_perception.clouds.topics import depth_topics
from pst_perception.clouds.wire import CLOUD, SENSOR_KINDS
from pst_perception.ros.camera_input import CameraInput
from pst_perception.ros.graph import sensor_kinds, sensors
from pst_perception.ros.publishers import message_class

HAS_INFO = hasattr(Subscription, "CallbackType")  # Humble gives a callback no sequence numbers.
SILENCE = 2.0  # Seconds without a cloud that need explaining
LARGE_CLOUDS = "Make the publisher reliable, or give it the Fast DDS profile config/fastdds_large_clouds.xml."
log = logging.getLogger(__name__)


class CloudInput:
    """A reliable subscriber hears nothing from a best-effort publisher, and a best-effort one loses large clouds."""

    def __init__(self, node: Node, source: Source, reliability: str, receive: Callable[[bytes], None]) -> None:
        self.node = node
        self.source = source
        self.topic = source.topic
        self.wanted = reliability
        self.receive = receive
        self.camera = CameraInput(node, source)
        self.subscription: Subscription | None = None
        self.reliability: ReliabilityPolicy | None = None
        self.lost = self._reported_lost = 0
        self.heard = monotonic()
        self._delivers = False  # Whether the present publishers' clouds have come
        self._countable = False  # Whether the last cloud had a number that shows losses
        self._publishers: dict[bytes, ReliabilityPolicy] = {}
        self._number: int | None = None  # Of the last message, while there is just one publisher
        self.match()

    def match(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed. They also decide the message's type."""
        endpoints = [
            one for one in self.node.get_publishers_info_by_topic(self.topic) if one.topic_type in SENSOR_KINDS
        ]
        kinds = sorted({one.topic_type for one in endpoints})
        if kinds and self.source.kind not in kinds:
            self._unsubscribe()
            self.source.kind = kinds[0]
        if CLOUD in kinds:
            self.camera.close()
        else:
            self.camera.match()
            self.source.depth_topics = depth_topics(sensor_kinds(self.node))
        self._match_reliability({bytes(one.endpoint_gid): one.qos_profile.reliability for one in endpoints})

    def _match_reliability(self, publishers: dict[bytes, ReliabilityPolicy]) -> None:
        """`publishers` are by their ids."""
        if publishers != self._publishers:
            self._publishers = publishers
            self._number = None
            self._delivers = False
        if self.wanted != "auto":
            reliability = ReliabilityPolicy[self.wanted.upper()]
        elif offers := publishers.values():
            reliability = ReliabilityPolicy["BEST_EFFORT" if ReliabilityPolicy.BEST_EFFORT in offers else "RELIABLE"]
        else:
            reliability = self.reliability or ReliabilityPolicy.RELIABLE
        if reliability != self.reliability:
            self._unsubscribe()
            callback = self._on_numbered if HAS_INFO else self._on_cloud
            qos = QoSProfile(depth=5, reliability=reliability)
            kind = message_class(self.source.kind)
            self.subscription = self.node.create_subscription(kind, self.topic, callback, qos, raw=True)
            self.reliability = reliability
            log.info("Subscribed to %s, %s.", self.topic, reliability.name.lower().replace("_", " "))

    def close(self) -> None:
        self.camera.close()
        self._unsubscribe()

    def _unsubscribe(self) -> None:
        if self.subscription:
            self.node.destroy_subscription(self.subscription)
        self.subscription = self.reliability = None

    def _on_cloud(self, raw: bytes) -> None:
        self.heard = monotonic()
        self._delivers = True
        self.receive(raw)

    def _on_numbered(self, raw: bytes, info: dict[str, Any]) -> None:
        """A gap in the numbers is clouds that were lost on the way, or overwritten before we took them."""
        number = info["publication_sequence_number"] if len(self._publishers) == 1 else None
        if number and self._number:
            self.lost += max(number - self._number - 1, 0)
        self._number = number
        self._countable = number is not None
        self._on_cloud(raw)

    @property
    def losses(self) -> str:
        """Humble and Cyclone DDS give no sequence numbers, and those of several publishers can't be told apart."""
        return str(self.lost) if self._countable else "unknown"

    @property
    def silent(self) -> bool:
        return monotonic() - self.heard > SILENCE

    def problem(self) -> str | None:
        """What has been wrong with the transport since the last call."""
        losing = self.lost > self._reported_lost
        self._reported_lost = self.lost
        best_effort = self.reliability == ReliabilityPolicy.BEST_EFFORT
        if not self.silent:
            remedy = LARGE_CLOUDS if best_effort else "The link or this machine is overloaded."
            return f"clouds on {self.topic} are lost on their way. {remedy}" if losing else None
        if not (offers := self._publishers.values()):
            if clouds := sensors(self.node):
                return f"no publisher of clouds on {self.topic}. Set the parameter topic to one of: {', '.join(clouds)}"
            return f"no publisher of clouds on {self.topic}, nor on any other topic. Start the sensor's driver."
        if not best_effort and ReliabilityPolicy.RELIABLE not in offers:
            return f"incompatible QoS: the publisher of {self.topic} is best effort. Set reliability to auto."
        problem = f"{self.topic} has a publisher, but no cloud comes. Check that the sensor is sending."
        if best_effort and not self._delivers:  # From here, silence and the loss of every cloud look the same.
            return f"{problem} If it is, its clouds may be too large for best effort. {LARGE_CLOUDS}"
        return problem
