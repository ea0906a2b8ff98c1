"""What each person is doing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from pst_perception.clouds.wire import SECOND
from pst_perception.io.outputs import ACTION_OUTPUTS
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import Step, newest_only
from pst_perception.tasks.task import Line, Task

if TYPE_CHECKING:
    from pst_perception.evaluation.scores import Score, ScoringData
    from pst_perception.pictures.recordings import Picture
    from pst_perception.training.recipe import ActionRecipe, MotionRecipe
    from pst_perception.training.run import Run, Trained, TrainingData


class ActionTask(Task[Step]):
    node = "action"
    outputs = ACTION_OUTPUTS

    def catch_up(self, steps: list[Step]) -> list[Step]:
        return newest_only(steps)

    def lines(self, step: Step, classes: Sequence[str]) -> Iterator[Line]:
        for one in step.predictions:
            scores = dict(zip(classes, one.scores.tolist(), strict=True))
            facts = {"track": one.person.track, "label": one.label, "score": one.score, "scores": scores}
            yield Line(record={"stamp": step.stamp / SECOND, **facts})
        for event in step.events:
            times = f"{event.start / SECOND:.2f} to {event.end / SECOND:.2f} s"
            yield Line(f"{times}  track {event.person.track}  {event.label}  {event.score:.2f}")

    def train(self, recipe: ActionRecipe | MotionRecipe, data: TrainingData, run: Run) -> Trained:
        from pst_perception.training import action, motion
        from pst_perception.training.recipe import MotionRecipe

        return motion.train(recipe, data, run) if isinstance(recipe, MotionRecipe) else action.train(recipe, data, run)

    def score(self, stream: ModelStream[Step], data: ScoringData) -> Score:
        from pst_perception.evaluation.action import score_actions
        from pst_perception.evaluation.people import score_rooms

        return score_rooms(stream, data) if data.has_rooms else score_actions(stream, data)

    def pictures(self) -> Mapping[str, Picture]:
        from pst_perception.pictures import features, recordings

        return {
            "sheet": recordings.save_contact_sheet,
            "people": recordings.save_people_sheet,
            "animation": recordings.save_action_animation,
            "activations": features.save_activations,
            "tsne": features.save_embeddings,
        }
