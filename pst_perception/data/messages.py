"""ROS 2 messages about models, people and poses, built without ROS."""

import colorsys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.typesys import get_types_from_msg
from scipy.spatial.transform import Rotation

from pst_perception.clouds import wire
from pst_perception.clouds.wire import new
from pst_perception.data.labels import Span
from pst_perception.stream.results import Event, Person, Prediction, Step

for _path in sorted(Path(__file__).with_name("definitions").glob("*.msg")):
    wire.TYPES.register(get_types_from_msg(_path.read_text(encoding="utf-8"), f"pst_perception/msg/{_path.stem}"))

EVENT = "pst_perception/msg/ActionEvent"
TRUTH_TOPIC, TRUTH_CLASSES = "/ground_truth", "/ground_truth/label_info"
LABEL_INFO = "pst_perception/msg/LabelInfo"
GREY = (0.7, 0.7, 0.7)
CUBE, TEXT, ADD, DELETE = 1, 9, 0, 2  # Of visualization_msgs/Marker


def colour(index: int) -> tuple[float, float, float]:
    """Neighbouring classes get hues far apart."""
    return colorsys.hsv_to_rgb(index * 0.618 % 1, 0.75, 0.9)


def label_info(model: str, classes: Sequence[str]) -> Any:
    colours = [new("std_msgs/ColorRGBA", *colour(index), 1.0) for index in range(len(classes))]
    return new("pst_perception/LabelInfo", model, list(classes), colours)


def transform(parent: str, child: str, stamp: int, pose: np.ndarray) -> Any:
    quaternion = new("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
    motion = new("geometry_msgs/Transform", new("geometry_msgs/Vector3", *pose[:3, 3]), quaternion)
    return new("tf2_msgs/TFMessage", [new("geometry_msgs/TransformStamped", wire.header(stamp, parent), child, motion)])


def _person(person: Person) -> tuple[int, Any, Any]:
    center, size = person.center.tolist(), person.size.tolist()
    return person.track, new("geometry_msgs/Point", *center), new("geometry_msgs/Vector3", *size)


def event(one: Event, frame_id: str, source: str) -> Any:
    header, times = wire.header(one.stamp, frame_id), map(wire.time, (one.start, one.end))
    return new("pst_perception/ActionEvent", header, source, *times, *_person(one.person), one.label, one.score)


def prediction(one: Prediction, frame_id: str, source: str) -> Any:
    values = wire.time(one.window_start), *_person(one.person), one.label, one.score, one.scores
    return new("pst_perception/ActionPrediction", wire.header(one.stamp, frame_id), source, *values)


def people(step: Step, source: str) -> Any:
    present, lost = [new("pst_perception/Person", *_person(one)) for one in step.people], np.array(step.lost, np.uint32)
    return new("pst_perception/People", wire.header(step.stamp, step.frame_id), source, present, lost)


def markers(step: Step, source: str, classes: Sequence[str]) -> Any:
    return new("visualization_msgs/MarkerArray", list(_markers(step, source, classes)))


def _markers(step: Step, source: str, classes: Sequence[str]) -> Iterator[Any]:
    def marker(kind: int, track: int, at: Any, size: Any, rgba: tuple, text: str = "", action: int = ADD) -> Any:
        header, nothing = wire.header(step.stamp, step.frame_id), np.empty(0, np.uint8)
        pose = new("geometry_msgs/Pose", new("geometry_msgs/Point", *at), new("geometry_msgs/Quaternion", 0, 0, 0, 1))
        return new(
            "visualization_msgs/Marker",
            header=header, ns=f"{source} {'box' if kind == CUBE else 'label'}", id=track, type=kind, action=action,
            pose=pose, scale=new("geometry_msgs/Vector3", *size), color=new("std_msgs/ColorRGBA", *rgba),
            lifetime=new("builtin_interfaces/Duration", 1, 0), frame_locked=False, points=[], colors=[],
            texture_resource="", texture=new("sensor_msgs/CompressedImage", header, "", nothing),
            uv_coordinates=[], text=text, mesh_resource="",
            mesh_file=new("visualization_msgs/MeshFile", "", nothing), mesh_use_embedded_materials=False,
        )  # fmt: skip

    labels = {one.person.track: one.label for one in step.predictions}
    for person in step.people:
        label = labels.get(person.track, "...")
        rgb = colour(classes.index(label)) if label in classes else GREY
        above = person.center + step.up * (abs(step.up) @ person.size / 2 + 0.15)
        yield marker(CUBE, person.track, person.center, person.size.clip(0.01), (*rgb, 0.25))
        yield marker(TEXT, person.track, above, (0, 0, 0.18), (*rgb, 1), f"{person.track}:{label}")
    for track in step.lost:
        yield from (marker(kind, track, (0, 0, 0), (1, 1, 1), (*GREY, 0), action=DELETE) for kind in (CUBE, TEXT))


def diagnostics(stamp: int, device: str, reports: dict[str, tuple[int, str, dict[str, str]]]) -> Any:
    """From each source's level, summary and figures."""
    statuses = []
    for source, (level, summary, figures) in reports.items():
        values = [new("diagnostic_msgs/KeyValue", *pair) for pair in ({"device": device} | figures).items()]
        statuses.append(new("diagnostic_msgs/DiagnosticStatus", level, f"pst: {source}", summary, device, values))
    return new("diagnostic_msgs/DiagnosticArray", wire.header(stamp, ""), statuses)


def truth_message(span: Span, frame_id: str, source: str) -> Any:
    """Ground truth is an ActionEvent. Its centre is zero unless it says which of several people is meant."""
    start, end = round(span.start * wire.SECOND), round(span.end * wire.SECOND)
    person = Person(0, np.zeros(3) if span.where is None else span.where, np.zeros(3))
    return event(Event(start, start, end, person, span.label, 1.0), frame_id, source)


def truth_span(raw: bytes | memoryview) -> Span:
    truth = wire.decode(raw, EVENT)
    start, end = (wire.nanoseconds(time) / wire.SECOND for time in (truth.start, truth.end))
    where = np.array([truth.center.x, truth.center.y, truth.center.z])
    return Span(start, end, truth.label, where if where.any() else None, TRUTH_TOPIC)
