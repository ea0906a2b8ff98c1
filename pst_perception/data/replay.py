"""Feeding a bag to a stream as a node would: every frame, and each with a short wait for its pose."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pst_perception.clouds import wire
from pst_perception.data import messages
from pst_perception.data.bags import Bag, write_bag
from pst_perception.errors import PstError
from pst_perception.stream.action import ActionStream
from pst_perception.stream.intake import Frame
from pst_perception.stream.results import Step


def replay(bag: Bag, topic: str, stream: ActionStream) -> Iterator[Step]:
    settings, health = stream.settings, stream.health
    topics = [topic, *(name for name in bag.of_kind(wire.TF) if name.endswith(("tf", "tf_static")))]
    if settings.odom_topic:
        odometry = bag.of_kind(wire.ODOMETRY)
        if settings.odom_topic not in odometry:
            raise PstError(f"{bag.path} has no odometry on '{settings.odom_topic}'. It has: {odometry or 'none'}")
        topics.append(settings.odom_topic)

    def process(frame: Frame) -> list[Step]:
        with health.timing("total"):
            return stream.process([frame])

    waiting: deque[Frame] = deque()
    for record in bag.read(topics):
        while waiting and abs(record.time - waiting[0].arrival) > settings.pose_timeout * wire.SECOND:
            yield from process(waiting.popleft())
        if record.topic != topic:
            try:
                stream.poses.add_message(record.raw, record.kind, record.topic.endswith("tf_static"))
            except PstError as error:
                health.say(f"Ignored: {error}")
        elif frame := stream.intake.admit(record.raw, record.time):
            waiting.append(frame)
        while waiting and stream.intake.find_pose(waiting[0]):
            yield from process(waiting.popleft())
    for frame in waiting:
        yield from process(frame)
    yield from stream.finish()
    if not health.counts["used"]:
        cause = f"all {health.counts['refused']} were refused" if health.counts["refused"] else "it has no messages"
        raise PstError(f"no cloud on {topic} could be used: {cause}")


@contextmanager
def record_results(steps: Iterable[Step], path: Path, source: str, stream: ActionStream) -> Iterator[Iterator[Step]]:
    """Pass the steps on, while writing what a node would publish to a bag."""

    def recorded() -> Iterator[Step]:
        reported = None
        for step in steps:
            time = max(step.stamp, 0)
            if reported is None:
                write("/pst/label_info", time, messages.label_info(stream.model))
                reported = time
            for topic, message in messages.step_messages(step, source, stream.model):
                write(f"/pst/{topic}", time, message)
            if (seconds := abs(time - reported) / wire.SECOND) >= 1:
                reports, reported = {source: stream.health.report(seconds)}, time
                write("/diagnostics", time, messages.diagnostics(time, stream.model.device.type, reports))
            yield step

    with write_bag(path, latched=["/pst/label_info"]) as write:
        yield recorded()
