"""What a network is built from."""

from itertools import accumulate
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    NonPositiveInt,
    PositiveInt,
    model_validator,
)

from pst_perception.ops import MAX_NEIGHBOURS, Combine, Pool

ZERO_FRAME = -1
TIME_KERNEL = 3  # The frames that each of an action network's `time_layers` joins
MAX_LAYERS = 32
MAX_WIDTH = 8192
MAX_FRAMES = 512
Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]  # Channels
Frames = Annotated[int, Field(ge=1, le=MAX_FRAMES)]
Length = Annotated[float, Field(ge=1e-4, le=1e4)]  # Metres
Variant = Literal["full", "nearest", "displacement", "sharing", "entangled", "pointconv", "tracked"]  # nn/variants.py


class Strict(BaseModel):
    """A frozen record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ConvConfig(Strict):
    """One PST convolution."""

    mid: Width
    out: Width
    radius: Length
    neighbours: int = Field(9, ge=1, le=MAX_NEIGHBOURS)
    frames: Frames = 1  # l, the frames in a tube
    anchor: Literal["middle", "last"] = "middle"  # The frame of the tube whose points become anchors
    spatial_stride: PositiveInt = 1
    temporal_stride: Frames = 1
    padding: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    padding_mode: Literal["zeros", "repeat"] = "zeros"
    combine: Combine = "sum"
    pool: Pool = "max"
    empty_ball: Literal["zero", "first_point"] = "zero"  # The PSTNet authors' code takes the first point.
    offset_unit: Length | None = None  # Metres that offsets are divided by; by default, the radius.
    variant: Variant = "full"

    @property
    def anchor_frame(self) -> int:
        return self.frames // 2 if self.anchor == "middle" else self.frames - 1

    @model_validator(mode="after")
    def _anchor_frame_is_real(self) -> "ConvConfig":
        if self.anchor == "middle" and self.frames % 2 == 0:
            raise ValueError("frames must be odd for the tube to have a middle")
        if self.padding[0] > self.anchor_frame or self.padding[1] >= self.frames - self.anchor_frame:
            raise ValueError("the padding reaches the anchor frame")
        return self

    def tubes(self, length: int) -> list[list[int]]:
        """The input frames of each tube in a clip of `length` frames. Zero padding is ZERO_FRAME."""
        first, last = (ZERO_FRAME, ZERO_FRAME) if self.padding_mode == "zeros" else (0, length - 1)
        padded = [first] * self.padding[0] + list(range(length)) + [last] * self.padding[1]
        starts = range(0, len(padded) - self.frames + 1, self.temporal_stride)
        return [padded[start : start + self.frames] for start in starts]


class TransposedConfig(Strict):
    """One PST transposed convolution."""

    mid: Width
    out: Width
    frames: Frames = 1
    temporal_stride: Frames = 1
    padding: tuple[NonPositiveInt, NonPositiveInt] = (0, 0)
    # The paper weights the anchors within a radius by 1/d². Without one, the nearest three are weighted by 1/d.
    radius: Length | None = None
    neighbours: int = Field(32, ge=1, le=MAX_NEIGHBOURS)  # The most that are taken within the radius

    @model_validator(mode="after")
    def _every_frame_is_covered(self) -> "TransposedConfig":
        if self.temporal_stride > self.frames:
            raise ValueError("temporal_stride must be at most frames")
        return self

    def length(self, tubes: int) -> int:
        return (tubes - 1) * self.temporal_stride + self.frames + sum(self.padding)


class AstaConfig(Strict):
    """One ASTA3DConv."""

    mlp: tuple[Width, ...] = Field(min_length=1, max_length=MAX_LAYERS)
    out: Width
    radius: tuple[Length, Length]  # In the anchor's own frame, and at the far end of the window
    neighbours: int = Field(8, ge=1, le=MAX_NEIGHBOURS)
    anchors: bool = True  # Without, one ball lies about the core point, and `out` ends the MLP.
    attention: bool = True  # Without, the neighbours' maximum is taken.


class AstaDown(AstaConfig):
    cores: PositiveInt


class AstaUp(AstaConfig):
    joined: Width  # The width after the skip features have joined


class PstEncoder(Strict):
    family: Literal["pstnet"] = "pstnet"
    layers: tuple[ConvConfig, ...] = Field(min_length=1, max_length=MAX_LAYERS)
    dropout: float = Field(0.0, ge=0, lt=1)

    def lengths(self, frames: int) -> list[int]:
        """The frames of a clip, and then of each layer's output."""
        return list(accumulate(self.layers, lambda length, layer: len(layer.tubes(length)), initial=frames))

    def check_clip(self, frames: int, points: int) -> None:
        lengths = self.lengths(frames)
        for number, layer in enumerate(self.layers, 1):
            points //= layer.spatial_stride
            if not lengths[number] or not points:
                raise ValueError(f"layer {number} is left with no frames or no points")


