"""Farthest point sampling, beside each peer that is installed."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch

from pst_perception import ops
from pst_perception.bench.setting import TWIN, Call, Row, Setting, as_twin
from pst_perception.clouds.sampling import sample_points


def sampling(setting: Setting) -> Iterator[Row]:
    scan = setting.drive[0].cloud.xyz()
    for cloud, size, count in ((setting.person[0], 2048, 1024), (scan[np.isfinite(scan[:, 0])], 16384, 4096)):
        points = torch.from_numpy(sample_points(cloud, size, 0))[None].to(setting.device)
        ours = partial(ops.farthest_points, points, count)
        for peer, theirs in _peers(setting, points, count, ours):
            yield setting.row(f"FPS {size:,} → {count:,}", ours, peer, theirs)


def _peers(setting: Setting, points: torch.Tensor, count: int, ours: Call) -> Iterator[tuple[str, Call]]:
    if authors := setting.authors("pointnet2_utils"):
        yield "the authors' kernel", partial(authors.furthest_point_sample, points, count)
    else:
        yield TWIN, as_twin(ours)
    if find_spec("torch_fps"):
        mask = torch.ones_like(points[..., 0], dtype=torch.bool)
        fastest = {"random_start": False, "validate": False, "assume_finite": True}
        yield "torch-fps", partial(import_module("torch_fps").farthest_point_sampling, points, mask, count, **fastest)
    if find_spec("fpsample") and not setting.on_gpu:
        sample = partial(import_module("fpsample").bucket_fps_kdline_sampling, points[0].numpy(), count)
        calls = [partial(sample, height) for height in (3, 5, 7)]
        yield "fpsample, its best bucket size", min(calls, key=lambda call: np.median(setting.time(call)))
