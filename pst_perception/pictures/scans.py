"""Scans and their results from above, with a scale and a key to the colours."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.io.colours import GREY, colour
from pst_perception.pictures import draw
from pst_perception.pictures.recordings import Excerpt
from pst_perception.pictures.sheets import Tile, sheet
from pst_perception.stream.results import FlowStep, PointStep, SegmentationStep

SHOWN_SHARE = 0.93  # Of the points. The farthest would make the rest small.
FULL_FLOW_M = 1.5  # A frame. So much has the full colour.
STILL_GREY = 0.55
HEIGHT_LABEL = "Height, m"
TILE_PIXELS = 320
FASTEST_FRAME_S = 0.1  # Of an animation


@dataclass(frozen=True)
class TopView:
    """It is framed to hold one scan, with x to the right and z up."""

    reach: float  # Metres on each side
    heights: ScalarMappable

    @classmethod
    def of(cls, points: np.ndarray) -> "TopView":
        valid = points[np.isfinite(points).all(1) & points.any(1)]
        reach = np.quantile(np.linalg.norm(valid[:, :2], axis=1), SHOWN_SHARE)
        low, high = np.quantile(valid[:, 2], [0.02, 0.99])
        return cls(float(np.ceil(reach + 1e-6)), ScalarMappable(Normalize(low, high), "viridis"))

    def by_height(self, points: np.ndarray) -> np.ndarray:
        return self.heights.to_rgba(np.nan_to_num(points[:, 2]))


def segmentation_figure(
    step: SegmentationStep,
    classes: Sequence[str],
    truth: np.ndarray | None = None,
    title: str = "",
    view: TopView | None = None,
) -> Figure:
    """The input, the true labels if they are given, and the prediction."""
    palette = np.array([*map(colour, range(len(classes))), GREY])
    labels = {"Truth": truth, "Prediction": step.labels}
    colours = {name: palette.take(one, 0, mode="clip") for name, one in labels.items() if one is not None}
    figure, _ = _panels(step, colours, title, view)
    keys = [Patch(color=rgb) for rgb in palette]
    columns = min(len(keys), 2 * len(colours) + 2)
    figure.legend(keys, [*classes, "no label"], loc="outside lower center", ncols=columns, frameon=False)
    return figure


def flow_figure(
    step: FlowStep, truth: np.ndarray | None = None, title: str = "", view: TopView | None = None
) -> Figure:
    """The input, the true flow if it is given, and the prediction."""
    flows = {"Truth": truth, "Prediction": step.flow}
    colours = {name: _flow_colours(_upright(step, one)) for name, one in flows.items() if one is not None}
    figure, last = _panels(step, colours, title, view)
    _draw_flow_key(last.inset_axes((1.22, 0.3, 0.4, 0.4)))
    return figure


def save_contact_sheet(excerpt: Excerpt, path: Path) -> None:
    tiles = []
    view = None
    for shot in excerpt.shots():
        view = view or TopView.of(shot.points)
        image = draw.top_view(shot.points, view.by_height(shot.points), view.reach, TILE_PIXELS)
        tiles.append(Tile(f"{excerpt.seconds(shot):.2f}", image))
    assert view  # There is a shot, or an error.
    figure = sheet(tiles, excerpt.first, columns=5, footer_inches=0.8)
    key = figure.add_axes((0.35, 0.5 / figure.get_figheight(), 0.3, 0.15 / figure.get_figheight()))
    label = f"{HEIGHT_LABEL}. Each picture is {2 * view.reach:g} m across, with the sensor in its middle."
    figure.colorbar(view.heights, key, orientation="horizontal", label=label)
    draw.save_png(figure, path)


def save_segmentation_animation(excerpt: Excerpt, path: Path) -> None:
    _save_animation(excerpt, path, partial(segmentation_figure, classes=excerpt.stream.model.info.classes))


def save_flow_animation(excerpt: Excerpt, path: Path) -> None:
    _save_animation(excerpt, path, flow_figure)


def _save_animation(excerpt: Excerpt, path: Path, figure: Callable[..., Figure]) -> None:
    seconds = max(excerpt.every, FASTEST_FRAME_S)

    def figures() -> Iterator[Figure]:
        view = None
        drawn = -np.inf
        for step in excerpt.steps():
            if abs(excerpt.seconds(step) - drawn) > 2 / 3 * seconds:  # Then the next scan would be farther off.
                drawn = excerpt.seconds(step)
                view = view or TopView.of(_upright(step, step.xyz))
                yield figure(step, title=f"{excerpt.seconds(step):.1f} s", view=view)

    draw.save_gif(figures(), path, seconds)


def _upright(step: PointStep, vectors: np.ndarray) -> np.ndarray:
    return vectors @ OPTICAL_TO_BODY.T if "optical" in step.cloud.frame_id else vectors


def _panels(step: PointStep, colours: dict[str, np.ndarray], title: str, view: TopView | None) -> tuple[Figure, Axes]:
    """The input by height, and a panel for each set of the points' colours. Returns the last panel too."""
    points = _upright(step, step.xyz)
    view = view or TopView.of(points)
    colours = {"Input": view.by_height(points)} | colours
    figure = Figure((3.6 * len(colours) + 1.6, 4.6), layout="constrained")
    panels = figure.subplots(1, len(colours), sharey=True)
    for axes, (name, own) in zip(panels, colours.items(), strict=True):
        axes.imshow(draw.top_view(points, own, view.reach), extent=(-view.reach, view.reach) * 2)
        axes.set(title=name, xlabel="m")
    figure.colorbar(view.heights, ax=panels[0], location="left", shrink=0.6, label=HEIGHT_LABEL)
    figure.suptitle(title)
    return figure, panels[-1]


def _flow_colours(flow: np.ndarray) -> np.ndarray:
    """The hue is the direction, and the strength the length."""
    x, y, _ = np.nan_to_num(flow).T
    strength = (np.hypot(x, y) / FULL_FLOW_M).clip(0, 1)[:, None]
    return colormaps["hsv"](np.arctan2(y, x) / (2 * np.pi) % 1)[:, :3] * strength + STILL_GREY * (1 - strength)


def _draw_flow_key(axes: Axes) -> None:
    steps = np.linspace(-FULL_FLOW_M, FULL_FLOW_M, 65)
    flow = np.stack(np.broadcast_arrays(steps, steps[:, None], 0), -1)
    image = _flow_colours(flow.reshape(-1, 3)).reshape(flow.shape)
    axes.imshow(image, origin="lower", extent=(-FULL_FLOW_M, FULL_FLOW_M, -FULL_FLOW_M, FULL_FLOW_M))
    axes.set_title("Flow, m a frame", fontsize=9)
    axes.tick_params(labelsize=8)
