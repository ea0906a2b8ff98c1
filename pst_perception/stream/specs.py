"""What a model file says about its model. A training configuration fixes the spec, and training adds the rest."""

from typing import Annotated, Literal

import torch
from pydantic import AfterValidator, Field, model_validator
from torch import Tensor

from pst_perception.nn.action import ActionNet, AstaActionNet, PstActionNet
from pst_perception.nn.config import (
    MAX_FRAMES,
    ActionNetwork,
    AstaAction,
    AstaPoints,
    PeopleNetwork,
    PointNetwork,
    Strict,
)
from pst_perception.nn.memory import Memory
from pst_perception.nn.people import PeopleNet
from pst_perception.nn.points import AstaPerPointNet, PerPointNet, PstPerPointNet

IDLE, UNKNOWN = BACKGROUND = ("idle", "unknown")
FIELD_WIDTHS = {"x": 0, "y": 0, "z": 0, "rgb": 3, "intensity": 1}  # As input features
MAX_EXEMPLARS = 50_000
MAX_WINDOW_POINTS = 1 << 20
PLACE_FEATURES = 4
SHAPE_FEATURES = 17
VOXEL_FEATURES = {"segmentation": 28, "flow": 16}


def _distinct(classes: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(classes)) < len(classes):
        raise ValueError("a name occurs twice")
    return classes


Classes = Annotated[tuple[str, ...], Field(max_length=65535), AfterValidator(_distinct)]


class Spec(Strict):
    network: ActionNetwork | PointNetwork
    rate: float = Field(ge=0.1, le=200)  # Frames a second
    window: int = Field(ge=1, le=MAX_FRAMES)  # Frames
    points: int = Field(ge=1, le=65536)  # Sampled from each frame
    axes: Literal["x away from the sensor, y left, z up; metres"] = "x away from the sensor, y left, z up; metres"

    @model_validator(mode="after")
    def _network_fits(self) -> "Spec":
        if self.window * self.points > MAX_WINDOW_POINTS:
            raise ValueError(f"window × points is past the limit of {MAX_WINDOW_POINTS:,}")
        self.network.check_clip(self.window, self.points)
        return self


class ActionSpec(Spec):
    task: Literal["action"] = "action"
    network: ActionNetwork
    fields: tuple[Literal["x", "y", "z"], ...] = ("x", "y", "z")
    background: bool = False  # The network has two more outputs than classes: idle and unknown.

    @property
    def tracked(self) -> bool:
        """Whether the network needs points that keep their order from frame to frame."""
        return any(getattr(layer, "variant", None) == "tracked" for layer in self.network.layers)


