"""The PST transposed convolution (Fan et al., ICLR 2021)."""

import torch
from torch import Tensor, nn

from pst_perception import ops
from pst_perception.nn.blocks import NormReLU, take, three_nn_interpolate
from pst_perception.nn.config import TransposedConfig


class PSTTransposed(nn.Module):
    def __init__(self, channels: int, skip_channels: int, config: TransposedConfig) -> None:
        super().__init__()
        self.config = config
        self.temporal = nn.Linear(channels, config.frames * config.mid, bias=False)
        self.norm = NormReLU(config.mid)
        self.spatial = nn.Linear(config.mid + skip_channels, config.out, bias=False)

    def forward(self, anchors: Tensor, features: Tensor, points: Tensor, skip: Tensor) -> Tensor:
        """From anchors (B, L', M, 3) with features, to features (B, L, N, out) of `points`, which have `skip`."""
        config = self.config
        seeds = self.norm(self.temporal(features).unflatten(-1, (config.frames, config.mid)))  # (B, L', M, l, mid)
        frames = []
        for frame in range(points.shape[1]):
            steps = ((j, frame - j * config.temporal_stride - config.padding[0]) for j in range(anchors.shape[1]))
            covering = [(anchors[:, j], seeds[:, j, :, k]) for j, k in steps if 0 <= k < config.frames]
            places, values = (torch.cat(part, 1) for part in zip(*covering, strict=True))
            frames.append(self._interpolate(places, values, points[:, frame]))
        return self.spatial(torch.cat([torch.stack(frames, 1), skip], -1))

    def _interpolate(self, anchors: Tensor, features: Tensor, points: Tensor) -> Tensor:
        if self.config.radius is None:
            return three_nn_interpolate(anchors, features, points)
        clouds = torch.arange(len(points), dtype=torch.int32, device=points.device)[:, None]
        balls = ops.ball_query(anchors, points, clouds, self.config.radius, self.config.neighbours)[:, :, 0]
        indices, counts = balls.clamp(min=0), balls > balls[..., :1]  # A ball's filling repeats its first point.
        counts[..., 0] = balls[..., 0] >= 0
        weights = counts / ((take(anchors, indices) - points[:, :, None]).square().sum(-1) + 1e-8)
        return ops.interpolate(features, indices, weights / weights.sum(2, keepdim=True).clamp(min=1e-20))
