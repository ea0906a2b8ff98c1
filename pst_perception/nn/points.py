"""The networks that give each point of a window's newest frame a result: class logits, or flow.

Each frame (B, L, N, 3) is given about its own sensor, and `origins` (B, L, 3) says where that stood, from
the newest. So what `encode` makes of one frame holds in every window that contains it.
"""

import torch
from torch import Tensor, nn

from pst_perception.nn.asta import ASTAConv, AstaEncoder, Window
from pst_perception.nn.blocks import Level, NormReLU, mlp
from pst_perception.nn.config import AstaPoints, PstPoints
from pst_perception.nn.transposed import PSTTransposed
from pst_perception.nn.variants import build_conv


class PerPointNet(nn.Module):
    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, outputs)

    def forward(self, points: Tensor, features: Tensor, origins: Tensor) -> Tensor:
        """(B, N, outputs)."""
        *lower, top = self.encode(points, features)
        return self.decode([(points[:, -1:], features[:, -1:]) for points, features in lower], top, origins)

    def encode(self, points: Tensor, features: Tensor) -> list[Level]:
        """The input, then the output of each layer that looks at one frame at a time."""
        return [(points, features)]

    def decode(self, lower: list[Level], top: Level, origins: Tensor) -> Tensor:
        """From the last of `encode`'s levels for all frames, and the lower ones for the newest."""
        features = self._decode([*lower, (top[0] + origins[:, :, None], top[1])])
        return self.head(self.dropout(features))

    def _decode(self, levels: list[Level]) -> Tensor:
        raise NotImplementedError


class PstPerPointNet(PerPointNet):
    def __init__(self, config: PstPoints, channels: int, outputs: int) -> None:
        super().__init__(config.transposed[-1].out, outputs, config.dropout)
        self.stem = config.stem
        self.input_layers = mlp(channels, *config.input_layers)
        widths = [(channels, *config.input_layers)[-1], *(layer.out for layer in config.layers)]
        self.convs = nn.ModuleList(
            build_conv(widths[i], layer, config.in_order or i > 0) for i, layer in enumerate(config.layers)
        )
        self.activations = nn.ModuleList(map(NormReLU, widths[1:]))
        self.ups = nn.ModuleList()
        channels = widths.pop()
        for layer in config.transposed:
            self.ups.append(PSTTransposed(channels, widths.pop(), layer))
            channels = layer.out
        self.up_activations = nn.ModuleList(NormReLU(layer.out) for layer in config.transposed)
        self.lengths = [layer.length for layer in config.transposed]

    def encode(self, points: Tensor, features: Tensor) -> list[Level]:
        return self._descend([(points, self.input_layers(features))], self.stem)

    def _descend(self, levels: list[Level], depth: int) -> list[Level]:
        for number in range(len(levels) - 1, depth):
            points, features = self.convs[number](*levels[-1])
            levels.append((points, self.activations[number](features)))
        return levels

    def _decode(self, levels: list[Level]) -> Tensor:
        anchors, features = self._descend(levels, len(self.convs)).pop()
        for up, activation, length in zip(self.ups, self.up_activations, self.lengths, strict=True):
            if len(levels) <= self.stem:
                anchors = anchors[:, -1:]
                features = features[:, -1:]
            points, skip = (part[:, -length(anchors.shape[1]) :] for part in levels.pop())
            anchors, features = points, activation(up(anchors, features, points, skip))
        return features[:, -1]


class AstaPerPointNet(PerPointNet):
    def __init__(self, config: AstaPoints, frames: int, channels: int, outputs: int) -> None:
        super().__init__(config.decoder[-1].joined, outputs, config.dropout)
        self.frames = frames
        widths = [channels + 1, *(layer.out for layer in config.layers)]
        self.encoder = AstaEncoder(widths[0], config.layers, frames)
        self.ups = nn.ModuleList()
        self.joins = nn.ModuleList()
        channels = widths.pop()
        for layer in config.decoder:
            self.ups.append(ASTAConv(channels, layer, frames))
            self.joins.append(mlp(layer.out + widths.pop(), layer.joined))
            channels = layer.joined

    def _decode(self, levels: list[Level]) -> Tensor:
        whole, *windows, coarse = self.encoder(Window.merge(*levels[0]))
        newest = Window(*(part[:, self.frames - 1 :: self.frames] for part in whole))
        for up, join, fine in zip(self.ups, self.joins, [*windows[::-1], newest], strict=True):
            features = torch.cat([up(coarse, fine.points, fine.times), fine.features], 2)
            coarse = fine._replace(features=join(features))
        return coarse.features
