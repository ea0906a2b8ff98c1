"""Results for points, from above."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.pictures import draw
from pst_perception.stream.results import PointStep


def scan_figure(step: PointStep, classes: Sequence[str], truth: np.ndarray | None = None, title: str = "") -> Figure:
    """The input, the true labels or flow if they are given, and the prediction."""
    turn = OPTICAL_TO_BODY if "optical" in step.cloud.frame_id else np.eye(3)
    points = step.xyz @ turn.T
    ranges = np.linalg.norm(points[:, :2], axis=1)
    reach = float(np.quantile(ranges[np.isfinite(ranges) & (ranges > 0)], 0.93))
    colours = {"Input, by height": draw.height_colours(points)}
    for name, values in (("Truth", truth), ("Prediction", step.labels if step.flow is None else step.flow)):
        if values is not None:
            colours[name] = draw.label_colours(values, len(classes)) if classes else draw.flow_colours(values @ turn.T)
    return draw.panels({name: draw.top_view(points, one, reach) for name, one in colours.items()}, classes, title)
