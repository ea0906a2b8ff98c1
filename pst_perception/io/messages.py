"""ROS 2 messages about models, people and poses, built without ROS."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rosbags.typesys import get_types_from_msg
from scipy.spatial.transform import Rotation

from pst_perception.clouds import wire
from pst_perception.clouds.wire import Message, new
from pst_perception.errors import PstError
from pst_perception.io.colours import Colour, colour
from pst_perception.io.labels import Span
from pst_perception.people.person import Person
from pst_perception.stream.results import Event, Prediction, Step

for _package, _folder in (("pst_perception", "definitions"), ("vision_msgs", "vision_msgs")):
    for _path in sorted(Path(__file__).with_name(_folder).glob("*.msg")):
        wire.TYPES.register(get_types_from_msg(_path.read_text(encoding="utf-8"), f"{_package}/msg/{_path.stem}"))

EVENT = "pst_perception/msg/ActionEvent"
EVENT_WITHOUT_RAY = f"{EVENT}WithoutRay"  # As in the ground truth of bags that release 0.1.0 wrote
wire.TYPES.register({EVENT_WITHOUT_RAY: ([], wire.TYPES.fielddefs[EVENT][1][:-2])})
PREDICTION = "pst_perception/msg/ActionPrediction"
PEOPLE = "pst_perception/msg/People"
LABEL_INFO = "pst_perception/msg/LabelInfo"
TRUTH_TOPIC = "/ground_truth"
TRUTH_CLASSES = "/ground_truth/label_info"


def rgba(rgb: Colour, alpha: float = 1.0) -> Message:
    red, green, blue = rgb
    return new("std_msgs/ColorRGBA", r=red, g=green, b=blue, a=alpha)


def label_info(model: str, classes: Sequence[str]) -> Message:
    colours = [rgba(colour(index)) for index in range(len(classes))]
    return new(LABEL_INFO, model=model, classes=list(classes), colors=colours)


def transform(parent: str, child: str, stamp: int, pose: np.ndarray) -> Message:
    motion = new(
        "geometry_msgs/Transform",
        translation=wire.vector(pose[:3, 3]),
        rotation=wire.quaternion(Rotation.from_matrix(pose[:3, :3]).as_quat()),
    )
    stamped = new(
        "geometry_msgs/TransformStamped", header=wire.header(stamp, parent), child_frame_id=child, transform=motion
    )
    return new(wire.TF, transforms=[stamped])


def _box_fields(person: Person) -> dict[str, object]:
    return {"track": person.track, "center": wire.point(person.center), "size": wire.vector(person.size)}


def event(one: Event, frame_id: str, source: str) -> Message:
    origin, direction = one.ray or np.zeros((2, 3))
    return new(
        EVENT,
        header=wire.header(one.stamp, frame_id),
        source=source,
        start=wire.time(one.start),
        end=wire.time(one.end),
        ray_origin=wire.point(origin),
        ray_direction=wire.vector(direction),
        label=one.label,
        score=one.score,
        **_box_fields(one.person),
    )


def prediction(one: Prediction, frame_id: str, source: str) -> Message:
    return new(
        PREDICTION,
        header=wire.header(one.stamp, frame_id),
        source=source,
        window_start=wire.time(one.window_start),
        label=one.label,
        score=one.score,
        scores=one.scores,
        **_box_fields(one.person),
    )


def people(step: Step, source: str) -> Message:
    return new(
        PEOPLE,
        header=wire.header(step.stamp, step.frame_id),
        source=source,
        people=[_person(one, step.to_fixed) for one in step.people],
        lost=np.array(step.lost, np.uint32),
        fixed_frame=step.fixed_frame,
    )


def _person(person: Person, to_fixed: np.ndarray) -> Message:
    rotation = to_fixed[:3, :3]
    return new(
        "pst_perception/Person",
        confidence=person.confidence,
        posture=person.posture,
        facing=wire.vector(rotation @ person.facing),
        position=wire.point(rotation @ person.center + to_fixed[:3, 3]),
        velocity=wire.vector(rotation @ person.velocity),
        **_box_fields(person),
    )


def diagnostics(stamp: int, device: str, reports: dict[str, tuple[int, str, dict[str, str]]]) -> Message:
    """From each source's level, summary and figures."""
    statuses = []
    for source, (level, summary, figures) in reports.items():
        pairs = ({"device": device} | figures).items()
        status = new(
            "diagnostic_msgs/DiagnosticStatus",
            level=level,
            name=f"pst: {source}",
            message=summary,
            hardware_id=device,
            values=[new("diagnostic_msgs/KeyValue", key=key, value=value) for key, value in pairs],
        )
        statuses.append(status)
    return new("diagnostic_msgs/DiagnosticArray", header=wire.header(stamp, ""), status=statuses)


def truth_message(span: Span, frame_id: str, source: str) -> Message:
    """Ground truth is an ActionEvent. Its centre is zero unless it says which of several people is meant."""
    start, end = round(span.start * wire.SECOND), round(span.end * wire.SECOND)
    person = Person(0, np.zeros(3) if span.where is None else span.where, np.zeros(3))
    return event(Event(start, start, end, person, span.label, 1.0), frame_id, source)


def truth_span(raw: bytes | memoryview) -> Span:
    try:
        truth = wire.decode(raw, EVENT)
    except PstError:
        truth = wire.decode(raw, EVENT_WITHOUT_RAY)
    start, end = (wire.nanoseconds(time) / wire.SECOND for time in (truth.start, truth.end))
    where = np.array([truth.center.x, truth.center.y, truth.center.z])
    return Span(start, end, truth.label, where if where.any() else None, TRUTH_TOPIC)
