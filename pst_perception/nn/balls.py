"""For layers that gather their neighbours in torch, and not in the fused kernel."""

from torch import Tensor

from pst_perception.nn.config import ConvConfig
from pst_perception.nn.pst import PSTConv


def gather_balls(values: Tensor, tubes: Tensor, balls: Tensor) -> Tensor:
    """Each ball's rows of `values` (F, N, C): (T, M, l, K, C)."""
    rows = tubes[:, None, :, None] * values.shape[1] + balls.clamp(min=0)
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def ball_offsets(config: ConvConfig, points: Tensor, anchors: Tensor, tubes: Tensor, balls: Tensor) -> Tensor:
    return (gather_balls(points, tubes, balls) - anchors[:, :, None, None]) / (config.offset_unit or config.radius)


class UnsharedConv(PSTConv):
    """It has no sharing kernel, and reads the points' own features."""

    def __init__(self, config: ConvConfig, in_order: bool) -> None:
        super().__init__(0, config, in_order)

    def prepare_streaming(self) -> None:
        """There is no displacement kernel to keep."""

    def project(self, features: Tensor | None) -> Tensor | None:
        return features if features is not None and features.shape[-1] else None
