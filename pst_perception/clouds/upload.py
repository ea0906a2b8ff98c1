"""A message's points or pixels go to the device as the bytes that they are, and are decoded there."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.cloud import Cloud, thinned


def uploaded_xyz(cloud: Cloud, limit: int, device: torch.device) -> Tensor:
    """As `cloud.xyz`."""
    if device.type == "cpu":
        return torch.from_numpy(cloud.xyz(limit))
    layout = dict(cloud.points.dtype.fields or ())
    return _decoded(thinned(cloud.points, limit), [layout[axis][:2] for axis in "xyz"], device).T


def uploaded_pixels(pixels: np.ndarray, limit: int, device: torch.device) -> Tensor:
    """(N,), thinned as points are."""
    if device.type == "cpu":
        return torch.from_numpy(thinned(pixels, limit).astype(np.float32).ravel())
    return _decoded(thinned(pixels, limit), [(pixels.dtype, 0)], device)[0]


def _decoded(records: np.ndarray, fields: Sequence[tuple[np.dtype, int]], device: torch.device) -> Tensor:
    """A row of float32 for each field, which has a type and an offset."""
    packed = np.ascontiguousarray(records).reshape(-1).view(np.uint8)
    uploaded = torch.tensor(packed, device=device).view(records.size, records.itemsize)
    rows = []
    for kind, offset in fields:
        own = uploaded[:, offset : offset + kind.itemsize]
        own = own.clone() if kind.isnative else own.flip(1)
        rows.append(own.flatten().view(getattr(torch, kind.name)).float())
    return torch.stack(rows)
