"""The colours of classes and tracks, alike in messages, pictures and reports."""

import colorsys

Colour = tuple[float, float, float]
GREY: Colour = (0.7, 0.7, 0.7)
GOLDEN_RATIO = 0.618  # Of a turn of the hue


def colour(index: int) -> Colour:
    """Neighbouring numbers get hues far apart."""
    return colorsys.hsv_to_rgb(index * GOLDEN_RATIO % 1, 0.75, 0.9)
