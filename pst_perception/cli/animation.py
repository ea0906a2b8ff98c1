"""The demo's animation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from pst_perception.files import replacing
from pst_perception.ros.demo import RATE, SHOT_EVERY, Shot


def animate(shots: Sequence[Shot], path: Path) -> None:
    """Depth images, with the node's box and label on them."""
    figure = Figure((4.8, 3.9), dpi=100)
    canvas, axes = FigureCanvasAgg(figure), figure.add_axes((0, 0, 1, 0.92))
    axes.set_axis_off()
    image = axes.imshow(shots[0].depth, cmap="magma_r", vmin=1.5, vmax=6)
    outline = axes.add_patch(Rectangle((0, 0), 0, 0, fill=False, color="white", linewidth=1.5))
    label = axes.text(0, 0, "", ha="center", va="bottom", bbox={"facecolor": "white", "linewidth": 0, "pad": 2})
    title = figure.text(0.5, 0.96, "", ha="center", va="center")
    frames = []
    for shot in shots:
        image.set_data(np.nan_to_num(shot.depth, nan=6))
        title.set_text(f"Simulated person, performing: {shot.action}")
        left, top, right, bottom = shot.box
        outline.set_bounds(left, top, right - left, bottom - top)  # type: ignore[attr-defined]
        label.set(text=shot.label, position=((left + right) / 2, max(top - 4, 14)))
        canvas.draw()
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(48))
    with replacing(path) as scratch:
        frames[0].save(
            scratch, "GIF", save_all=True, append_images=frames[1:], duration=1000 * SHOT_EVERY / RATE, loop=0
        )
