"""Results for points, from above."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.pictures import draw
from pst_perception.pictures.recordings import Excerpt
from pst_perception.stream.results import FlowStep, PointStep, SegmentationStep

SHOWN_SHARE = 0.93  # Of the points. The farthest would make the rest small.


def segmentation_figure(
    step: SegmentationStep, classes: Sequence[str], truth: np.ndarray | None = None, title: str = ""
) -> Figure:
    """The input, the true labels if they are given, and the prediction."""
    labels = {"Truth": truth, "Prediction": step.labels}
    colours = {name: draw.label_colours(one, len(classes)) for name, one in labels.items() if one is not None}
    return draw.panels(_top_views(step, colours), classes, title)


def flow_figure(step: FlowStep, truth: np.ndarray | None = None, title: str = "") -> Figure:
    """The input, the true flow if it is given, and the prediction."""
    flows = {"Truth": truth, "Prediction": step.flow}
    colours = {name: draw.flow_colours(one @ _upright(step).T) for name, one in flows.items() if one is not None}
    return draw.panels(_top_views(step, colours), (), title)


def save_segmentation_animation(excerpt: Excerpt, path: Path) -> None:
    _save_animation(excerpt, path, partial(segmentation_figure, classes=excerpt.stream.model.info.classes))


def save_flow_animation(excerpt: Excerpt, path: Path) -> None:
    _save_animation(excerpt, path, flow_figure)


def _save_animation(excerpt: Excerpt, path: Path, figure: Callable[..., Figure]) -> None:
    rate = excerpt.stream.rate
    stride = max(round(excerpt.every * rate), 1)
    steps = islice(excerpt.steps(), 0, None, stride)
    draw.save_gif((figure(step, title=f"{excerpt.seconds(step):.1f} s") for step in steps), path, stride / rate)


def _upright(step: PointStep) -> np.ndarray:
    return OPTICAL_TO_BODY if "optical" in step.cloud.frame_id else np.eye(3)


def _top_views(step: PointStep, colours: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    points = step.xyz @ _upright(step).T
    ranges = np.linalg.norm(points[:, :2], axis=1)
    reach = float(np.quantile(ranges[np.isfinite(ranges) & (ranges > 0)], SHOWN_SHARE))
    colours = {"Input, by height": draw.height_colours(points)} | colours
    return {name: draw.top_view(points, one, reach) for name, one in colours.items()}
