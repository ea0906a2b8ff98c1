"""Scoring segmentation against the clouds' own `label` field, on all points."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from pst_perception.clouds.cloud import NO_LABEL, NO_OBJECT, OBJECT_CLASSES
from pst_perception.errors import PstError
from pst_perception.evaluation.scores import NO_RESULT, Score, ScoringData
from pst_perception.evaluation.tables import Figures, Table, show
from pst_perception.pictures.scans import segmentation_figure
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import SegmentationStep


def class_iou(confusion: np.ndarray, also_false: np.ndarray | int = 0) -> np.ndarray:
    """Rows are the true classes. Columns are the predicted ones, and perhaps one more for no result."""
    right = confusion.diagonal()
    return right / (confusion.sum(1) + confusion.sum(0)[: len(right)] + also_false - right).clip(1)


class SegmentationScore:
    """`names` are the data's classes. Without them, its labels are taken to be the model's."""

    def __init__(self, classes: Sequence[str], names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in classes]:
            raise PstError(f"the model has no class '{missing[0]}'. It has: {', '.join(classes)}")
        self.classes = classes
        self.table = np.array([classes.index(name) for name in names or classes])
        self.confusion = np.zeros((len(classes), len(classes) + 1), int)
        self.on_no_object = np.zeros(len(classes) + 1, int)  # How the points of NO_OBJECT were labelled

    def add(self, step: SegmentationStep) -> np.ndarray:
        """Returns the true labels."""
        given = step.cloud.field("label").astype(float)
        count = len(self.classes)
        known = (given >= 0) & (given != NO_LABEL) & (given != NO_OBJECT)
        self.on_no_object += np.bincount(step.labels[given == NO_OBJECT].clip(max=count), minlength=count + 1)
        if (given[known] >= len(self.table)).any():
            raise PstError(f"a cloud has the label {given[known].max():.0f}, but there are {len(self.table)} classes")
        truth = np.full(len(given), NO_LABEL)
        truth[known] = self.table[given[known].astype(int)]
        known &= np.isfinite(step.xyz).all(1) & step.xyz.any(1)
        cells = truth[known] * (count + 1) + step.labels[known].clip(max=count)
        self.confusion += np.bincount(cells, minlength=self.confusion.size).reshape(self.confusion.shape)
        return truth

    def figures(self) -> Figures:
        right = self.confusion.diagonal()
        points = self.confusion.sum(1)
        if not points.any():
            raise PstError("no point with a label got a result")
        iou = class_iou(self.confusion, self.on_no_object[:-1] * np.isin(self.classes, OBJECT_CLASSES))
        return {
            "miou": iou[points > 0].mean(),
            "point_accuracy": right.sum() / points.sum(),
            "classes": {
                name: {"iou": iou[i] if points[i] else None, "points": int(points[i])}
                for i, name in enumerate(self.classes)
            },
            "confusion": {"columns": [*self.classes, NO_RESULT], "rows": self.confusion.tolist()},
        }


def score_segmentation(stream: ModelStream[SegmentationStep], data: ScoringData) -> Score:
    names, steps = data.run_scans(stream, flow=False)
    score = SegmentationScore(stream.model.info.classes, names)
    first_and_last: list[partial[Figure]] = []
    for step in steps:
        title = "The last result" if first_and_last else "The first result"
        first_and_last[1:] = [partial(segmentation_figure, step, score.classes, score.add(step), title)]
    figures = score.figures()
    return Score(figures, *_tables(figures), pictures=first_and_last)


def _tables(figures: Figures) -> tuple[Table, dict[str, str]]:
    rows = []
    seen = []
    for name, one in figures["classes"].items():
        if one["iou"] is not None:
            seen.append(one["iou"])
        rows.append([name, f"{one['points']:,}", show(one["iou"]), show(float(np.mean(seen)) if seen else None)])
    summary = {"mIoU": show(figures["miou"]), "Points right": show(figures["point_accuracy"])}
    return Table("Classes", ["Class", "Points", "IoU", "Mean down to here"], rows), summary
