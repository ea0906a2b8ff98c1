"""The PST convolution as the shipped `action`, the paper's ablations and its Moving MNIST experiment change it."""

import torch
from torch import Tensor, nn

from pst_perception import ops
from pst_perception.nn.blocks import NormReLU, mlp
from pst_perception.nn.config import ConvConfig
from pst_perception.nn.pst import PSTConv, clip_tubes


def build_conv(channels: int, config: ConvConfig, in_order: bool = False) -> PSTConv:
    kinds = {
        "nearest": NearestConv,
        "sharing": SharingConv,
        "entangled": EntangledConv,
        "pointconv": PointConv,
        "tracked": TrackedConv,
    }
    return kinds.get(config.variant, PSTConv)(0 if config.variant == "displacement" else channels, config, in_order)


class SharingConv(PSTConv):
    """Neighbours count alike, wherever they lie. A layer without input features has only their offsets to use."""

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        if projected is None:
            return super().spatial(points, anchors, tubes, balls, projected)
        return ops.aggregate(points, anchors, tubes, balls, 0 * self.kernel(), projected, "sum", self.config.pool)


def _gather(values: Tensor, tubes: Tensor, balls: Tensor) -> Tensor:
    """Each ball's rows of `values` (F, N, C): (T, M, l, K, C)."""
    rows = tubes[:, None, :, None] * values.shape[1] + balls.clamp(min=0)
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _offsets(config: ConvConfig, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor) -> Tensor:
    return (_gather(points, tubes, balls) - anchors[:, :, None, None]) / (config.offset_unit or config.radius)


class NearestConv(PSTConv):
    """In each frame of a tube, the anchor's three nearest points give one mean offset, however far they are.

    An MLP reads the offsets, their lengths and the anchor's own features. It sees how a place moves and little of
    its shape, so it learns the action rather than the performer. `radius` is only the offsets' unit.
    """

    def __init__(self, channels: int, config: ConvConfig, in_order: bool = False) -> None:
        super().__init__(0, config, in_order)
        self.first = mlp(4 * config.frames + channels, config.mid)
        self.displacement = nn.Linear(config.mid, config.mid, bias=False)
        self.norm, self.temporal = NormReLU(config.mid), nn.Linear(config.mid, config.out, bias=False)

    def project(self, features: Tensor | None) -> Tensor | None:
        return features if features is not None and features.shape[-1] else None

    def balls(self, points: Tensor, anchors: Tensor, tubes: Tensor) -> Tensor:
        nearest = [ops.nearest_three(points.index_select(0, frames), anchors)[0] for frames in tubes.T]
        return torch.stack(nearest, 2)

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        offsets = _offsets(self.config, points, anchors, tubes, balls).mean(3)
        inputs = [offsets.flatten(2), offsets.norm(dim=3)]
        if projected is not None:
            own = slice(self.config.anchor_frame, self.config.anchor_frame + 1)
            inputs.append(_gather(projected, tubes[:, own], balls[:, :, own, :1]).flatten(2))
        return self.displacement(self.first(torch.cat(inputs, 2)))


class EntangledConv(PSTConv):
    """One kernel is made from the offsets in space and in time, and the whole tube is pooled at once."""

    def __init__(self, channels: int, config: ConvConfig, in_order: bool = False) -> None:
        super().__init__(channels, config, in_order)
        self.time = nn.Linear(1, config.mid, bias=False)
        self.norm, self.temporal = NormReLU(config.mid), nn.Linear(config.mid, config.out, bias=False)

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        config, found = self.config, balls[..., None] >= 0
        steps = torch.arange(config.frames, device=points.device).float()[:, None, None] - config.anchor_frame
        values = self.displacement(_offsets(config, points, anchors, tubes, balls)) + self.time(steps)
        if projected is not None:
            own = _gather(projected, tubes, balls)
            values = values * own if config.combine == "product" else values + own
        if config.pool == "max":
            return values.masked_fill(~found, -torch.inf).amax((2, 3)).nan_to_num(neginf=0)
        return (values * found).sum((2, 3)) / (found.sum((2, 3)).clamp(min=1) if config.pool == "mean" else 1)


class PointConv(PSTConv):
    """Wu et al., 2019: an MLP turns offsets into weights, and another the inverse density into a scale."""

    BASIS = 16

    def __init__(self, channels: int, config: ConvConfig, in_order: bool = False) -> None:
        super().__init__(0, config, in_order)
        del self.displacement
        self.weights = mlp(3, 8, self.BASIS)
        self.scale = nn.Sequential(nn.Linear(1, 8), nn.ReLU(), nn.Linear(8, 1), nn.Sigmoid())
        self.mix = nn.Linear((channels or 3) * self.BASIS, config.mid, bias=False)

    def project(self, features: Tensor | None) -> Tensor | None:
        return features if features is not None and features.shape[-1] else None

    def kernel(self) -> Tensor:
        return self.mix.weight

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        offsets = _offsets(self.config, points, anchors, tubes, balls) * (balls[..., None] >= 0)
        features = offsets if projected is None else _gather(projected, tubes, balls)
        density = (-2 * (offsets[..., None, :] - offsets[..., None, :, :]).square().sum(-1)).exp().mean(-1, True)
        scale = self.scale(density.amin(-2, True) / density) * (balls[..., None] >= 0)
        return self.mix(((features * scale).mT @ self.weights(offsets)).flatten(-2))


class TrackedConv(PSTConv):
    """For clips whose points keep their order: anchors and neighbours are chosen in the first frame, and followed."""

    def forward(self, points: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        (batch, length, n, _), first = points.shape, points[:, 0]
        count = n // self.config.spatial_stride
        if self.in_order:
            anchors = points[:, :, :count]
        else:
            anchors = points.take_along_dim(ops.farthest_points(first, count).long()[:, None, :, None], 2)
        frames = torch.arange(batch * length, dtype=torch.int32, device=points.device)[:, None]
        balls = self.balls(first, anchors[:, 0], frames[:batch])[:, None].expand(-1, length, -1, -1, -1).flatten(0, 1)
        projected, anchors = self.project(features), anchors.flatten(0, 1)
        projected = None if projected is None else projected.flatten(0, 1)
        pooled = self.spatial(points.flatten(0, 1), anchors, frames, balls, projected)[:, :, 0]
        tubes = clip_tubes(self.config, batch, length, points.device)
        pooled = torch.cat([pooled, torch.zeros_like(pooled[:1])])[tubes]  # (T, l, M, mid)
        out = self.temporal(self.norm(pooled.transpose(1, 2).flatten(2)))
        return anchors[tubes[:, self.config.anchor_frame]].unflatten(0, (batch, -1)), out.unflatten(0, (batch, -1))
