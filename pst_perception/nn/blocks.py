"""What the layers share. Features are channels-last."""

import torch
from torch import Tensor, nn

from pst_perception import ops

Level = tuple[Tensor, Tensor]  # Points (..., 3) and their features (..., C)


class Norm(nn.BatchNorm1d):
    """BatchNorm over the last axis."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.flatten(0, -2)).view(features.shape)


class NormReLU(Norm):
    def forward(self, features: Tensor) -> Tensor:
        return nn.BatchNorm1d.forward(self, features.flatten(0, -2)).relu_().view(features.shape)


def mlp(channels: int, *widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in widths:
        layers += [nn.Linear(channels, width, bias=False), NormReLU(width)]
        channels = width
    return nn.Sequential(*layers)


def take(values: Tensor, indices: Tensor) -> Tensor:
    """The rows `indices` (B, ...) of `values` (B, N, C): (B, ..., C)."""
    rows = indices.flatten(1)[..., None]
    return ops.interpolate(values, rows, torch.ones_like(rows, dtype=torch.float32)).unflatten(1, indices.shape[1:])


def three_nn_interpolate(points: Tensor, features: Tensor, queries: Tensor) -> Tensor:
    """Features (F, M, C) at `queries`: the mean of the three nearest points', weighted by 1/d."""
    return ops.interpolate(features, *three_nn_weights(points, queries))


def three_nn_weights(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """For that: the indices and the weights, (F, M, 3)."""
    indices, squared = ops.nearest_three(points, queries)
    weights = squared.sqrt_().add_(1e-8).reciprocal_()
    first, second, third = weights.split(1, 2)  # A sum along so short an axis is slow.
    return indices, weights.div_(first + second + third)
