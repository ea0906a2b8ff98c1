"""What describes a task. Training, scoring and drawing are imported when they are called, as a node needs none."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from pst_perception.io.outputs import Output
from pst_perception.stream.base import ModelStream, Result
from pst_perception.stream.model import AnyModel
from pst_perception.stream.settings import NODE_SETTINGS, AnyNodeSettings

if TYPE_CHECKING:
    from pst_perception.evaluation.scores import Score, ScoringData
    from pst_perception.pictures.recordings import Picture
    from pst_perception.training.run import Run, Trained, TrainingData

Parameters = dict[str, object]


class Line(NamedTuple):
    """Of `pst run`."""

    text: str = ""  # For the terminal, if it is news
    record: dict[str, object] | None = None  # For --jsonl, if it is a result


class Task(ABC, Generic[Result]):
    node: str  # The node that runs its models
    outputs: tuple[Output[Result], ...]
    scored_with_poses = True  # Unless the user says otherwise

    @property
    def settings(self) -> type[AnyNodeSettings]:
        return NODE_SETTINGS[self.node]

    def node_model(self, model: AnyModel, parameters: Parameters) -> tuple[AnyModel, Parameters]:
        """The model and the parameters with which the node runs `model`."""
        return model, parameters

    def catch_up(self, steps: list[Result]) -> list[Result]:
        """What a node that has fallen behind publishes of its results."""
        return steps

    @abstractmethod
    def lines(self, step: Result, classes: Sequence[str]) -> Iterator[Line]: ...

    @abstractmethod
    def train(self, recipe: Any, data: TrainingData, run: Run) -> Trained:
        """`recipe` is of the task's own kind."""

    @abstractmethod
    def score(self, stream: ModelStream[Result], data: ScoringData) -> Score: ...

    @abstractmethod
    def pictures(self) -> Mapping[str, Picture]:
        """By the names of `pst view --show`."""
