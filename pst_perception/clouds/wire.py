"""ROS 2 messages as bytes, without ROS. The types that we use are laid out alike from Humble to Kilted."""

from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from pst_perception.errors import PstError

TYPES = get_typestore(Stores.ROS2_JAZZY)
CLOUD, TF, ODOMETRY = "sensor_msgs/msg/PointCloud2", "tf2_msgs/msg/TFMessage", "nav_msgs/msg/Odometry"
SECOND = 10**9  # Stamps are integer nanoseconds.


def decode(raw: bytes | memoryview, kind: str) -> Any:
    """A message whose arrays are views of `raw`."""
    try:
        return TYPES.deserialize_cdr(memoryview(raw), kind)
    except SerdeError:
        raise PstError(f"a message is damaged, or is no {kind}. Check its publisher or recording.") from None


def encode(message: Any) -> bytes:
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__))


def new(kind: str, *values: Any, **named: Any) -> Any:
    """A message of a type such as 'std_msgs/Header'."""
    return TYPES.types[kind.replace("/", "/msg/")](*values, **named)


def time(stamp: int) -> Any:
    return new("builtin_interfaces/Time", *divmod(stamp, SECOND))


def header(stamp: int, frame_id: str) -> Any:
    return new("std_msgs/Header", time(stamp), frame_id)


def nanoseconds(message: Any) -> int:
    return message.sec * SECOND + message.nanosec
