"""How each point moves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pst_perception.clouds.wire import SECOND
from pst_perception.io.outputs import FLOW_OUTPUTS
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import FlowStep
from pst_perception.tasks.task import Line, Task

if TYPE_CHECKING:
    from pst_perception.evaluation.scores import Score, ScoringData
    from pst_perception.pictures.recordings import Picture
    from pst_perception.training.recipe import PointRecipe
    from pst_perception.training.run import Run, Trained, TrainingData


class FlowTask(Task[FlowStep]):
    node = "flow"
    outputs = FLOW_OUTPUTS
    scored_with_poses = False  # As in the papers

    def lines(self, step: FlowStep, classes: Sequence[str]) -> Iterator[Line]:
        stamp = step.stamp / SECOND
        median = np.nanmedian(step.flow, axis=0).tolist()
        text = f"{stamp:.2f} s  median flow " + " ".join(f"{part:+.2f}" for part in median) + " m"
        yield Line(text, {"stamp": stamp, "points": len(step.flow), "median_flow": median})

    def train(self, recipe: PointRecipe, data: TrainingData, run: Run) -> Trained:
        from pst_perception.training.flow import FlowObjective
        from pst_perception.training.voxel_flow import VoxelFlowObjective

        return (VoxelFlowObjective if recipe.model.voxels else FlowObjective).train(recipe, data, run)

    def score(self, stream: ModelStream[FlowStep], data: ScoringData) -> Score:
        from pst_perception.evaluation.flow import score_flow

        return score_flow(stream, data)

    def pictures(self) -> Mapping[str, Picture]:
        from pst_perception.pictures import scans

        return {"sheet": scans.save_contact_sheet, "animation": scans.save_flow_animation}
