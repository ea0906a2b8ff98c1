"""The CameraInfo subscriptions for one topic of depth images."""

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo

from pst_perception.clouds.source import Source
from pst_perception.ros.transport import LATCHED

LATCHED_POLICIES = DurabilityPolicy.TRANSIENT_LOCAL, ReliabilityPolicy.RELIABLE


class CameraInput:
    """A best-effort subscription hears every publisher, but only a latched one hears what was sent before it."""

    def __init__(self, node: Node, source: Source) -> None:
        self.node = node
        self.source = source
        self._subscriptions: dict[bool, Subscription] = {}  # By whether they are latched

    def match(self) -> None:
        """Subscribe as the publishers need."""
        offers = [one.qos_profile for one in self.node.get_publishers_info_by_topic(self.source.camera_info_topic)]
        self._subscribe(latched=False)
        if LATCHED_POLICIES in [(offer.durability, offer.reliability) for offer in offers]:
            self._subscribe(latched=True)

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            self.node.destroy_subscription(subscription)
        self._subscriptions = {}

    def _subscribe(self, latched: bool) -> None:
        if latched not in self._subscriptions:
            qos = LATCHED if latched else qos_profile_sensor_data
            self._subscriptions[latched] = self.node.create_subscription(
                CameraInfo, self.source.camera_info_topic, self.source.add_camera_info, qos, raw=True
            )
