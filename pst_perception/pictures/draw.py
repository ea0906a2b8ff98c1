"""Clouds as images, and images as files. Points have x ahead, y left and z up."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from pst_perception.errors import PstError
from pst_perception.files import replacing
from pst_perception.io.colours import colour

rcParams["text.parse_math"] = False  # Class names stay text.
CLOSE_UP_M = 2.5, 1.9  # Its height and width: room for raised and outstretched arms
BODY_AREA_M2 = 0.6  # As a camera sees it


def _paint(
    pixels: np.ndarray, nearness: np.ndarray, colours: np.ndarray, shape: tuple[int, int], dot: int
) -> np.ndarray:
    """Dots at `pixels` (N, 2), as column and row, on white; the nearer ones over the farther."""
    image = np.ones((shape[0] + dot, shape[1] + dot, 3), np.float32)
    order = nearness.argsort()
    order = order[((pixels[order] >= 0) & (pixels[order] < shape[::-1])).all(1)]
    (columns, rows) = pixels[order].astype(int).T
    (down, right) = np.divmod(np.arange(dot * dot), dot)
    image[rows[:, None] + down, columns[:, None] + right] = colours[order, None, :3]
    return image[: shape[0], : shape[1]]


@dataclass(frozen=True)
class FrontView:
    """What a camera at the origin sees, framed to hold some points and coloured by their distance."""

    centre: np.ndarray
    scale: float
    depths: np.ndarray
    width: int

    @classmethod
    def of(cls, points: np.ndarray, width: int) -> "FrontView":
        ahead = np.concatenate([points[points[:, 0] > 0.1], [[3, 0, 0]]])
        low, high = np.quantile(-ahead[:, 1:] / ahead[:, :1], [0.002, 0.998], axis=0)
        depths = np.quantile(ahead[:, 0], [0.01, 0.99]) + np.array([-0.5, 0.3])
        margin = 1.5 if np.ptp(depths) < 2 else 1  # A cut-out person needs room for their arms.
        return cls((low + high) / 2, width / max(margin * np.max((high - low) * [1, 4 / 3]), 0.5), depths, width)

    def project(self, points: np.ndarray) -> np.ndarray:
        slopes = -points[:, 1:] / points[:, :1].clip(0.1)
        return (slopes - self.centre) * self.scale + [self.width / 2, self.width * 3 / 8]

    def image(self, points: np.ndarray) -> np.ndarray:
        return self._draw(points, colormaps["magma"](self._nearness(points)))

    def masks(self, points: np.ndarray, people: dict[int, np.ndarray]) -> np.ndarray:
        """The scene in grey, and over it each track's points in a colour of its own."""
        colours = [np.outer(0.15 + 0.7 * self._nearness(points), np.ones(3))]
        colours += [np.outer(0.6 + 0.4 * self._nearness(own), colour(track)) for track, own in people.items()]
        in_front = (0.98 * own for own in people.values())
        return self._draw(np.concatenate([points, *in_front]), np.concatenate(colours))

    def _nearness(self, points: np.ndarray) -> np.ndarray:
        return np.interp(points[:, 0], self.depths, (0.95, 0.1))

    def _draw(self, points: np.ndarray, colours: np.ndarray) -> np.ndarray:
        ahead = points[:, 0] > 0.1
        shape = (self.width * 3 // 4, self.width)
        return _paint(self.project(points[ahead]), -points[ahead, 0], colours[ahead], shape, 1 + self.width // 200)


def close_up(scene: np.ndarray, person: np.ndarray, width: int) -> np.ndarray:
    """A portrait of the `person`'s points, always at one scale, before the `scene` in pale grey."""
    centre = (person.min(0) + person.max(0)) / 2
    ahead = centre / np.linalg.norm(centre)
    left = np.cross([0, 0, 1], ahead) + np.array([0, 1e-9, 0])
    left /= np.linalg.norm(left)
    points = np.concatenate([scene, 0.98 * person]) @ np.stack([ahead, left, np.cross(ahead, left)], 1)
    distance = np.linalg.norm(centre)
    behind = points[:, 0] - distance
    pale = np.outer(np.interp(behind[: len(scene)], (-1, 3), (0.75, 0.97)), np.ones(3))
    own = colormaps["magma"](np.interp(behind[len(scene) :], (-0.7, 0.3), (0.9, 0.15)))[:, :3]
    shape = round(width * CLOSE_UP_M[0] / CLOSE_UP_M[1]), width
    pixels_a_metre = width / CLOSE_UP_M[1]
    pixels = -points[:, 1:] / points[:, :1].clip(0.1) * distance * pixels_a_metre + np.array(shape[::-1]) / 2
    dot = int(np.clip(1 + 1.3 * np.sqrt(BODY_AREA_M2 / len(person)) * pixels_a_metre, 2, 6))
    seen = points[:, 0] > 0.1
    return _paint(pixels[seen], -points[seen, 0], np.concatenate([pale, own])[seen], shape, dot)


def top_view(points: np.ndarray, colours: np.ndarray, reach: float, width: int = 500) -> np.ndarray:
    """From above, with x to the right and `reach` metres on each side."""
    seen = np.isfinite(points).all(1)
    pixels = (points[seen, :2] * [1, -1] / reach + 1) * width / 2
    return _paint(pixels, points[seen, 2], colours[seen], (width, width), 1 + width // 400)


def annotated(image: np.ndarray, title: str, boxes: Iterable[tuple[np.ndarray, str]]) -> Figure:
    """With boxes, each as its two corners (2, 2) in pixels and a label."""
    height, width, _ = image.shape
    figure = Figure((width / 100, (height + 28) / 100), dpi=100)
    axes = figure.add_axes((0, 0, 1, height / (height + 28)))
    axes.imshow(image)
    axes.set_axis_off()
    for corners, label in boxes:
        (left, top) = corners.min(0)
        (right, bottom) = corners.max(0)
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color="#19c37d", linewidth=1.5))
        axes.text(
            (left + right) / 2,
            max(top - 5, 16),
            label,
            ha="center",
            va="bottom",
            bbox={"fc": "white", "lw": 0, "pad": 2},
        )
    figure.text(0.5, 1 - 14 / (height + 28), title, ha="center", va="center")
    return figure


def png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    return file.getvalue()


def save_png(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(png(figure))


def save_gif(figures: Iterable[Figure], path: Path, seconds: float) -> None:
    """`seconds` for each figure."""
    frames = []
    for figure in figures:
        (canvas := FigureCanvasAgg(figure)).draw()
        frames.append(
            Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
        )
    if not frames:
        raise PstError("there is no result to draw")
    with replacing(path) as scratch:
        frames[0].save(scratch, "GIF", save_all=True, append_images=frames[1:], duration=1000 * seconds, loop=0)
