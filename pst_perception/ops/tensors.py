"""Faster forms of what torch does slowly on the CPU."""

import torch
from torch import Tensor


def planar(points: Tensor) -> Tensor:
    """From (N, D) to contiguous (D, N). A transposing copy takes three times as long."""
    return torch.stack(points.unbind(1))


def asinh(values: Tensor) -> Tensor:
    """Torch's own isn't vectorised."""
    return (values.abs() + (values * values + 1).sqrt()).log().copysign(values)
