"""Results as ROS 2 messages, built without ROS. Nodes publish their bytes, and bags store them."""

import colorsys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.typesys import get_types_from_msg

from pst_perception.clouds import wire
from pst_perception.clouds.wire import new
from pst_perception.data.labels import Span
from pst_perception.stream.model import Model
from pst_perception.stream.results import Event, Person, Step

for _path in sorted(Path(__file__).with_name("definitions").glob("*.msg")):
    wire.TYPES.register(get_types_from_msg(_path.read_text(encoding="utf-8"), f"pst_perception/msg/{_path.stem}"))

EVENT = "pst_perception/msg/ActionEvent"
TRUTH_TOPIC = "/ground_truth"
GREY = (0.7, 0.7, 0.7)
CUBE, TEXT, ADD, DELETE = 1, 9, 0, 2  # Of visualization_msgs/Marker


def colour(index: int) -> tuple[float, float, float]:
    """Neighbouring classes get hues far apart."""
    return colorsys.hsv_to_rgb(index * 0.618 % 1, 0.75, 0.9)


def label_info(model: Model) -> Any:
    colours = [new("std_msgs/ColorRGBA", *colour(index), 1.0) for index in range(len(model.info.classes))]
    return new("pst_perception/LabelInfo", model.name, list(model.info.classes), colours)


def _person(person: Person) -> tuple[int, Any, Any]:
    center, size = person.center.tolist(), person.size.tolist()
    return person.track, new("geometry_msgs/Point", *center), new("geometry_msgs/Vector3", *size)


def _event(event: Event, frame_id: str, source: str) -> Any:
    header, times = wire.header(event.stamp, frame_id), map(wire.time, (event.start, event.end))
    return new("pst_perception/ActionEvent", header, source, *times, *_person(event.person), event.label, event.score)


def step_messages(
    step: Step, source: str, model: Model, wanted: Callable[[str], bool] = lambda topic: True
) -> Iterator[tuple[str, Any]]:
    """The topics, without their namespace, and the messages of a step."""
    header = wire.header(step.stamp, step.frame_id)
    for one in step.predictions if wanted("action") else ():
        values = wire.time(one.window_start), *_person(one.person), one.label, one.score, one.scores
        yield "action", new("pst_perception/ActionPrediction", header, source, *values)
    for event in step.events:
        yield "action_event", _event(event, step.frame_id, source)
    if wanted("people"):
        people = [new("pst_perception/Person", *_person(person)) for person in step.people]
        yield "people", new("pst_perception/People", header, source, people, np.array(step.lost, np.uint32))
    if wanted("markers") and (step.people or step.lost):
        yield "markers", new("visualization_msgs/MarkerArray", list(_markers(step, source, model)))


def _markers(step: Step, source: str, model: Model) -> Iterator[Any]:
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

    labels, classes = {one.person.track: one.label for one in step.predictions}, model.info.classes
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
    return _event(Event(start, start, end, person, span.label, 1.0), frame_id, source)


def truth_span(raw: bytes | memoryview) -> Span:
    event = wire.decode(raw, EVENT)
    start, end = (wire.nanoseconds(time) / wire.SECOND for time in (event.start, event.end))
    where = np.array([event.center.x, event.center.y, event.center.z])
    return Span(start, end, event.label, where if where.any() else None, TRUTH_TOPIC)
