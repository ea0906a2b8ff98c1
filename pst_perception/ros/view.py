"""What RViz needs to show a node's work, whatever the sensor's topic, reliability and frame."""

from typing import Any

import numpy as np

from pst_perception.clouds.cloud import Cloud
from pst_perception.data import messages
from pst_perception.stream.intake import Reading

VIEW_FRAME = "pst_view"  # The fixed frame of config/*.rviz
VIEW_POINTS = 30_000
UPRIGHT = 0.7  # A z axis whose cosine with the vertical is larger isn't the line of sight.


def input_points(cloud: Cloud, reading: Reading) -> Any:
    """The points that are in range, thinned."""
    points = reading.points
    if len(points) > VIEW_POINTS:
        points = points[np.random.default_rng(0).choice(len(points), VIEW_POINTS, replace=False)]
    return Cloud.from_xyz(points, cloud.stamp, cloud.frame_id).to_message()


def view_transform(cloud: Cloud, reading: Reading) -> Any:
    """The cloud's frame in one that lies at the sensor, with x ahead and z up."""
    up = reading.pose[2, :3]
    ahead = np.eye(3)[0 if abs(up[2]) > UPRIGHT else 2]
    left = np.cross(up, ahead)
    left /= np.linalg.norm(left)
    pose = np.eye(4)
    pose[:3, :3] = np.cross(left, up), left, up
    return messages.transform(VIEW_FRAME, cloud.frame_id, cloud.stamp, pose)
