"""DDS set-up, and the life of a process that talks to ROS."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import rclpy
from ament_index_python.packages import get_package_prefix, get_package_share_directory
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")  # From Kilted on; before
USUAL_TOPICS = {"action": "/camera/depth/color/points", "segmentation": "/points", "flow": "/points"}  # For `auto`
VIEW_TF = "view_transform"  # RViz reads this topic, and its `_static` twin, in place of tf.


def executable(name: str) -> Path:
    return Path(get_package_prefix("pst_perception"), "lib", "pst_perception", name)


def stay_on_this_host() -> None:
    """Give this process and its children a domain of their own, on loopback and shared memory only."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_SUPER_CLIENT", "CYCLONEDDS_URI", *PROFILE_VARIABLES):
        os.environ.pop(name, None)
    profile = Path(get_package_share_directory("pst_perception"), "config", "fastdds_loopback.xml")
    os.environ |= {
        PROFILE_VARIABLES[os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy")]: str(profile),
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_DOMAIN_ID": str(215 + os.getpid() % 17),  # The upper range that Linux leaves free, and robots seldom use
    }
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


@contextmanager
def ros_session(args: list[str] | None = None) -> Iterator[None]:
    """Ctrl-C and SIGTERM end the block quietly."""
    rclpy.init(args=args)
    try:
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            yield
    except Exception:
        if rclpy.ok():  # Otherwise a signal has ended the context under some call, and that is no fault.
            raise
    finally:
        rclpy.try_shutdown()


class RosLog(logging.Handler):
    """Sends the package's log to a node's."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to the line that logs.
        if record.levelno >= logging.ERROR:
            self.logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self.logger.warning(self.format(record))
        else:
            self.logger.info(self.format(record))
