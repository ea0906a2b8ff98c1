"""ROS 2 messages as bytes, without ROS. The types that we use are laid out alike from Humble to Kilted."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from pst_perception.errors import PstError

TYPES = get_typestore(Stores.ROS2_JAZZY)
CLOUD = "sensor_msgs/msg/PointCloud2"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
SENSOR_KINDS = CLOUD, IMAGE, COMPRESSED_IMAGE
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF = "tf2_msgs/msg/TFMessage"
ODOMETRY = "nav_msgs/msg/Odometry"
SECOND = 10**9  # Stamps are integer nanoseconds.
Message = Any  # Its class is generated at run time.


def decode(raw: bytes | memoryview, kind: str) -> Message:
    """A message whose arrays are views of `raw`."""
    try:
        return TYPES.deserialize_cdr(memoryview(raw), kind)
    except SerdeError:
        raise PstError(f"a message is damaged, or is no {kind}. Check its publisher or recording.") from None


def encode(message: Message) -> bytes:
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__))


def new(kind: str, /, **fields: Any) -> Message:
    """A message of a type such as 'std_msgs/Header'. The fields that are left out are zero or empty."""
    name = kind if "/msg/" in kind else kind.replace("/", "/msg/")
    empty = {field: _empty(*layout) for field, layout in TYPES.fielddefs[name][1] if field not in fields}
    return TYPES.types[name](**empty, **fields)


def _empty(node: Nodetype, detail: Any) -> Any:
    if node == Nodetype.NAME:
        return new(detail)
    if node == Nodetype.BASE:
        return "" if detail[0] == "string" else 0
    (element_node, element), size = detail
    length = size if node == Nodetype.ARRAY else 0
    if element_node == Nodetype.BASE and element[0] != "string":
        return np.zeros(length, element[0])
    return [_empty(element_node, element) for _ in range(length)]


def time(stamp: int) -> Message:
    seconds, rest = divmod(stamp, SECOND)
    return new("builtin_interfaces/Time", sec=seconds, nanosec=rest)


def header(stamp: int, frame_id: str) -> Message:
    return new("std_msgs/Header", stamp=time(stamp), frame_id=frame_id)


def point(xyz: Iterable[float]) -> Message:
    x, y, z = xyz
    return new("geometry_msgs/Point", x=x, y=y, z=z)


def vector(xyz: Iterable[float]) -> Message:
    x, y, z = xyz
    return new("geometry_msgs/Vector3", x=x, y=y, z=z)


def quaternion(xyzw: Iterable[float]) -> Message:
    x, y, z, w = xyzw
    return new("geometry_msgs/Quaternion", x=x, y=y, z=z, w=w)


def pose(position: Iterable[float], orientation: Iterable[float] = (0, 0, 0, 1)) -> Message:
    return new("geometry_msgs/Pose", position=point(position), orientation=quaternion(orientation))


def nanoseconds(message: Message) -> int:
    return message.sec * SECOND + message.nanosec
