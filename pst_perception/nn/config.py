"""What a network is built from."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pst_perception.ops import MAX_NEIGHBOURS, Combine, Pool

ZERO_FRAME = -1


class Strict(BaseModel):
    """A frozen record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ConvConfig(Strict):
    """One PST convolution."""

    mid: PositiveInt
    out: PositiveInt
    radius: PositiveFloat
    neighbours: int = Field(9, ge=1, le=MAX_NEIGHBOURS)
    frames: PositiveInt = 1  # l, the frames in a tube
    spatial_stride: PositiveInt = 1
    temporal_stride: PositiveInt = 1
    padding: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    padding_mode: Literal["zeros", "repeat"] = "zeros"
    combine: Combine = "sum"
    pool: Pool = "max"
    empty_ball: Literal["zero", "first_point"] = "zero"  # The PSTNet authors' code takes the first point.
    offset_unit: PositiveFloat | None = None  # Metres that offsets are divided by; by default, the radius.

    @model_validator(mode="after")
    def _anchor_frame_is_real(self) -> "ConvConfig":
        if self.frames % 2 == 0 or max(self.padding) > self.frames // 2:
            raise ValueError("frames must be odd, and each padding at most half of it")
        return self

    def tubes(self, length: int) -> list[list[int]]:
        """The input frames of each tube in a clip of `length` frames. Zero padding is ZERO_FRAME."""
        first, last = (ZERO_FRAME, ZERO_FRAME) if self.padding_mode == "zeros" else (0, length - 1)
        padded = [first] * self.padding[0] + list(range(length)) + [last] * self.padding[1]
        starts = range(0, len(padded) - self.frames + 1, self.temporal_stride)
        return [padded[start : start + self.frames] for start in starts]


class NetworkConfig(Strict):
    """The action network: PST convolutions, pooling over points and time, and one linear layer."""

    family: Literal["pstnet"] = "pstnet"
    layers: tuple[ConvConfig, ...] = Field(min_length=1)
    centroid_offsets: bool = False  # Each point's offset from its frame's centroid is an input feature.
    output_norm: bool = False  # BatchNorm and ReLU after every layer, not only ReLU between layers.
    point_pool: Literal["mean", "max"] = "mean"
    dropout: float = Field(0.0, ge=0, lt=1)

    def check_clip(self, frames: int, points: int) -> None:
        for number, layer in enumerate(self.layers, 1):
            frames, points = len(layer.tubes(frames)), points // layer.spatial_stride
            if not frames or not points:
                raise ValueError(f"layer {number} is left with no frames or no points")
