"""What each point is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pst_perception.clouds.wire import SECOND
from pst_perception.io.outputs import SEGMENTATION_OUTPUTS
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import SegmentationStep
from pst_perception.tasks.task import Line, Task

if TYPE_CHECKING:
    from pst_perception.evaluation.scores import Score, ScoringData
    from pst_perception.pictures.recordings import Picture
    from pst_perception.training.recipe import PointRecipe
    from pst_perception.training.run import Run, Trained, TrainingData


class SegmentationTask(Task[SegmentationStep]):
    node = "segmentation"
    outputs = SEGMENTATION_OUTPUTS

    def lines(self, step: SegmentationStep, classes: Sequence[str]) -> Iterator[Line]:
        stamp = step.stamp / SECOND
        counts = dict(zip(classes, np.bincount(step.labels, minlength=len(classes)).tolist(), strict=False))
        text = f"{stamp:.2f} s  " + "  ".join(f"{name} {count}" for name, count in counts.items())
        yield Line(text, {"stamp": stamp, "points": len(step.labels), "labels": counts})

    def train(self, recipe: PointRecipe, data: TrainingData, run: Run) -> Trained:
        from pst_perception.training.segmentation import SegmentationObjective
        from pst_perception.training.voxel_segmentation import VoxelSegmentationObjective

        return (VoxelSegmentationObjective if recipe.model.voxels else SegmentationObjective).train(recipe, data, run)

    def score(self, stream: ModelStream[SegmentationStep], data: ScoringData) -> Score:
        from pst_perception.evaluation.segmentation import score_segmentation

        return score_segmentation(stream, data)

    def pictures(self) -> Mapping[str, Picture]:
        from pst_perception.pictures import scans

        return {"sheet": scans.save_contact_sheet, "animation": scans.save_segmentation_animation}
