"""The action networks: clips (B, L, N, 3), in metres, to logits."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pst_perception.nn.asta import AstaEncoder, Window
from pst_perception.nn.blocks import Level, NormReLU, mlp
from pst_perception.nn.config import TIME_KERNEL, AstaAction, PstAction
from pst_perception.nn.memory import Memory
from pst_perception.nn.variants import build_conv

JOINT_COUNT = 15
JOINT_WIDTH = 256


def _mean(features: Tensor) -> Tensor:
    return features.mean(-2)


def _max(features: Tensor) -> Tensor:
    return features.max(-2).values


class ActionNet(nn.Module):
    def __init__(self, width: int, outputs: int, dropout: float, centroid_offsets: bool) -> None:
        super().__init__()
        self.centroid_offsets = centroid_offsets
        self.memory: Memory | None = None
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, outputs)

    def forward(self, points: Tensor) -> Tensor:
        return self.head(self.dropout(self.embed(points)))

    def input_features(self, points: Tensor) -> Tensor:
        return points - points.mean(-2, keepdim=True) if self.centroid_offsets else points[..., :0]

    def layers(self, points: Tensor) -> list[Level]:
        """Each layer's points and features, as (B, L', M, ·)."""
        raise NotImplementedError

    def embed(self, points: Tensor) -> Tensor:
        """The clips' features (B, C) before the last layer."""
        raise NotImplementedError


class PstActionNet(ActionNet):
    def __init__(self, config: PstAction, outputs: int) -> None:
        self.pools = {"mean": [_mean], "max": [_max], "both": [_mean, _max]}[config.point_pool]
        pooled = len(self.pools) * sum(layer.out for layer in config.layers[-config.pooled_layers :])
        widths = pooled, *config.time_layers
        super().__init__(widths[-1], outputs, config.dropout, config.centroid_offsets)
        self.config = config
        self.time_layers = nn.ModuleList(mlp(TIME_KERNEL * before, after) for before, after in pairwise(widths))
        if config.joints:
            self.joint_layer = mlp(pooled, JOINT_WIDTH)
            self.joint_head = nn.Linear(JOINT_WIDTH, 3 * JOINT_COUNT)
        self.convs = nn.ModuleList()
        self.activations = nn.ModuleList()
        channels = 3 * (config.centroid_offsets or config.positions)
        for number, layer in enumerate(config.layers, 1):
            self.convs.append(build_conv(channels, layer, in_order=number > 1))
            if config.output_norm:
                self.activations.append(NormReLU(layer.out))
            else:
                self.activations.append(nn.ReLU() if number < len(config.layers) else nn.Identity())
            channels = layer.out

    def input_features(self, points: Tensor) -> Tensor:
        return points if self.config.positions else super().input_features(points)

    def layers(self, points: Tensor) -> list[Level]:
        points = points[:, :: self.config.frame_step]
        levels = [(points, self.input_features(points))]
        for conv, activation in zip(self.convs, self.activations, strict=True):
            points, features = conv(*levels[-1])
            levels.append((points, activation(features)))
        return levels[1:]

    def embed(self, points: Tensor) -> Tensor:
        return self.pool_time(self.pool_points([features for _, features in self.layers(points)]))

    def pool_points(self, layers: Sequence[Tensor]) -> Tensor:
        """Each layer's features (..., M, ·) to one vector for each frame: (..., C)."""
        return torch.cat([pool(one) for one in layers[-self.config.pooled_layers :] for pool in self.pools], -1)

    def read_joints(self, frames: Tensor) -> Tensor:
        """Pooled frames (..., C) to joints (..., 15, 3), in metres from the frame's centroid."""
        return self.joint_head(self.joint_layer(frames)).unflatten(-1, (JOINT_COUNT, 3))

    def pool_time(self, frames: Tensor) -> Tensor:
        """(B, L, C) to (B, C')."""
        for layer in self.time_layers:
            frames = layer(frames.unfold(1, TIME_KERNEL, 1).flatten(2))
        return _max(frames)


class AstaActionNet(ActionNet):
    def __init__(self, config: AstaAction, frames: int, outputs: int) -> None:
        super().__init__(config.hidden, outputs, config.dropout, config.centroid_offsets)
        self.flatten = config.point_pool == "flatten"
        last = config.layers[-1]
        self.encoder = AstaEncoder(1 + 3 * config.centroid_offsets, config.layers, frames)
        self.hidden = mlp(last.out * (last.cores if self.flatten else 1), config.hidden)

    def layers(self, points: Tensor) -> list[Level]:
        levels = self.encoder(Window.merge(points, self.input_features(points)))
        return [(level.points[:, None], level.features[:, None]) for level in levels[1:]]

    def embed(self, points: Tensor) -> Tensor:
        features = self.layers(points)[-1][1][:, 0]
        return self.hidden(features.flatten(1) if self.flatten else _max(features))
