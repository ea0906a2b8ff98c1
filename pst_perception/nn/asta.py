"""The anchor-based spatio-temporal attention convolution (Wang et al., 2021)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pst_perception import ops
from pst_perception.nn.blocks import Norm, NormReLU, mlp, take
from pst_perception.nn.config import AstaConfig, AstaDown

TETRAHEDRON = torch.tensor([[2**0.5, -(6**0.5), -1], [2**0.5, 6**0.5, -1], [-(8**0.5), 0, -1], [0, 0, 3]]) / 3


class Window(NamedTuple):
    """The frames of a window as one cloud."""

    points: Tensor  # (B, N, 3)
    times: Tensor  # (B, N), the frame numbers
    features: Tensor  # (B, N, C)

    @classmethod
    def merge(cls, points: Tensor, features: Tensor) -> "Window":
        """From (B, L, N, ·). The frames are interleaved, so that the first points of a ball favour none.

        The frame number, as a share of the window, becomes one more feature.
        """
        batch, length, n, _ = points.shape
        times = torch.arange(length, dtype=torch.int32, device=points.device).repeat(batch, n)
        points, features = (part.transpose(1, 2).flatten(1, 2) for part in (points, features))
        return cls(points, times, torch.cat([features, times[..., None] / length], 2))


class _OfPhi(nn.Module):
    """A linear map of φ. Its features are projected before they are gathered, once for each point."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(4, width, bias=False)
        self.sharing = nn.Linear(channels, width, bias=False)

    def forward(self, geometry: Tensor, features: Tensor, balls: Tensor) -> Tensor:
        values = self.geometry(geometry)
        return values + take(self.sharing(features), balls).to(values.dtype)


class ASTAConv(nn.Module):
    """Offsets enter in units of the smallest radius, and frame distances as a share of the window."""

    radii: Tensor
    corners: Tensor

    def __init__(self, channels: int, config: AstaConfig, frames: int) -> None:
        super().__init__()
        self.config = config
        widths = config.mlp if config.anchors else (*config.mlp, config.out)
        corners = TETRAHEDRON * config.radius[0] if config.anchors else torch.zeros(1, 3)
        self.register_buffer("corners", corners, persistent=False)
        # A core point lies just on the edge of its anchors' balls, and so outside. Rounding must not decide that.
        radii = torch.linspace(*config.radius, frames, device="cpu") * (1 - 1e-4)
        self.register_buffer("radii", radii, persistent=False)
        self.first = _OfPhi(channels, widths[0])
        self.mlp = nn.Sequential(NormReLU(widths[0]), *mlp(*widths))
        if config.attention:
            self.direct = _OfPhi(channels, widths[-1])
            self.attention = nn.Linear(widths[-1], widths[-1], bias=False)
            self.attention_norm = Norm(widths[-1])
        self.across = mlp(4 * widths[-1], config.out) if config.anchors else nn.Identity()

    def forward(self, window: Window, cores: Tensor, core_times: Tensor) -> Tensor:
        """The features (B, M, out) of core points (B, M, 3)."""
        anchors = (cores[:, :, None] + self.corners).flatten(1, 2)  # (B, A, 3)
        times = core_times[..., None].expand(-1, -1, len(self.corners)).flatten(1)
        balls = ops.window_query(window.points, window.times, anchors, times, self.radii, self.config.neighbours)
        found = balls[..., :1] >= 0
        balls = balls.clamp(min=0)
        places = take(torch.cat([window.points, window.times[..., None]], 2), balls)  # (B, A, K, 4)
        offsets = (places[..., :3] - anchors[:, :, None]) / self.config.radius[0]
        delays = (places[..., 3:] - times[..., None, None]).abs() / len(self.radii)
        phi = torch.cat([offsets, delays], 3) * found[..., None], window.features, balls
        hidden = self.mlp(self.first(*phi))
        if self.config.attention:
            pooled = (hidden * self.attention_norm(self.direct(*phi) + self.attention(hidden)).softmax(2)).sum(2)
        else:
            pooled = hidden.max(2).values
        return self.across((pooled * found).view(*core_times.shape, -1))


class AstaEncoder(nn.ModuleList):
    def __init__(self, channels: int, layers: Sequence[AstaDown], frames: int) -> None:
        widths = [channels, *(layer.out for layer in layers)]
        super().__init__(ASTAConv(width, layer, frames) for width, layer in zip(widths, layers, strict=False))
        self.cores = [layer.cores for layer in layers]

    def forward(self, window: Window) -> list[Window]:
        """The window and each layer's output. FPS runs once: deeper layers take a prefix of its order."""
        chosen = ops.farthest_points(window.points, self.cores[0]).long()
        points = window.points.take_along_dim(chosen[..., None], 1)
        times = window.times.take_along_dim(chosen, 1)
        levels = [window]
        for conv, count in zip(self, self.cores, strict=True):
            cores = points[:, :count], times[:, :count]
            levels.append(Window(*cores, conv(levels[-1], *cores)))
        return levels
