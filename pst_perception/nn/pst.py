"""The point spatio-temporal convolution (Fan et al., ICLR 2021). Features are channels-last."""

from functools import cache

import torch
from torch import Tensor, nn

from pst_perception import ops
from pst_perception.nn.blocks import NormReLU
from pst_perception.nn.config import ZERO_FRAME, ConvConfig


class PSTConv(nn.Module):
    """`in_order` says that each input frame is in FPS order, as a PST layer's output is."""

    def __init__(self, channels: int, config: ConvConfig, in_order: bool = False) -> None:
        super().__init__()
        self.config = config
        self.in_order = in_order
        self.fixed_kernel: Tensor | None = None
        self.displacement = nn.Linear(3, config.mid, bias=False)
        self.sharing = nn.Linear(channels, config.mid, bias=False) if channels else None
        self.norm = NormReLU(config.frames * config.mid)
        self.temporal = nn.Linear(config.frames * config.mid, config.out, bias=False)

    def forward(self, points: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(B, L, N, 3) and (B, L, N, C) to anchors (B, L', M, 3) and their features (B, L', M, out)."""
        batch, length = points.shape[:2]
        tubes = clip_tubes(self.config, batch, length, points.device)
        points = points.flatten(0, 1)
        projected = self.project(features)
        projected = None if projected is None else projected.flatten(0, 1)
        if any(self.config.padding) and self.config.padding_mode == "zeros":
            points = _with_zero_frame(points)
            projected = None if projected is None else _with_zero_frame(projected)
        anchors, out = self.convolve(points, projected, tubes)
        return anchors.unflatten(0, (batch, -1)), out.unflatten(0, (batch, -1))

    def prepare_streaming(self) -> None:
        """From now on the weights don't change, and only `project` and `convolve` are called."""
        self.fixed_kernel = self.kernel().detach()

    def project(self, features: Tensor | None) -> Tensor | None:
        """The sharing kernel is linear, so it is applied once for each point and not for each neighbour."""
        return None if self.sharing is None else self.sharing(features)

    def convolve(self, points: Tensor, projected: Tensor | None, tubes: Tensor) -> tuple[Tensor, Tensor]:
        """The `tubes` (T, l) over frames (F, N, 3): anchors (T, M, 3) and features (T, M, out)."""
        anchors = self._anchors(points, tubes[:, self.config.anchor_frame])
        pooled = self.spatial(points, anchors, tubes, self.balls(points, anchors, tubes), projected)
        return anchors, self.temporal(self.norm(pooled.flatten(2)))

    def balls(self, points: Tensor, anchors: Tensor, tubes: Tensor) -> Tensor:
        balls = ops.ball_query(points, anchors, tubes, self.config.radius, self.config.neighbours)
        return balls.clamp(min=0) if self.config.empty_ball == "first_point" else balls

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        """The spatial convolution in each frame of each tube: (T, M, l, mid)."""
        weight = self.kernel() if self.fixed_kernel is None else self.fixed_kernel
        return ops.aggregate(points, anchors, tubes, balls, weight, projected, self.config.combine, self.config.pool)

    def kernel(self) -> Tensor:
        """The displacement kernel (3, mid), for offsets in metres."""
        return (self.displacement.weight.T / (self.config.offset_unit or self.config.radius)).contiguous()

    def _anchors(self, points: Tensor, frames: Tensor) -> Tensor:
        count = points.shape[1] // self.config.spatial_stride
        if self.in_order:  # FPS of a cloud in FPS order is its prefix.
            return points[:, :count].index_select(0, frames)
        points = points.index_select(0, frames)
        return points.take_along_dim(ops.farthest_points(points, count)[..., None].long(), 1)


def _with_zero_frame(frames: Tensor) -> Tensor:
    return torch.cat([frames, torch.zeros_like(frames[:1])])


@cache
@torch.inference_mode(False)  # The table is kept, and training may use it later.
def clip_tubes(config: ConvConfig, batch: int, length: int, device: torch.device) -> Tensor:
    """The tubes of clips stored one after another, with a zero frame after the last."""
    one = torch.tensor(config.tubes(length))
    if not len(one):
        raise ValueError(f"{length} frames are too few for a tube of {config.frames}")
    tubes = torch.where(one == ZERO_FRAME, batch * length, one + length * torch.arange(batch)[:, None, None])
    return tubes.flatten(0, 1).to(device, torch.int32)
