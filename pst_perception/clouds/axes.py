"""Which of a cloud's axes looks ahead, and which frame its sensor is in."""

import re
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation
from torch import Tensor

from pst_perception.clouds.poses import BASE_FRAMES, Poses
from pst_perception.clouds.sampling import OPTICAL_TO_BODY, host_sample
from pst_perception.clouds.transform_history import is_odom

Axes = Literal["optical", "body"]
WORLD_FRAMES = ("map", "world", "earth", "camera_init")  # Beside odometry's. FAST-LIO and its kin use the last.
SENSOR_NAME = re.compile(r"optical|lidar|laser|velodyne|livox|os_sensor", re.IGNORECASE)
ONE_SENSOR_M = 0.25  # Frames this near one another are parts of one sensor.
VERTICAL = 0.9  # The cosine from which an axis counts as pointing up or down


def guess_axes(frame_id: str, points: Tensor) -> Axes:
    """A camera's points lie in a cone about the axis that it looks along, whatever its frame is called."""
    sample = host_sample(points, 4096)
    if _in_cone(sample, 2):
        return "optical"
    return "optical" if "optical" in frame_id and not _in_cone(sample, 0) else "body"


def _in_cone(sample: np.ndarray, axis: int) -> bool:
    along = sample[:, axis]
    across = np.linalg.norm(np.delete(sample, axis, 1), axis=1)
    return bool(len(along) and along.min() > 0.2 and np.mean(across < along) > 0.6)


def mount(axes: Axes, roll: float, pitch: float) -> np.ndarray:
    """The pose (4, 4) of a sensor that faces along x, from degrees."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xy", [roll, pitch], degrees=True).as_matrix()
    if axes == "optical":
        pose[:3, :3] = pose[:3, :3] @ OPTICAL_TO_BODY
    return pose


def mislabelling(frame_id: str, axes: Axes, pose: np.ndarray) -> np.ndarray | None:
    """The rotation from the points' axes to their frame's, if tf describes the frame in the other convention.

    Gazebo sends x-forward points in an optical frame. Optical points in a link's frame would look straight up.
    """
    if axes == "body" and "optical" in frame_id:
        return OPTICAL_TO_BODY.T
    if axes == "optical" and "optical" not in frame_id and pose[2, 2] > VERTICAL:
        return OPTICAL_TO_BODY
    return None


def heading(pose: np.ndarray, axes: Axes) -> float:
    """Where a sensor faces, as an angle about the fixed frame's z."""
    x, y, _ = pose[:3, 2 if axes == "optical" or abs(pose[2, 0]) > VERTICAL else 0]
    return float(np.arctan2(y, x))


def is_base_frame(frame_id: str) -> bool:
    return frame_id.rpartition("/")[2] in BASE_FRAMES


def is_world_frame(frame_id: str, poses: Poses) -> bool:
    """Whether a robot moves about in this frame, so that its origin says nothing of where the sensor is."""
    if is_odom(frame_id.lstrip("/")) or frame_id.rpartition("/")[2] in WORLD_FRAMES:
        return True
    is_sensor = SENSOR_NAME.search(frame_id) or re.search("cam", frame_id, re.IGNORECASE)
    return not (is_sensor or is_base_frame(frame_id)) and any(map(is_base_frame, poses.below(frame_id)))


def only_sensor(frame_id: str, stamp: int, poses: Poses) -> str | None:
    """The frame of the one sensor that tf links to this frame, if there is just one."""
    names = [name for name in poses.frames() if SENSOR_NAME.search(name) and poses.linked(name, frame_id)]
    mounts = [poses.lookup(names[0], name, stamp) for name in names]
    together = all(pose is not None and np.linalg.norm(pose[:3, 3]) < ONE_SENSOR_M for pose in mounts)
    return names[0] if names and together else None
