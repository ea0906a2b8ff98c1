"""What RViz needs to show a node's work, whatever the sensor's topic, reliability and frame."""

from typing import Any

import numpy as np

from pst_perception.clouds.cloud import Cloud
from pst_perception.data import messages
from pst_perception.stream.intake import Reading

VIEW_FRAME = "pst_view"  # The fixed frame of config/*.rviz
VIEW_POINTS = 30_000


def input_points(cloud: Cloud, reading: Reading) -> Any:
    """The points that are in range, thinned."""
    points = reading.points
    if len(points) > VIEW_POINTS:
        points = points[np.random.default_rng(0).choice(len(points), VIEW_POINTS, replace=False)]
    return Cloud.from_xyz(points + reading.origin, cloud.stamp, cloud.frame_id).to_message()


def view_transform(cloud: Cloud, reading: Reading) -> Any:
    """The cloud's frame in one that lies at the sensor, with x ahead and z up."""
    pose = np.eye(4)
    pose[:3, :3] = reading.view_rotation
    pose[:3, 3] = -reading.view_rotation @ reading.origin
    return messages.transform(VIEW_FRAME, cloud.frame_id, cloud.stamp, pose)
