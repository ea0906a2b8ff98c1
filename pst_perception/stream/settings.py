"""The settings of streams. They are also the nodes' parameters, and the source of the parameter reference."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from pst_perception.errors import PstError, explain
from pst_perception.nn.config import Strict

Corner = tuple[float, float, float]
S = TypeVar("S", bound="InputSettings")


class InputSettings(Strict):
    """How clouds are read, for any task."""

    LIVE: ClassVar[tuple[str, ...]] = ("max_range", "crop_min", "crop_max")  # Those that may change while a stream runs

    camera_info_topic: str = Field(
        "auto", min_length=1, description="For depth images. `auto` takes `camera_info` beside their topic."
    )
    scale: float = Field(1.0, gt=0, description="Metres in one unit of the cloud: 0.001 for millimetres.")
    axes: Literal["auto", "optical", "body"] = Field(
        "auto",
        description="The cloud's axes when no pose is known: optical has z forward, body has x forward.",
    )
    pitch: float = Field(0.0, ge=-90, le=90, description="Degrees that the sensor looks down, when no pose is known.")
    roll: float = Field(0.0, ge=-180, le=180, description="Degrees that it rolls to its right, likewise.")
    fixed_frame: str = Field(
        "auto",
        min_length=1,
        description="The tf frame, with z up, that windows are held in. `auto` takes odom, base_footprint or "
        "base_link, also with a prefix, if tf links the cloud to one; `none` ignores poses.",
    )
    sensor_frame: str = Field(
        "auto",
        min_length=1,
        description="The sensor's tf frame, for clouds that come in another, such as odom. `auto` takes the only "
        "camera or LiDAR in tf.",
    )
    tf_topic: str = Field(
        "auto",
        min_length=1,
        description="The tf topic; static transforms come on its name plus `_static`. `auto` takes that of the "
        "nearest namespace around the cloud topic.",
    )
    odom_topic: str = Field("", description="A nav_msgs/Odometry topic. Its pose takes the place of the same in tf.")
    pose_timeout: float = Field(
        0.2, ge=0, le=5, description="Seconds that a cloud waits for its pose, and an image for its CameraInfo."
    )
    max_gap: float = Field(
        0.5, gt=0, le=5, description="Seconds of missing frames that are filled, not started afresh."
    )
    min_range: float = Field(0.0, ge=0, description="Points nearer to the sensor are ignored, in metres.")
    max_range: float = Field(8.0, gt=0, le=300, description="Points farther from the sensor are ignored, in metres.")
    crop_min: Corner = Field(
        (-300.0,) * 3, description="Low corner of the box that is kept, in metres along the cloud's axes."
    )
    crop_max: Corner = Field((300.0,) * 3, description="High corner of that box.")
    min_points: int = Field(200, ge=1, description="A cloud with fewer valid points gets no result.")

    @model_validator(mode="after")
    def _something_is_left(self: S) -> S:
        if self.min_range >= self.max_range:
            raise ValueError("min_range must be less than max_range")
        if any(low >= high for low, high in zip(self.crop_min, self.crop_max, strict=True)):
            raise ValueError("crop_min must be less than crop_max on each axis")
        return self

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any]) -> S:
        for name in values.keys() - cls.model_fields.keys():
            close = get_close_matches(str(name), cls.model_fields, 1)
            hint = f"Did you mean '{close[0]}'?" if close else f"There are: {', '.join(cls.model_fields)}"
            raise PstError(f"there is no parameter '{name}'. {hint}")
        try:
            return cls(**values)
        except ValidationError as error:
            raise PstError(f"wrong parameter: {explain(error)}") from None


class ActionSettings(InputSettings):
    LIVE = (*InputSettings.LIVE, "max_people", "min_score", "idle_score", "event_score")

    find_people: bool = Field(True, description="Find and track people. Off, the whole cloud is one person.")
    people_model: str = Field("people", description="The person detector: a shipped model's name, or a model file.")
    max_people: int = Field(
        4, ge=1, le=64, description="People who get labels at once on each topic, nearest first. All are tracked."
    )
    min_height: float = Field(
        0.5, gt=0, le=2, description="Metres of a person's longest extent that must be in view for a track to start."
    )
    min_points: int = Field(100, ge=1, description="A person with fewer points gets no label.")
    fill: Literal["repeat", "icp"] = Field(
        "icp", description="How a lost frame is filled: with the next one, or by moving the last one toward it."
    )
    window_rate: float = Field(
        5.0,
        gt=0,
        description="Results a second for each person, from a model that must rerun its window, as ASTA does.",
    )
    min_score: float = Field(0.5, ge=0, le=1, description="The score that the best class needs to be the label.")
    idle_score: float = Field(
        0.3,
        ge=0,
        le=1,
        description="Without a class, the probability of stillness that makes the label idle, not unknown.",
    )
    event_score: float = Field(0.5, ge=0, le=1, description="The mean score that an action needs to be an event.")


class PointSettings(InputSettings):
    """For segmentation and flow."""

    max_range: float = Field(300.0, gt=0, le=300, description=InputSettings.model_fields["max_range"].description)


class SegmentationSettings(PointSettings):
    drop_classes: str = Field(
        "", description="Classes, with commas between, that `filtered_points` leaves out. Empty, it isn't published."
    )

    def dropped_labels(self, classes: Sequence[str]) -> tuple[int, ...]:
        names = [name.strip() for name in self.drop_classes.split(",") if name.strip()]
        for name in names:
            if name not in classes:
                raise PstError(f"wrong parameter: drop_classes has '{name}'. The classes: {', '.join(classes)}")
        return tuple(classes.index(name) for name in names)


class NodeSettings(Strict):
    """What a node needs beside its streams' settings."""

    topic: str = Field(
        "auto",
        min_length=1,
        description="The topic of clouds or depth images, or several with commas between. `auto` finds the sensor's.",
    )
    model: str = Field("action", description="A shipped model's name, or the path of a model file.")
    device: Literal["auto", "cuda", "cpu"] = Field(
        "auto", description="Where the network runs. `cuda` never falls back."
    )
    threads: int = Field(1, ge=1, le=256, description="CPU cores for inference.")
    reliability: Literal["auto", "reliable", "best_effort"] = Field(
        "auto",
        description="Of the cloud subscription. `auto` matches the publishers, also those that appear later.",
    )
    queue: int = Field(
        6, ge=1, le=64, description="Frames that may wait for inference. Past that, the oldest is dropped."
    )
    input_timeout: float = Field(2.0, gt=0, description="Seconds without a cloud after which a stream's tracks end.")
    autostart: bool = Field(True, description="Configure and activate at start-up, without a lifecycle manager.")


