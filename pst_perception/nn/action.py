"""The action networks: clips (B, L, N, 3), in metres, to logits."""

from torch import Tensor, nn

from pst_perception.nn.asta import AstaEncoder, Window
from pst_perception.nn.blocks import Level, NormReLU, mlp
from pst_perception.nn.config import AstaAction, PstAction
from pst_perception.nn.variants import build_conv


class ActionNet(nn.Module):
    def __init__(self, width: int, outputs: int, dropout: float, centroid_offsets: bool) -> None:
        super().__init__()
        self.centroid_offsets = centroid_offsets
        self.dropout, self.head = nn.Dropout(dropout), nn.Linear(width, outputs)

    def forward(self, points: Tensor) -> Tensor:
        return self.classify(self.embed(points))

    def input_features(self, points: Tensor) -> Tensor:
        return points - points.mean(-2, keepdim=True) if self.centroid_offsets else points[..., :0]

    def layers(self, points: Tensor) -> list[Level]:
        """Each layer's points and features, as (B, L', M, ·)."""
        raise NotImplementedError

    def embed(self, points: Tensor) -> Tensor:
        """The clips' features (B, C) before the last layer."""
        raise NotImplementedError

    def classify(self, embedding: Tensor) -> Tensor:
        return self.head(self.dropout(embedding))


class PstActionNet(ActionNet):
    def __init__(self, config: PstAction, outputs: int) -> None:
        super().__init__(config.layers[-1].out, outputs, config.dropout, config.centroid_offsets)
        self.config = config
        self.convs, self.activations = nn.ModuleList(), nn.ModuleList()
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
        levels = [(points, self.input_features(points))]
        for conv, activation in zip(self.convs, self.activations, strict=True):
            points, features = conv(*levels[-1])
            levels.append((points, activation(features)))
        return levels[1:]

    def embed(self, points: Tensor) -> Tensor:
        return self.pool_points(self.layers(points)[-1][1]).max(1).values

    def pool_points(self, features: Tensor) -> Tensor:
        """(..., M, C) to (..., C)."""
        return features.mean(-2) if self.config.point_pool == "mean" else features.max(-2).values


class AstaActionNet(ActionNet):
    def __init__(self, config: AstaAction, frames: int, outputs: int) -> None:
        super().__init__(config.hidden, outputs, config.dropout, config.centroid_offsets)
        self.flatten, last = config.point_pool == "flatten", config.layers[-1]
        self.encoder = AstaEncoder(1 + 3 * config.centroid_offsets, config.layers, frames)
        self.hidden = mlp(last.out * (last.cores if self.flatten else 1), config.hidden)

    def layers(self, points: Tensor) -> list[Level]:
        levels = self.encoder(Window.merge(points, self.input_features(points)))
        return [(level.points[:, None], level.features[:, None]) for level in levels[1:]]

    def embed(self, points: Tensor) -> Tensor:
        features = self.layers(points)[-1][1][:, 0]
        return self.hidden(features.flatten(1) if self.flatten else features.max(1).values)
