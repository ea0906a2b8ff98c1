"""People as RViz markers."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.clouds import wire
from pst_perception.clouds.wire import Message, new
from pst_perception.io.colours import GREY, colour
from pst_perception.io.messages import rgba
from pst_perception.people.person import Person
from pst_perception.stream.results import Step

MARKERS = "visualization_msgs/msg/MarkerArray"
SHAPES = {"box": 1, "label": 9, "points": 8, "heading": 0}  # Each part's type of visualization_msgs/Marker
DELETE = 2
LABEL_HEIGHT_M = 0.18
LABEL_LIFT_M = 0.15
SHOWN_POINTS = 400  # Of each person, at most
POINT_SIZE_M = 0.025
ARROW_M = 0.04, 0.1, 0.12  # Its shaft's width, and its head's width and length
MIN_WALKING_SPEED = 0.3  # In m/s
FACING_ARROW_M = 0.4
Fields = dict[str, object]


def markers(step: Step, source: str, classes: Sequence[str]) -> Message:
    labels = {one.person.track: one.label for one in step.predictions}
    shown = [
        _marker(step, source, part, person.track, **fields)
        for person in step.people
        for part, fields in _parts(person, step.up, labels.get(person.track, "..."), classes).items()
    ]
    deleted = [_marker(step, source, part, track, action=DELETE) for track in step.lost for part in SHAPES]
    return new(MARKERS, markers=shown + deleted)


def _parts(person: Person, up: np.ndarray, label: str, classes: Sequence[str]) -> dict[str, Fields]:
    """The box and the label have the action's colour; the points and the heading have the track's."""
    rgb = colour(classes.index(label)) if label in classes else GREY
    pose, size = person.upright_box()
    centre = pose[:3, 3]
    points = person.cloud_points[:: len(person.points) // SHOWN_POINTS + 1]
    return {
        "box": {
            "pose": wire.pose(centre, Rotation.from_matrix(pose[:3, :3]).as_quat()),
            "scale": wire.vector(size.clip(0.01)),
            "color": rgba(rgb, 0.25),
        },
        "label": {
            "pose": wire.pose(centre + up * (size[2] / 2 + LABEL_LIFT_M)),
            "scale": wire.vector((0, 0, LABEL_HEIGHT_M)),
            "color": rgba(rgb),
            "text": f"{person.track}:{label}",
        },
        "points": _shape(points, (POINT_SIZE_M, POINT_SIZE_M, 0), person.track),
        "heading": _heading(person, centre, up),
    }


def _heading(person: Person, centre: np.ndarray, up: np.ndarray) -> Fields:
    """An arrow to where the person will be in a second; or if they stay, a short one to where they face."""
    arrow = person.velocity - up * (up @ person.velocity)
    if np.linalg.norm(arrow) < MIN_WALKING_SPEED:
        arrow = FACING_ARROW_M * person.facing
    if not arrow.any():
        return {"action": DELETE}
    return _shape(np.stack([centre, centre + arrow]), ARROW_M, person.track)


def _shape(points: np.ndarray, scale: tuple[float, float, float], track: int) -> Fields:
    return {
        "pose": wire.pose((0, 0, 0)),
        "points": [wire.point(point) for point in points.tolist()],
        "scale": wire.vector(scale),
        "color": rgba(colour(track)),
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
