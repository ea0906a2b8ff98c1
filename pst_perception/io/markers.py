"""People as RViz markers."""

from collections.abc import Sequence

from pst_perception.clouds import wire
from pst_perception.clouds.wire import Message, new
from pst_perception.io.colours import GREY, colour
from pst_perception.io.messages import rgba
from pst_perception.people.person import Person
from pst_perception.stream.results import Step

MARKERS = "visualization_msgs/msg/MarkerArray"
SHAPES = {"box": 1, "label": 9}  # Each part's type of visualization_msgs/Marker
DELETE = 2
LABEL_HEIGHT_M = 0.18
LABEL_LIFT_M = 0.15


def markers(step: Step, source: str, classes: Sequence[str]) -> Message:
    labels = {one.person.track: one.label for one in step.predictions}
    shown = [
        _marker(step, source, part, person.track, **fields)
        for person in step.people
        for part, fields in _parts(person, step, labels.get(person.track, "..."), classes).items()
    ]
    deleted = [_marker(step, source, part, track, action=DELETE) for track in step.lost for part in SHAPES]
    return new(MARKERS, markers=shown + deleted)


def _parts(person: Person, step: Step, label: str, classes: Sequence[str]) -> dict[str, dict[str, object]]:
    rgb = colour(classes.index(label)) if label in classes else GREY
    above = person.center + step.up * (abs(step.up) @ person.size / 2 + LABEL_LIFT_M)
    return {
        "box": {
            "pose": wire.pose(person.center),
            "scale": wire.vector(person.size.clip(0.01)),
            "color": rgba(rgb, 0.25),
        },
        "label": {
            "pose": wire.pose(above),
            "scale": wire.vector((0, 0, LABEL_HEIGHT_M)),
            "color": rgba(rgb),
            "text": f"{person.track}:{label}",
        },
    }


def _marker(step: Step, source: str, part: str, track: int, **fields: object) -> Message:
    return new(
        "visualization_msgs/Marker",
        header=wire.header(step.stamp, step.frame_id),
        ns=f"{source} {part}",
        id=track,
        type=SHAPES[part],
        lifetime=new("builtin_interfaces/Duration", sec=1),
        **fields,
    )