class ActionNodeSettings(ActionSettings, NodeSettings):
    publish_tf: bool = Field(False, description="Give each person a tf frame, NAMESPACE/person_TRACK.")


class PointNodeSettings(PointSettings, NodeSettings):
    threads: int = Field(2, ge=1, le=256, description=NodeSettings.model_fields["threads"].description)


class SegmentationNodeSettings(SegmentationSettings, PointNodeSettings):
    model: str = Field("lidar-seg", description=NodeSettings.model_fields["model"].description)


class FlowNodeSettings(PointNodeSettings):
    model: str = Field("lidar-flow", description=NodeSettings.model_fields["model"].description)


AnyNodeSettings = ActionNodeSettings | PointNodeSettings
NODE_SETTINGS: dict[str, type[AnyNodeSettings]] = {
    "action": ActionNodeSettings,
    "segmentation": SegmentationNodeSettings,
    "flow": FlowNodeSettings,
}


def valid_values(field: FieldInfo) -> str:
    """A setting's choices or limits, in words."""
    if get_origin(field.annotation) is Literal:
        return ", ".join(get_args(field.annotation))
    signs = {"gt": ">", "ge": "≥", "le": "≤"}
    limits = ((sign, getattr(rule, name, None)) for rule in field.metadata for name, sign in signs.items())
    return ", ".join(f"{sign} {limit}" for sign, limit in limits if limit is not None)
