"""What streams return. Stamps are nanoseconds; boxes are in metres along the cloud's axes."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from pst_perception.clouds.cloud import Cloud
from pst_perception.people.person import Person
from pst_perception.people.skeleton import Ray


class Stamped(Protocol):
    @property
    def stamp(self) -> int: ...


@dataclass(frozen=True)
class Prediction:
    stamp: int
    window_start: int
    person: Person
    label: str
    score: float
    scores: np.ndarray  # In the order of the model's classes
    activity: float  # The probability that the window shows one of them
    embedding: np.ndarray  # (C,): what the classifier was given
    window: tuple[np.ndarray, ...] = ()  # The frames that the network saw


@dataclass(frozen=True)
class Event:
    stamp: int  # Of the cloud that settled it
    start: int
    end: int
    person: Person
    label: str
    score: float
    ray: Ray | None = None  # Along the arm, for `point`


@dataclass(frozen=True)
class Step:
    """All that follows from one cloud, or from the end of a recording."""

    stamp: int
    frame_id: str
    up: np.ndarray  # The unit vector that points up, along the cloud's axes
    fixed_frame: str  # Without poses, the cloud's own
    to_fixed: np.ndarray  # (4, 4), from the cloud's frame
    people: list[Person] = field(default_factory=list)
    lost: list[int] = field(default_factory=list)
    predictions: list[Prediction] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


@dataclass(frozen=True)
class PointStep:
    """A result for each of a cloud's N points, in their order."""

    cloud: Cloud
    xyz: np.ndarray  # (N, 3), in metres

    @property
    def stamp(self) -> int:
        return self.cloud.stamp


@dataclass(frozen=True)
class SegmentationStep(PointStep):
    labels: np.ndarray  # (N,) uint16; NO_LABEL for a point that is invalid, cropped or doubtful
    confidence: np.ndarray  # (N,); 0 for one that is invalid or cropped
    dropped_labels: tuple[int, ...] = ()  # Those of `drop_classes`
    people: Step | None = None  # From a model on voxels that knows `person`, with each scan's last cloud


@dataclass(frozen=True)
class FlowStep(PointStep):
    flow: np.ndarray  # (N, 3), along the cloud's axes; NaN for a point that is invalid or cropped
    previous: np.ndarray  # (M, 3), the last cloud's valid points
    to_previous: np.ndarray | None  # (4, 4), from this cloud's frame to the last one's, if poses are known
    moving: np.ndarray | None = None  # (N,) bool, from a model that tells a point's own motion from the sensor's


def newest_only(steps: list[Step]) -> list[Step]:
    """For a node that has fallen behind: each track's newest prediction, but every event and lost track."""
    newest = {one.person.track: one for step in steps for one in step.predictions}
    kept = [replace(step, predictions=[p for p in step.predictions if newest[p.person.track] is p]) for step in steps]
    last = {step.frame_id: step for step in kept}  # Of each sensor
    return [step for step in kept if step.predictions or step.events or step.lost or step is last[step.frame_id]]
