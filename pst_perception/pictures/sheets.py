"""Contact sheets."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

WIDTH_INCHES = 15
CAPTION_INCHES = 0.24
TITLE_INCHES = 0.4


class Tile(NamedTuple):
    caption: str
    image: np.ndarray
    tags: Mapping[str, np.ndarray] = {}  # Texts, each above a place in pixels


def sheet(tiles: Sequence[Tile], first: float, columns: int, footer_inches: float = 0) -> Figure:
    """`first` is the recording's first stamp."""
    rows = -(-len(tiles) // columns)
    aspect = max(tile.image.shape[0] / tile.image.shape[1] for tile in tiles)
    row_inches = aspect * WIDTH_INCHES / columns + CAPTION_INCHES
    inches = rows * row_inches + TITLE_INCHES + footer_inches
    figure = Figure((WIDTH_INCHES, inches))
    figure.suptitle(f"Seconds from the first cloud, whose stamp is {first:.3f}", y=1 - 0.1 / inches)
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        bottom = footer_inches + (rows - row - 1) * row_inches
        axes = figure.add_axes(
            (column / columns, bottom / inches, 0.98 / columns, (row_inches - CAPTION_INCHES) / inches)
        )
        axes.imshow(tile.image)
        axes.set_title(tile.caption, fontsize=10, pad=2)
        axes.set_axis_off()
        for text, (x, y) in tile.tags.items():
            axes.text(
                x, max(y - 3, 14), text, ha="center", va="bottom", fontsize=9, bbox={"fc": "white", "lw": 0, "pad": 1}
            )
    return figure
