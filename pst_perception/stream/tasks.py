"""Opening the stream for a model."""

from collections.abc import Mapping
from typing import Any

from pst_perception.clouds.poses import Poses
from pst_perception.errors import PstError
from pst_perception.stream.action import ActionStream
from pst_perception.stream.base import ModelStream
from pst_perception.stream.check import check_against_cpu
from pst_perception.stream.model import AnyModel
from pst_perception.stream.points import FlowStream, SegmentationStream
from pst_perception.stream.settings import NODE_SETTINGS, InputSettings
from pst_perception.stream.voxel_flow import VoxelFlowStream
from pst_perception.stream.voxel_segmentation import VoxelSegmentationStream

AnyStream = ModelStream[Any]
STREAMS: dict[str, type[AnyStream]] = {"action": ActionStream, "segmentation": SegmentationStream, "flow": FlowStream}
VOXEL_STREAMS: dict[str, type[AnyStream]] = {"segmentation": VoxelSegmentationStream, "flow": VoxelFlowStream}


def open_stream(
    model: AnyModel, settings: InputSettings | Mapping[str, object] | None = None, poses: Poses | None = None
) -> AnyStream:
    """The stream that the task's node would run with these parameters, warmed up."""
    if model.info.task not in STREAMS:
        raise PstError(f"'{model.name}' is a person detector. Give it to an action model's stream, as people_model.")
    streams = VOXEL_STREAMS if getattr(model.info, "voxels", False) else STREAMS
    stream = streams[model.info.task](model, NODE_SETTINGS[model.info.task].parse(dict(settings or {})), poses)
    if model.device.type == "cuda":
        check_against_cpu(model)
    stream.warm_up()
    return stream
