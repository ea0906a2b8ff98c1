"""The table of outputs. Nodes publish its messages, and bags store them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pst_perception.clouds.cloud import FLOW, Cloud, pack_colours
from pst_perception.clouds.wire import CLOUD, TF, Message
from pst_perception.io import messages
from pst_perception.io.colours import GREY, colour
from pst_perception.io.detections import DETECTIONS, detections, people_points, person_frames
from pst_perception.io.markers import MARKERS, markers
from pst_perception.stream.activations import activations
from pst_perception.stream.model import AnyModel
from pst_perception.stream.results import FlowStep, PointStep, SegmentationStep, Step
from pst_perception.stream.settings import InputSettings

Result = TypeVar("Result")


class Origin(NamedTuple):
    """Where a result comes from."""

    topic: str
    model: AnyModel
    namespace: str = "/pst"  # The node's
    tf_topic: str = "/tf"  # Of the sensor's robot


Builder = Callable[[Result, Origin], Iterator[Message]]


@dataclass(frozen=True)
class Output(Generic[Result]):
    topic: str  # In the node's namespace, except for tf
    kind: str
    build: Builder[Result]
    switch: str = ""  # The parameter that must be set for it to exist
    in_bags: bool = True

    def full_topic(self, origin: Origin) -> str:
        return origin.tf_topic if self.kind == TF else f"{origin.namespace.rstrip('/')}/{self.topic}"

    def is_on(self, settings: InputSettings) -> bool:
        return not self.switch or bool(getattr(settings, self.switch))


def _predictions(step: Step, origin: Origin) -> Iterator[Message]:
    for prediction in step.predictions:
        yield messages.prediction(prediction, step.frame_id, origin.topic)


def _events(step: Step, origin: Origin) -> Iterator[Message]:
    for event in step.events:
        yield messages.event(event, step.frame_id, origin.topic)


def _people(step: Step, origin: Origin) -> Iterator[Message]:
    yield messages.people(step, origin.topic)


def _detections(step: Step, origin: Origin) -> Iterator[Message]:
    yield detections(step)


def _people_points(step: Step, origin: Origin) -> Iterator[Message]:
    yield people_points(step)


def _person_frames(step: Step, origin: Origin) -> Iterator[Message]:
    return person_frames(step, origin.namespace)


def _markers(step: Step, origin: Origin) -> Iterator[Message]:
    if step.people or step.lost:
        yield markers(step, origin.topic, origin.model.info.classes)


def _activations(step: Step, origin: Origin) -> Iterator[Message]:
    levels = [
        (xyz, strength, np.full(len(xyz), layer, np.uint8))
        for prediction in step.predictions
        for layer, (xyz, strength) in enumerate(activations(origin.model, prediction), 1)
    ]
    if levels:
        xyz, intensity, layers = map(np.concatenate, zip(*levels, strict=True))
        yield Cloud.from_fields(xyz, step.stamp, step.frame_id, intensity=intensity, layer=layers).to_message()


def _labeled_points(step: SegmentationStep, origin: Origin) -> Iterator[Message]:
    colours = _palette(len(origin.model.info.classes)).take(step.labels, mode="clip")
    yield _like_the_input(step, label=step.labels, confidence=step.confidence, rgb=colours)


def _filtered_points(step: SegmentationStep, origin: Origin) -> Iterator[Message]:
    """A doubtful point stays, as it may be an obstacle."""
    xyz = step.xyz[~np.isin(step.labels, step.dropped_labels) & (step.confidence > 0)]
    yield Cloud.from_xyz(xyz, step.stamp, step.cloud.frame_id).to_message()


def _flow(step: FlowStep, origin: Origin) -> Iterator[Message]:
    fields = dict(zip(FLOW, step.flow.T, strict=True))
    if step.moving is not None:
        fields["moving"] = step.moving.view(np.uint8)
    yield _like_the_input(step, **fields)


def _of_its_people(build: Builder[Step]) -> Builder[SegmentationStep]:
    return lambda step, origin: build(step.people, origin) if step.people else iter(())


def _like_the_input(step: PointStep, **fields: np.ndarray) -> Message:
    xyz = step.xyz.reshape(*step.cloud.points.shape, 3)
    return Cloud.from_fields(xyz, step.stamp, step.cloud.frame_id, **fields).to_message()


@cache
def _palette(classes: int) -> np.ndarray:
    """Packed colours: each class's, then grey for no label."""
    return pack_colours(np.array([*map(colour, range(classes)), GREY]))


ACTION_OUTPUTS = (
    Output("action", messages.PREDICTION, _predictions),
    Output("action_event", messages.EVENT, _events),
    Output("people", messages.PEOPLE, _people),
    Output("detections", DETECTIONS, _detections),
    Output("people_points", CLOUD, _people_points),
    Output("tf", TF, _person_frames, switch="publish_tf"),
    Output("markers", MARKERS, _markers),
    Output("activations", CLOUD, _activations, in_bags=False),
)
SEGMENTATION_OUTPUTS = (
    Output("labeled_points", CLOUD, _labeled_points),
    Output("filtered_points", CLOUD, _filtered_points, switch="drop_classes"),
    Output("people", messages.PEOPLE, _of_its_people(_people)),
    Output("detections", DETECTIONS, _of_its_people(_detections)),
)
FLOW_OUTPUTS = (Output("flow", CLOUD, _flow),)
