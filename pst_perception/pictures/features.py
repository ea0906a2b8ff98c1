"""What an action network has learnt."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.io.colours import colour
from pst_perception.io.truth import bag_spans
from pst_perception.pictures.draw import save_png
from pst_perception.pictures.recordings import Excerpt
from pst_perception.stream.activations import layer_strengths
from pst_perception.stream.model import ActionModel
from pst_perception.stream.results import Prediction

COLUMNS = 5
MIN_SPANS = 4  # For a t-SNE


def save_activations(excerpt: Excerpt, path: Path) -> None:
    """Of the surest result."""
    predictions = (one for step in excerpt.steps() for one in step.predictions)
    surest = max(predictions, key=lambda one: one.scores.max(), default=None)
    if surest is None:
        raise PstError(f"the model gave no result: {excerpt.stream.health.status}")
    save_png(activation_figure(excerpt.stream.model, surest), path)


def save_embeddings(excerpt: Excerpt, path: Path) -> None:
    """Of each labelled span, the window that is nearest to its middle."""
    (spans,) = bag_spans([excerpt.bag], excerpt.topic, [excerpt.labels] if excerpt.labels else [])
    misses = np.full(len(spans), np.inf)
    embeddings = {}
    for one in (one for step in excerpt.steps() for one in step.predictions):
        time = (one.window_start + one.stamp) / 2 / SECOND
        for number, span in enumerate(spans):
            miss = abs(time - (span.start + span.end) / 2)
            if span.start <= time <= span.end and miss < misses[number] and span.is_about(one.person):
                misses[number] = miss
                embeddings[number] = one.embedding
    if len(embeddings) < MIN_SPANS:
        raise PstError(f"a t-SNE needs {MIN_SPANS} labelled spans with a result, and there are {len(embeddings)}")
    labels = [spans[number].label for number in embeddings]
    save_png(embedding_figure(np.stack(list(embeddings.values())), labels), path)


def activation_figure(model: ActionModel, prediction: Prediction) -> Figure:
    """A row for each layer: the L1 norm of its features, on the points of frames across the window."""
    levels = layer_strengths(model, prediction.window)
    window = np.stack(prediction.window)
    figure = Figure((1.7 * COLUMNS + 1, 1.9 * len(levels) + 0.4), layout="constrained")
    grid = figure.subplots(len(levels), COLUMNS, sharex=True, sharey=True, squeeze=False)
    for number, (row, (points, strengths)) in enumerate(zip(grid, levels, strict=True), 1):
        for axes, frame in zip(row, np.linspace(0, len(points) - 1, COLUMNS).round().astype(int), strict=True):
            # The frame that the anchors were taken from holds the first of them.
            behind = window[np.linalg.norm(window - points[frame, 0], axis=2).min(1).argmin()]
            axes.scatter(-behind[:, 1], behind[:, 2], s=2, c="#ddd")
            size = np.clip(2000 / points.shape[1], 10, 70)
            dots = axes.scatter(
                -points[frame, :, 1], points[frame, :, 2], size, strengths[frame], cmap="plasma", vmin=0, vmax=1
            )
            axes.set(aspect="equal", xticks=[], yticks=[])
        row[0].set_ylabel(f"Layer {number}")
    figure.colorbar(dots, ax=grid, shrink=0.3, label="Activation, from the layer's least to its most")
    figure.suptitle(f"{prediction.label} {prediction.score:.2f}; time runs to the right")
    return figure


def embedding_figure(features: np.ndarray, labels: Sequence[str]) -> Figure:
    """A t-SNE of the videos' features (V, C)."""
    from sklearn.manifold import TSNE  # Slow to import

    places = TSNE(perplexity=min(20, len(features) / 3), random_state=0).fit_transform(features)
    figure = Figure((9, 6.5), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(dict.fromkeys(labels)):
        x, y = places[np.array(labels) == name].T
        axes.scatter(x, y, s=26, color=colour(index), marker="o^sD"[index % 4], label=name)
    axes.set(xticks=[], yticks=[], title="t-SNE of the videos' features")
    figure.legend(loc="outside right center", frameon=False)
    return figure
