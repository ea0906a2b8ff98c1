"""The topics and messages of a stream's results. Nodes publish their bytes, and bags store them."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from pst_perception.clouds.cloud import FLOW, NO_LABEL, Cloud, pack_colours
from pst_perception.data import messages
from pst_perception.stream.activations import activations
from pst_perception.stream.base import Stream
from pst_perception.stream.results import PointStep, Step
from pst_perception.stream.tasks import dropped_classes

Wanted = Callable[[str], bool]


def outputs(step: Step | PointStep, source: str, stream: Stream[Any], wanted: Wanted) -> Iterator[tuple[str, Any]]:
    """Topics, without their namespace, and messages. What isn't wanted isn't computed."""
    if isinstance(step, Step):
        yield from _action_outputs(step, source, stream, wanted)
        return
    if step.flow is not None and wanted("flow"):
        yield "flow", _like(step, **dict(zip(FLOW, step.flow.T, strict=True)))
    if step.labels is not None and wanted("labeled_points"):
        colours = palette(len(stream.model.info.classes)).take(step.labels, mode="clip")
        yield "labeled_points", _like(step, label=step.labels, confidence=step.confidence, rgb=colours)
    if (dropped := dropped_classes(stream.model, stream.settings)) and wanted("filtered_points"):
        xyz = step.xyz[~np.isin(step.labels, [*dropped, NO_LABEL])]  # type: ignore[arg-type]
        yield "filtered_points", Cloud.from_xyz(xyz, step.stamp, step.cloud.frame_id).to_message()


@cache
def palette(classes: int) -> np.ndarray:
    """Packed colours: each class's, then grey for no label."""
    return pack_colours(np.array([*map(messages.colour, range(classes)), messages.GREY]))


def _like(step: PointStep, **fields: Any) -> Any:
    xyz = step.xyz.reshape(*step.cloud.points.shape, 3)
    return Cloud.from_fields(xyz, step.stamp, step.cloud.frame_id, **fields).to_message()


def _action_outputs(step: Step, source: str, stream: Stream[Any], wanted: Wanted) -> Iterator[tuple[str, Any]]:
    for prediction in step.predictions if wanted("action") else ():
        yield "action", messages.prediction(prediction, step.frame_id, source)
    for event in step.events:
        yield "action_event", messages.event(event, step.frame_id, source)
    if wanted("people"):
        yield "people", messages.people(step, source)
    if wanted("markers") and (step.people or step.lost):
        yield "markers", messages.markers(step, source, stream.model.info.classes)
    if wanted("activations") and step.predictions:
        levels = (level for one in step.predictions for level in enumerate(activations(stream.model, one), 1))
        rows = [(xyz, strength, np.full(len(xyz), layer, np.uint8)) for layer, (xyz, strength) in levels]
        xyz, intensity, layers = map(np.concatenate, zip(*rows, strict=True))
        cloud = Cloud.from_fields(xyz, step.stamp, step.frame_id, intensity=intensity, layer=layers)
        yield "activations", cloud.to_message()
