"""The tf and odometry subscriptions for one cloud topic."""

import logging
from functools import partial

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from rclpy.subscription import Subscription
from tf2_msgs.msg import TFMessage

from pst_perception.clouds import wire
from pst_perception.clouds.topics import AUTO, TfTopics, choose_tf
from pst_perception.errors import PstError
from pst_perception.ros.graph import is_remapped, published, resolve
from pst_perception.ros.transport import LATCHED
from pst_perception.stream.tasks import AnyStream

log = logging.getLogger(__name__)


class PoseInput:
    def __init__(self, node: Node, cloud_topic: str, stream: AnyStream) -> None:
        self.node = node
        self.cloud_topic = cloud_topic
        self.stream = stream
        self.tf_topic = ""
        self._seen: set[str] = set()  # It only grows: if a robot's tf stops, another's must not stand in.
        self._subscriptions: list[Subscription] = []
        self.match()

    def match(self) -> bool:
        """Follow the tf topics that have appeared. True means that the poses now come from elsewhere."""
        tf = self._choose()
        poses = self.stream.poses
        poses.tf_problem = tf.problem
        if tf.dynamic == self.tf_topic:
            return False
        self.close()
        poses.clear()
        self.tf_topic = tf.dynamic
        self._subscribe(TFMessage, wire.TF, tf.dynamic, 100)
        self._subscribe(TFMessage, wire.TF, tf.static, LATCHED)
        if self.stream.settings.odom_topic:
            poses.awaited_odometry = resolve(self.node, self.stream.settings.odom_topic)
            self._subscribe(Odometry, wire.ODOMETRY, self.stream.settings.odom_topic, qos_profile_sensor_data)
        log.info("Reading the tf for %s from %s.", self.cloud_topic, resolve(self.node, tf.dynamic))
        return True

    def close(self) -> None:
        for subscription in self._subscriptions:
            self.node.destroy_subscription(subscription)
        self._subscriptions = []

    def _choose(self) -> TfTopics:
        wanted = self.stream.settings.tf_topic
        if wanted in (AUTO, "/tf") and is_remapped(self.node, "/tf"):
            return TfTopics("/tf", "/tf_static")
        self._seen.update(published(self.node, wire.TF))
        return choose_tf(wanted if wanted == AUTO else resolve(self.node, wanted), self.cloud_topic, self._seen)

    def _subscribe(self, message: type, kind: str, topic: str, qos: QoSProfile | int) -> None:
        callback = partial(self._on_pose, kind, qos is LATCHED)
        self._subscriptions.append(self.node.create_subscription(message, topic, callback, qos, raw=True))

    def _on_pose(self, kind: str, static: bool, raw: bytes) -> None:
        try:
            self.stream.poses.add_message(raw, kind, static)
        except PstError as error:
            self.stream.health.say(f"Ignored: {error}")
