"""The layers that only the paper's ablations and its Moving MNIST experiment use."""

import torch
from torch import Tensor, nn

from pst_perception import ops
from pst_perception.errors import PstError
from pst_perception.nn.balls import UnsharedConv, ball_offsets, gather_balls
from pst_perception.nn.blocks import NormReLU, mlp
from pst_perception.nn.config import ConvConfig
from pst_perception.nn.pst import PSTConv, clip_tubes


class DisplacementConv(PSTConv):
    """Only the neighbours' offsets count, and not their features."""

    def __init__(self, channels: int, config: ConvConfig, in_order: bool = False) -> None:
        super().__init__(0, config, in_order)


class SharingConv(PSTConv):
    """Neighbours count alike, wherever they lie. A layer without input features has only their offsets to use."""

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        if projected is None:
            return super().spatial(points, anchors, tubes, balls, projected)
        return ops.aggregate(points, anchors, tubes, balls, 0 * self.kernel(), projected, "sum", self.config.pool)


class EntangledConv(PSTConv):
    """One kernel is made from the offsets in space and in time, and the whole tube is pooled at once."""

    def __init__(self, channels: int, config: ConvConfig, in_order: bool = False) -> None:
        super().__init__(channels, config, in_order)
        self.time = nn.Linear(1, config.mid, bias=False)
        self.norm = NormReLU(config.mid)
        self.temporal = nn.Linear(config.mid, config.out, bias=False)

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        config = self.config
        found = balls[..., None] >= 0
        steps = torch.arange(config.frames, device=points.device).float()[:, None, None] - config.anchor_frame
        values = self.displacement(ball_offsets(config, points, anchors, tubes, balls)) + self.time(steps)
        if projected is not None:
            own = gather_balls(projected, tubes, balls)
            values = values * own if config.combine == "product" else values + own
        if config.pool == "max":
            return values.masked_fill(~found, -torch.inf).amax((2, 3)).nan_to_num(neginf=0)
        return (values * found).sum((2, 3)) / (found.sum((2, 3)).clamp(min=1) if config.pool == "mean" else 1)


class PointConv(UnsharedConv):
    """Wu et al., 2019: an MLP turns offsets into weights, and another the inverse density into a scale."""

    BASIS = 16

    def __init__(self, channels: int, config: ConvConfig, in_order: bool = False) -> None:
        super().__init__(config, in_order)
        del self.displacement
        self.weights = mlp(3, 8, self.BASIS)
        self.scale = nn.Sequential(nn.Linear(1, 8), nn.ReLU(), nn.Linear(8, 1), nn.Sigmoid())
        self.mix = nn.Linear((channels or 3) * self.BASIS, config.mid, bias=False)

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        offsets = ball_offsets(self.config, points, anchors, tubes, balls) * (balls[..., None] >= 0)
        features = offsets if projected is None else gather_balls(projected, tubes, balls)
        density = (-2 * (offsets[..., None, :] - offsets[..., None, :, :]).square().sum(-1)).exp().mean(-1, True)
        scale = self.scale(density.amin(-2, True) / density) * (balls[..., None] >= 0)
        return self.mix(((features * scale).mT @ self.weights(offsets)).flatten(-2))


class TrackedConv(PSTConv):
    """For clips whose points keep their order: anchors and neighbours are chosen in the first frame, and followed."""

    def prepare_streaming(self) -> None:
        raise PstError("the model follows points by their order, which a sensor's clouds don't keep")

    def forward(self, points: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        (batch, length, n, _) = points.shape
        first = points[:, 0]
        count = n // self.config.spatial_stride
        if self.in_order:
            anchors = points[:, :, :count]
        else:
            anchors = points.take_along_dim(ops.farthest_points(first, count).long()[:, None, :, None], 2)
        frames = torch.arange(batch * length, dtype=torch.int32, device=points.device)[:, None]
        balls = self.balls(first, anchors[:, 0], frames[:batch])[:, None].expand(-1, length, -1, -1, -1).flatten(0, 1)
        projected = self.project(features)
        anchors = anchors.flatten(0, 1)
        projected = None if projected is None else projected.flatten(0, 1)
        pooled = self.spatial(points.flatten(0, 1), anchors, frames, balls, projected)[:, :, 0]
        tubes = clip_tubes(self.config, batch, length, points.device)
        pooled = torch.cat([pooled, torch.zeros_like(pooled[:1])])[tubes]  # (T, l, M, mid)
        out = self.temporal(self.norm(pooled.transpose(1, 2).flatten(2)))
        return anchors[tubes[:, self.config.anchor_frame]].unflatten(0, (batch, -1)), out.unflatten(0, (batch, -1))
