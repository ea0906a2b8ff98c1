"""Publishing a bag."""

import logging
import signal
from contextlib import suppress
from time import monotonic, sleep

import numpy as np
import rclpy
from rclpy.duration import Duration
from rclpy.node import Node, NodeNameNonExistentError
from rosgraph_msgs.msg import Clock

from pst_perception.clouds import wire
from pst_perception.clouds.topics import AUTO, absolute, camera_info_beside, choose_tf, is_rectified, sensor_topics
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag
from pst_perception.ros.publishers import message_class
from pst_perception.ros.transport import LATCHED, ros_session

log = logging.getLogger(__name__)


def _read_by(node: Node, name: str, *wanted: str) -> list[str]:
    """The topics of these types that another node subscribes to."""
    namespace, _, base = name.rpartition("/")
    with suppress(NodeNameNonExistentError):
        topics = node.get_subscriber_names_and_types_by_node(base, "/" + namespace.strip("/"))
        return [topic for topic, kinds in topics if set(kinds) & set(wanted)]
    return []


def _wait_for(node: Node, name: str) -> None:
    """Wait until another node subscribes to clouds; it may have kernels to compile first."""
    log.info("Waiting for %s to subscribe to clouds.", name)
    while not _read_by(node, name, *wire.SENSOR_KINDS):
        if not rclpy.ok():
            raise KeyboardInterrupt
        sleep(0.2)
    sleep(0.3)  # Its subscriptions become known one by one.


def _route(bag: Bag, topic: str | None, targets: list[str]) -> dict[str, str]:
    """Which of the bag's cloud topics are published, and under what names."""
    recorded = bag.of_kind(wire.CLOUD) or sensor_topics(bag.topics)
    clouds = [bag.sensor_topic(topic)] if topic or len(recorded) < 2 else recorded
    if not targets:
        return {name: name for name in clouds}
    if not topic and bag.of_kind(wire.CLOUD):
        clouds = sensor_topics(bag.topics)
    if len(clouds) == len(targets) == 1:
        return {clouds[0]: targets[0]}
    return {bag.sensor_topic(name): name for name in targets}


def _route_tf(bag: Bag, clouds: dict[str, str], read: list[str]) -> dict[str, str]:
    """Likewise for tf. Clouds that are renamed take their robot's tf along, to the topic that the node reads."""
    recorded = bag.of_kind(wire.TF)
    unchanged = {name: name for name in recorded}
    read = sorted({name.removesuffix("_static") for name in read})
    if len(clouds) != 1 or len(read) != 1:
        return unchanged
    ((source, target),) = clouds.items()
    own = choose_tf(AUTO, source, recorded)
    asked_for = read[0] != "/tf" and not choose_tf(read[0], source, recorded).problem
    if source == target or own.problem or asked_for:
        return unchanged
    names = {own.dynamic: read[0], own.static: f"{read[0]}_static"}
    return {name: names[absolute(name)] for name in recorded if absolute(name) in names}


def _route_camera_info(bag: Bag, images: dict[str, str], read: list[str]) -> dict[str, str]:
    """Likewise for the CameraInfo of depth images: to the topic that the node reads, or else beside them."""
    recorded = {absolute(name): name for name in bag.of_kind(wire.CAMERA_INFO)}
    routes = {}
    for source, target in images.items():
        asked_for = read[0] if len(images) == len(read) == 1 else None
        own = recorded.get(asked_for or "") or recorded.get(camera_info_beside(source))
        if own and bag.topics[source] != wire.CLOUD:
            routes[own] = asked_for or camera_info_beside(target)
    return routes


def _keep_calibration(raw: bytes | memoryview, rectified: bool) -> bytes | memoryview:
    """A topic's name says which half of a CameraInfo holds. For images that are renamed, the other half is cleared."""
    with suppress(PstError):  # The node will say that it is damaged.
        info = wire.decode(raw, wire.CAMERA_INFO)
        if info.k.any() and info.p.any():
            info.k, info.p = (np.zeros(9), info.p) if rectified else (info.k, np.zeros(12))
        return wire.encode(info)
    return raw


def _interrupt_once(*_: object) -> None:
    """Both the terminal and `ros2 launch` send a Ctrl-C, and the second would break into the clean-up."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


def play(bag: Bag, topic: str | None, reader: str | None, rate: float, loop: bool, wait: float) -> None:
    clouds = _route(bag, topic, [])
    signal.signal(signal.SIGINT, _interrupt_once)
    with ros_session([]):
        node = rclpy.create_node("pst_play")
        clock = node.create_publisher(Clock, "/clock", 10)
        read_tf = []
        read_info = []
        if reader:
            _wait_for(node, reader)
            clouds = _route(bag, topic, _read_by(node, reader, *wire.SENSOR_KINDS))
            read_tf = _read_by(node, reader, wire.TF)
            read_info = _read_by(node, reader, wire.CAMERA_INFO)
        infos = _route_camera_info(bag, clouds, read_info)
        misnamed = [source for source, target in clouds.items() if is_rectified(source) != is_rectified(target)]
        names = {name: name for name in bag.of_kind(wire.ODOMETRY)} | _route_tf(bag, clouds, read_tf) | infos | clouds
        latched = [*infos, *(source for source, name in names.items() if name.endswith("_static"))]
        publishers = {
            source: node.create_publisher(message_class(bag.topics[source]), name, LATCHED if source in latched else 10)
            for source, name in names.items()
        }
        deadline = monotonic() + wait
        while monotonic() < deadline and not all(publishers[name].get_subscription_count() for name in clouds):
            sleep(0.05)
        sleep(min(wait, 0.5))  # The subscriber's side of the match, and its other topics, take a moment more.
        log.info("Playing %s on %s.", bag.path, ", ".join(clouds.values()))
        while True:
            due = monotonic()
            previous = None
            for record in bag.read(names):
                due += 0 if previous is None else max(record.time - previous, 0) / wire.SECOND / rate
                previous = record.time
                sleep(max(due - monotonic(), 0))
                clock.publish(wire.encode(wire.new("rosgraph_msgs/Clock", clock=wire.time(record.time))))
                raw = record.raw
                if misnamed and record.topic in infos:
                    raw = _keep_calibration(raw, is_rectified(misnamed[0]))
                publishers[record.topic].publish(bytes(raw))
            if previous is None:
                raise PstError(f"{bag.path} has no messages on {', '.join(clouds)}")
            if not loop:
                break
        for publisher in publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=2))
        log.info("The bag has ended.")