class AstaEncoder(Strict):
    family: Literal["asta"] = "asta"
    layers: tuple[AstaDown, ...] = Field(min_length=1, max_length=MAX_LAYERS)
    dropout: float = Field(0.0, ge=0, lt=1)

    def check_clip(self, frames: int, points: int) -> None:
        counts = [frames * points, *(layer.cores for layer in self.layers)]
        if counts != sorted(counts, reverse=True):
            raise ValueError("a layer has more core points than it is given points")


class PstAction(PstEncoder):
    """PST convolutions, pooling over points, convolutions and a maximum over time, and one linear layer."""

    frame_step: Frames = 1  # Of a window, only every nth frame is read, from the first on.
    centroid_offsets: bool = False  # Each point's offset from its frame's centroid is an input feature.
    positions: bool = False  # Its coordinates are, for data in which the place matters.
    output_norm: bool = False  # BatchNorm and ReLU after every layer, not only ReLU between layers.
    point_pool: Literal["mean", "max", "both"] = "mean"
    pooled_layers: PositiveInt = 1  # So many of the last layers are pooled, side by side.
    time_layers: tuple[Width, ...] = Field((), max_length=MAX_LAYERS)  # Their widths
    joints: bool = False  # A second head reads the body's joints from each pooled frame.

    @property
    def tube_span(self) -> int:
        """How many of a window's frames lie before the newest in all that the last layer's newest tube reads."""
        return sum(layer.frames - 1 for layer in self.layers) * self.frame_step

    def check_clip(self, frames: int, points: int) -> None:
        plain = all(one.anchor == "middle" and one.temporal_stride == 1 and not any(one.padding) for one in self.layers)
        if self.joints and not plain:
            raise ValueError("joints need tubes that are anchored in their middle, without padding or temporal stride")
        if (frames - 1) % self.frame_step:
            raise ValueError("frame_step passes over the window's newest frame")
        frames = len(range(0, frames, self.frame_step))
        super().check_clip(frames, points)
        if self.lengths(frames)[-1] <= (TIME_KERNEL - 1) * len(self.time_layers):
            raise ValueError("time_layers are left with no frames")
        first = len(self.layers) - self.pooled_layers
        if first < 0 or any(layer.frames * layer.temporal_stride > 1 for layer in self.layers[first + 1 :]):
            raise ValueError("the pooled layers must exist, and all have the same frames")


class AstaAction(AstaEncoder):
    """ASTA3DConvs and two linear layers."""

    centroid_offsets: bool = False
    point_pool: Literal["flatten", "max"] = "flatten"
    hidden: Width = 512


class PstPoints(PstEncoder):
    """A U-Net of PST convolutions and as many transposed ones, for the points of the newest frame."""

    transposed: tuple[TransposedConfig, ...]
    input_layers: tuple[Width, ...] = Field((), max_length=MAX_LAYERS)  # The widths of an MLP on each point's features
    in_order: bool = False  # Each prefix of the input is an even sample, so the first anchors need no FPS.

    @property
    def stem(self) -> int:
        """How many layers at the start look at one frame at a time."""
        single = [layer.frames == layer.temporal_stride == 1 for layer in self.layers]
        return [*single, False].index(False)

    def check_clip(self, frames: int, points: int) -> None:
        super().check_clip(frames, points)
        if len(self.transposed) != len(self.layers):
            raise ValueError("there must be as many transposed layers as layers")
        lengths = self.lengths(frames)
        frames = lengths.pop()
        for number, up in enumerate(self.transposed, 1):
            frames = up.length(1 if len(lengths) <= self.stem else frames)
            if not 0 < frames <= (1 if len(lengths) <= self.stem else lengths[-1]):
                raise ValueError(f"transposed layer {number} gives {frames} frames, which its skip features lack")
            lengths.pop()


class AstaPoints(AstaEncoder):
    """A U-Net of ASTA3DConvs, for the points of the newest frame."""

    decoder: tuple[AstaUp, ...]

    def check_clip(self, frames: int, points: int) -> None:
        super().check_clip(frames, points)
        if len(self.decoder) != len(self.layers):
            raise ValueError("there must be as many decoder layers as layers")


class PeopleNetwork(Strict):
    """A U-Net on a range image."""

    widths: tuple[Width, ...] = Field(min_length=3, max_length=8)  # From a half of the image's size down
    pixel: float = Field(ge=0.001, le=0.1)  # Radians, at the finest
    max_pixels: int = Field(ge=1024, le=1 << 20)  # A wider view gets larger pixels.


ActionNetwork = Annotated[PstAction | AstaAction, Field(discriminator="family")]
PointNetwork = Annotated[PstPoints | AstaPoints, Field(discriminator="family")]
