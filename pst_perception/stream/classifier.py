"""From embeddings to labels."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from pst_perception.stream.model import ActionModel
from pst_perception.stream.results import Prediction
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import IDLE, UNKNOWN
from pst_perception.stream.windows import Advance


class Classifier:
    """The network's last layer, on the CPU."""

    def __init__(self, model: ActionModel) -> None:
        self.info = model.info
        self._head = deepcopy(model.network.head).cpu()

    @torch.inference_mode()
    def classify(self, due: Sequence[Advance], embeddings: list[Tensor], settings: ActionSettings) -> list[Prediction]:
        if not due:
            return []
        scores, background = self.info.probabilities(self._head(torch.stack(embeddings)))
        return [
            self._predict(one, embeddings[row].numpy(), scores[row].numpy(), background[row].numpy(), settings)
            for row, one in enumerate(due)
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
