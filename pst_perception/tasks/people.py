"""Where the people are. A detector runs, is scored and is drawn inside the action stream."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pst_perception.stream.model import AnyModel, load_model
from pst_perception.tasks.action import ActionTask
from pst_perception.tasks.task import Parameters

if TYPE_CHECKING:
    from pst_perception.training.recipe import PeopleRecipe
    from pst_perception.training.run import Run, Trained, TrainingData


class PeopleTask(ActionTask):
    def node_model(self, model: AnyModel, parameters: Parameters) -> tuple[AnyModel, Parameters]:
        action_model = load_model(str(parameters.get("model", "action")), task="action")
        return action_model, parameters | {"people_model": model.name}

    def train(self, recipe: PeopleRecipe, data: TrainingData, run: Run) -> Trained:  # type: ignore[override]
        from pst_perception.training.people import train

        return train(recipe, data.paths, run)
