"""From embeddings to labels."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from pst_perception.stream.embedder import Embedded
from pst_perception.stream.model import ActionModel
from pst_perception.stream.results import Prediction
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import IDLE, UNKNOWN, spread_background
from pst_perception.stream.windows import Advance


class Classifier:
    """The network's last layer and the taught gestures, on the CPU."""

    def __init__(self, model: ActionModel) -> None:
        self.info = model.info
        self._head = deepcopy(model.network.head).cpu()
        self._memory = model.network.memory and deepcopy(model.network.memory).cpu()

    @torch.inference_mode()
    def probabilities(self, embeddings: Tensor) -> Tensor:
        """Of the classes, and then of idle and unknown: (B, classes + 2)."""
        probabilities = self.info.named_probabilities(self._head(embeddings))
        return self._memory(embeddings, probabilities) if self._memory else probabilities

    def forget(self, exemplars: slice) -> None:
        if self._memory:
            self._memory.exemplars[exemplars] = 0

    def classify(self, embedded: Sequence[Embedded], settings: ActionSettings) -> list[Prediction]:
        """One prediction for each advance that is due."""
        due = [(advance, embedding) for advance, embedding in embedded if embedding is not None]
        if not due:
            return []
        scores, background = spread_background(self.probabilities(torch.stack([embedding for _, embedding in due])))
        return [
            self._predict(advance, embedding.numpy(), scores[row].numpy(), background[row].numpy(), settings)
            for row, (advance, embedding) in enumerate(due)
        ]

    def _predict(
        self, due: Advance, embedding: np.ndarray, scores: np.ndarray, background: np.ndarray, settings: ActionSettings
    ) -> Prediction:
        label = self.info.classes[scores.argmax()]
        score = float(scores.max())
        stillness = float(background[0])
        if score < settings.min_score:
            is_still = self.info.background and stillness >= settings.idle_score
            label, score = (IDLE, stillness) if is_still else (UNKNOWN, score)
        activity = 1 - float(background.sum())
        return Prediction(due.stamp, due.start, due.person, label, score, scores, activity, embedding, due.samples)
