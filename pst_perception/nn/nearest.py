"""The first layer of the shipped `action`."""

import torch
from torch import Tensor, nn

from pst_perception import ops
from pst_perception.nn.balls import UnsharedConv, ball_offsets, gather_balls
from pst_perception.nn.blocks import NormReLU, mlp
from pst_perception.nn.config import ConvConfig


class NearestConv(UnsharedConv):
    """In each frame of a tube, the anchor's three nearest points give one mean offset, however far they are.

    An MLP reads the offsets, their lengths and the anchor's own features. It sees how a place moves and little of
    its shape, so it learns the action rather than the performer. `radius` is only the offsets' unit.
    """

    def __init__(self, channels: int, config: ConvConfig, in_order: bool = False) -> None:
        super().__init__(config, in_order)
        self.first = mlp(4 * config.frames + channels, config.mid)
        self.displacement = nn.Linear(config.mid, config.mid, bias=False)
        self.norm = NormReLU(config.mid)
        self.temporal = nn.Linear(config.mid, config.out, bias=False)

    def balls(self, points: Tensor, anchors: Tensor, tubes: Tensor) -> Tensor:
        nearest = [ops.nearest_three(points.index_select(0, frames), anchors)[0] for frames in tubes.T]
        return torch.stack(nearest, 2)

    def spatial(
        self, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor, projected: Tensor | None
    ) -> Tensor:
        offsets = ball_offsets(self.config, points, anchors, tubes, balls).mean(3)
        inputs = [offsets.flatten(2), offsets.norm(dim=3)]
        if projected is not None:
            own = slice(self.config.anchor_frame, self.config.anchor_frame + 1)
            inputs.append(gather_balls(projected, tubes[:, own], balls[:, :, own, :1]).flatten(2))
        return self.displacement(self.first(torch.cat(inputs, 2)))
