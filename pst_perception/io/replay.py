"""Feeding a bag to a stream as a node would: every frame, and each with a short wait for its pose."""

from collections import deque
from collections.abc import Iterable, Iterator

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.topics import absolute, choose_tf
from pst_perception.datasets.common import Scan
from pst_perception.errors import PstError
from pst_perception.io import messages
from pst_perception.io.recording import Recording
from pst_perception.stream.base import Result, Stream
from pst_perception.stream.frames import Frame
from pst_perception.stream.sensors import Sensors


def replay(bag: Recording, topic: str, stream: Stream[Result]) -> Iterator[Result]:
    settings = stream.settings
    health = stream.health
    sensors = Sensors(stream)
    static = _pose_topics(bag, topic, stream)
    source = stream.intake.source = bag.source(topic, settings.camera_info_topic)

    def process(frame: Frame) -> list[Result]:
        with health.timing("total"):
            results = sensors.process([frame])
        if health.restart_problem:
            health.say(health.restart_problem)
        return results

    waiting: deque[Frame] = deque()
    for record in bag.read([topic, *static, *bag.camera_info_topics(source)]):
        while waiting and abs(record.time - waiting[0].arrival) > settings.pose_timeout * wire.SECOND:
            yield from process(waiting.popleft())
        if record.kind == wire.CAMERA_INFO:
            source.add_camera_info(record.raw)
        elif record.topic != topic:
            try:
                stream.poses.add_message(record.raw, record.kind, static[record.topic])
            except PstError as error:
                health.say(f"Ignored: {error}")
        elif frame := stream.intake.admit(record.raw, record.time):
            waiting.append(frame)
        while waiting and stream.intake.is_ready(waiting[0]):
            yield from process(waiting.popleft())
    for frame in waiting:
        yield from process(frame)
    yield from sensors.finish()
    if not health.usable:
        raise PstError(f"no cloud on {topic} could be used: {_why_unusable(stream)}")


def _pose_topics(bag: Recording, topic: str, stream: Stream[Result]) -> dict[str, bool]:
    """The topics that the poses of `topic` come from, and whether each is static. The stream is told what to expect."""
    settings = stream.settings
    if settings.fixed_frame == "none":
        return {}
    recorded = bag.of_kind(wire.TF)
    tf = choose_tf(settings.tf_topic, topic, recorded)
    static = {name: absolute(name) == tf.static for name in recorded if absolute(name) in (tf.dynamic, tf.static)}
    stream.poses.tf_problem = tf.problem
    if settings.odom_topic:
        odometry = {absolute(name): name for name in bag.of_kind(wire.ODOMETRY)}
        if absolute(settings.odom_topic) not in odometry:
            raise PstError(f"{bag.path} has no odometry on '{settings.odom_topic}'. It has: {list(odometry) or 'none'}")
        static[odometry[absolute(settings.odom_topic)]] = False
        stream.poses.awaited_odometry = settings.odom_topic
    return static


def _why_unusable(stream: Stream[Result]) -> str:
    counts = stream.health.counts
    if counts["used"]:
        return (
            f"none has min_points = {stream.settings.min_points} points in range. "
            "Check max_range, the crop box and scale; a sensor as sparse as a radar won't do."
        )
    if counts["refused"]:
        return f"all {counts['refused']} were refused, the last as {stream.health.last_refusal}"
    return "it has no messages"


def feed(items: Iterable[Cloud | Scan], stream: Stream[Result]) -> Iterator[Result]:
    """Give a data set's clouds, or scans with their poses, to a stream."""
    for item in items:
        cloud, pose = (item, None) if isinstance(item, Cloud) else item
        if pose is not None:
            stream.poses.add_message(
                wire.encode(messages.transform("odom", cloud.frame_id, cloud.stamp, pose)), wire.TF
            )
        if frame := stream.intake.admit(cloud, cloud.stamp):
            with stream.health.timing("total"):
                results = stream.process([frame])
            yield from results
    yield from stream.finish()
    if not stream.health.counts["used"]:
        raise PstError(f"no cloud could be used: {stream.health.status}")
