"""PSTNet for action recognition."""

from torch import Tensor, nn

from pst_perception.nn.config import NetworkConfig
from pst_perception.nn.pst import PointNorm, PSTConv


class ActionNet(nn.Module):
    def __init__(self, config: NetworkConfig, outputs: int) -> None:
        super().__init__()
        self.config = config
        self.convs, self.activations = nn.ModuleList(), nn.ModuleList()
        channels = 3 if config.centroid_offsets else 0
        for number, layer in enumerate(config.layers, 1):
            self.convs.append(PSTConv(channels, layer, in_order=number > 1))
            if config.output_norm:
                self.activations.append(nn.Sequential(PointNorm(layer.out), nn.ReLU(inplace=True)))
            else:
                self.activations.append(nn.ReLU() if number < len(config.layers) else nn.Identity())
            channels = layer.out
        self.dropout = nn.Dropout(config.dropout)
        self.head = nn.Linear(channels, outputs)

    def forward(self, points: Tensor) -> Tensor:
        """Clips (B, L, N, 3), in metres, to logits (B, outputs)."""
        features = self.input_features(points)
        for conv, activation in zip(self.convs, self.activations, strict=True):
            points, features = conv(points, features)
            features = activation(features)
        assert features is not None
        return self.classify(self.pool_points(features))

    def input_features(self, points: Tensor) -> Tensor | None:
        return points - points.mean(-2, keepdim=True) if self.config.centroid_offsets else None

    def pool_points(self, features: Tensor) -> Tensor:
        """(..., M, C) to (..., C)."""
        return features.mean(-2) if self.config.point_pool == "mean" else features.max(-2).values

    def classify(self, frames: Tensor) -> Tensor:
        """(B, L', C) to logits."""
        return self.head(self.dropout(frames.max(1).values))
