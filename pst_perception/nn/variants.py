"""The layer for each `variant` of a PST convolution."""

from pst_perception.nn import ablations
from pst_perception.nn.config import ConvConfig, Variant
from pst_perception.nn.nearest import NearestConv
from pst_perception.nn.pst import PSTConv

LAYERS: dict[Variant, type[PSTConv]] = {
    "full": PSTConv,
    "nearest": NearestConv,
    "displacement": ablations.DisplacementConv,
    "sharing": ablations.SharingConv,
    "entangled": ablations.EntangledConv,
    "pointconv": ablations.PointConv,
    "tracked": ablations.TrackedConv,
}


def build_conv(channels: int, config: ConvConfig, in_order: bool = False) -> PSTConv:
    return LAYERS[config.variant](channels, config, in_order)
