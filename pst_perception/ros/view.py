"""What RViz needs to show a node's work, whatever the sensor's topic, reliability and frame."""

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.io import messages
from pst_perception.ros.publishers import CLOUD_DEPTH
from pst_perception.ros.transport import VIEW_TF
from pst_perception.stream.frames import Reading

VIEW_FRAME = "pst_view"  # The fixed frame of config/*.rviz
VIEW_POINTS = 30_000
LATEST = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class View:
    def __init__(self, node: Node) -> None:
        self._transform = node.create_publisher(TFMessage, f"{VIEW_TF}_static", LATEST)
        self._points = node.create_publisher(PointCloud2, "input_points", CLOUD_DEPTH)

    def publish(self, reading: Reading, first_sensor: bool) -> None:
        """The view is that of the first sensor: without tf, the others have no place in it."""
        if first_sensor and self._transform.get_subscription_count():
            self._transform.publish(wire.encode(_view_transform(reading)))
        if self._points.get_subscription_count():
            self._points.publish(wire.encode(_input_points(reading)))


def _input_points(reading: Reading) -> wire.Message:
    """The points that are in range, thinned."""
    points = reading.points
    if len(points) > VIEW_POINTS:
        points = points[np.random.default_rng(0).choice(len(points), VIEW_POINTS, replace=False)]
    return Cloud.from_xyz(points + reading.origin, reading.frame.stamp, reading.frame.frame_id).to_message()


def _view_transform(reading: Reading) -> wire.Message:
    """The cloud's frame in one that lies at the sensor, with x ahead and z up."""
    pose = np.eye(4)
    pose[:3, :3] = reading.view_rotation
    pose[:3, 3] = -reading.view_rotation @ reading.origin
    return messages.transform(VIEW_FRAME, reading.frame.frame_id, reading.frame.stamp, pose)