class ActionInfo(ActionSpec):
    classes: Classes = Field(min_length=1)
    temperature: float = Field(1.0, ge=0.01, le=100)  # Divides the logits.
    others: Classes = ()  # Further activities that the network tells apart. They all count as unknown.
    steady: Classes = ()  # Classes such as walking, which go on around other actions
    taught: int = Field(0, ge=0)  # So many of the last classes have no output, and are known only by exemplars.
    exemplars: int = Field(0, ge=0, le=MAX_EXEMPLARS)

    @model_validator(mode="after")
    def _classes_fit(self) -> "ActionInfo":
        if self.taught > len(self.classes) or not set(self.steady) <= set(self.classes):
            raise ValueError("taught and steady must be among the classes")
        if (self.others or self.exemplars) and not self.background:
            raise ValueError("others and exemplars need background")
        return self

    @property
    def learnt(self) -> tuple[str, ...]:
        """The classes that have an output."""
        return self.classes[: len(self.classes) - self.taught]

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.learnt + BACKGROUND + self.others if self.background else self.learnt

    def build(self) -> ActionNet:
        outputs = len(self.outputs)
        network: ActionNet
        if isinstance(self.network, AstaAction):
            network = AstaActionNet(self.network, self.window, outputs)
        else:
            network = PstActionNet(self.network, outputs)
        if self.exemplars:
            network.memory = Memory(self.exemplars, network.head.in_features)
        return network

    def random_inputs(self, generator: torch.Generator) -> list[Tensor]:
        return [torch.rand(1, self.window, self.points, 3, generator=generator)]

    def named_probabilities(self, logits: Tensor) -> Tensor:
        """Of the classes, and then of idle and unknown: (B, classes + 2)."""
        outputs = (logits / self.temperature).softmax(1)
        count = len(self.learnt)
        idle, unknown = outputs[:, count : count + 1].sum(1), outputs[:, count + 1 :].sum(1)
        return torch.column_stack([outputs[:, :count], outputs.new_zeros(len(outputs), self.taught), idle, unknown])

    def probabilities(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return spread_background(self.named_probabilities(logits))


def spread_background(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """The classes' scores (B, classes), which sum to 1, and the probabilities of BACKGROUND (B, 2).

    What goes to the background is spread evenly over the classes, so a window without an action favours none.
    """
    classes, background = probabilities[:, :-2], probabilities[:, -2:]
    return classes + background.sum(1, keepdim=True) / classes.shape[1], background


class PointSpec(Spec):
    """For a result at every point."""

    task: Literal["segmentation", "flow"]
    network: PointNetwork
    fields: tuple[Literal["x", "y", "z", "rgb", "intensity"], ...] = ("x", "y", "z")
    place_features: bool = False  # Height over the ground, range, and the distances ahead and aside are inputs.
    shape_features: bool = False  # So is the whole scan's fine shape around each sampled point.
    halves: bool = False  # The scene's left and right half are sampled and run apart.
    voxels: bool = False  # The scan is levelled by its ground and merged into voxels, which are sampled evenly.
    min_confidence: float = Field(0, ge=0, le=1)  # With voxels, a less sure point gets no label.

    @model_validator(mode="after")
    def _flow_has_a_previous_frame(self) -> "PointSpec":
        if self.task == "flow" and self.window < 2:
            raise ValueError("flow needs a window of 2 frames or more")
        return self

    @model_validator(mode="after")
    def _voxels_bring_their_features(self) -> "PointSpec":
        window = 2 if self.task == "flow" else 1
        extras = self.field_channels or self.place_features or self.halves
        if self.voxels and (extras or self.window != window):
            raise ValueError(
                f"voxels take a window of {window}, and no other fields, features or halves. "
                "For those, extend lidar-seg-window or lidar-flow-window."
            )
        return self

    @property
    def field_channels(self) -> int:
        """The input features that are taken from a scan when it is sampled."""
        return sum(FIELD_WIDTHS[name] for name in self.fields) + SHAPE_FEATURES * self.shape_features


class PointInfo(PointSpec):
    classes: Classes = ()  # Flow has none.
    temperature: float = Field(1.0, ge=0.01, le=100)  # With voxels, it divides the classes' logits.

    @property
    def outputs(self) -> tuple[str, ...]:
        if self.task == "segmentation":
            return self.classes
        return ("x", "y", "z", "moving") if self.voxels else ("x", "y", "z")

    @property
    def channels(self) -> int:
        if self.voxels:
            return VOXEL_FEATURES[self.task]
        return self.field_channels + PLACE_FEATURES * self.place_features

    def random_inputs(self, generator: torch.Generator) -> list[Tensor]:
        """In a box of 30 m, seen from one place."""
        points, features = (torch.rand(1, self.window, self.points, c, generator=generator) for c in (3, self.channels))
        return [30 * points, features, torch.zeros(1, self.window, 3)]

    def build(self) -> PerPointNet:
        channels = self.channels
        outputs = len(self.outputs)
        if isinstance(self.network, AstaPoints):
            return AstaPerPointNet(self.network, self.window, channels, outputs)
        return PstPerPointNet(self.network, channels, outputs)


class PeopleInfo(Strict):
    """A person detector, which reads one frame at a time."""

    task: Literal["people"] = "people"
    network: PeopleNetwork

    def build(self) -> PeopleNet:
        return PeopleNet(self.network.widths)
