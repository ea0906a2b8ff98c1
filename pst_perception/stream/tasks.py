"""The stream for a model's task."""

from typing import Any

from pst_perception.clouds.poses import Poses
from pst_perception.errors import PstError
from pst_perception.stream.action import ActionStream
from pst_perception.stream.base import Stream
from pst_perception.stream.model import AnyModel
from pst_perception.stream.points import PointStream
from pst_perception.stream.settings import NODE_SETTINGS


def open_stream(model: AnyModel, settings: Any = None, poses: Poses | None = None) -> Stream[Any]:
    """The stream that the task's node would run with these settings, warmed up."""
    if model.info.task == "people":
        raise PstError(f"'{model.name}' is a person detector. Give it to an action model's stream, as people_model.")
    settings = settings or NODE_SETTINGS[model.info.task].parse({})
    dropped_classes(model, settings)
    stream = (ActionStream if model.info.task == "action" else PointStream)(model, settings, poses)
    stream.warm_up()
    return stream


def dropped_classes(model: AnyModel, settings: Any) -> list[int]:
    """The labels that the filtered cloud leaves out."""
    names = [name.strip() for name in getattr(settings, "drop_classes", "").split(",") if name.strip()]
    for name in names:
        if name not in model.info.classes:
            raise PstError(f"wrong parameter: drop_classes has '{name}'. The classes: {', '.join(model.info.classes)}")
    return [model.info.classes.index(name) for name in names]
