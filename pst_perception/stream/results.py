"""What an action stream returns. Stamps are nanoseconds; boxes are in metres along the cloud's axes."""

from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Person:
    track: int
    center: np.ndarray
    size: np.ndarray


@dataclass(frozen=True)
class Prediction:
    stamp: int
    window_start: int
    person: Person
    label: str
    score: float
    scores: np.ndarray  # In the order of the model's classes


@dataclass(frozen=True)
class Event:
    stamp: int  # Of the cloud that settled it
    start: int
    end: int
    person: Person
    label: str
    score: float


@dataclass
class Step:
    """All that follows from one cloud, or from the end of a recording."""

    stamp: int
    frame_id: str
    up: np.ndarray  # The unit vector that points up, along the cloud's axes
    people: list[Person] = field(default_factory=list)
    lost: list[int] = field(default_factory=list)
    predictions: list[Prediction] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


def newest_only(steps: list[Step]) -> list[Step]:
    """For a node that has fallen behind: each track's newest prediction, but every event and lost track."""
    newest = {one.person.track: one for step in steps for one in step.predictions}
    kept = [replace(step, predictions=[p for p in step.predictions if newest[p.person.track] is p]) for step in steps]
    return [step for step in kept if step.predictions or step.events or step.lost or step is kept[-1]]
