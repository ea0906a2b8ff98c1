"""Taught gestures: embeddings of their windows, which new windows are compared with."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

NO_GESTURE = -1  # The label of an exemplar that leaves the decision to the network
MIN_SIMILARITY = 0.68  # The cosine at which an exemplar counts as much as the network's own answer
SOFTNESS = 0.03  # Of cosine, for a factor of e


class Memory(nn.Module):
    centre: Tensor  # (C,): the mean embedding of much motion
    exemplars: Tensor  # (E, C): directions from it
    labels: Tensor  # (E,): numbers among the classes, then idle and unknown; or NO_GESTURE

    def __init__(self, exemplars: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("exemplars", torch.zeros(exemplars, width))
        self.register_buffer("labels", torch.zeros(exemplars, dtype=torch.long))

    def directions(self, embeddings: Tensor) -> Tensor:
        return normalize(embeddings - self.centre, dim=1)

    def similarities(self, embeddings: Tensor, outputs: int) -> Tensor:
        """The cosine (B, 1 + outputs) of the nearest exemplar of NO_GESTURE, and of each label."""
        cosines = self.directions(embeddings) @ self.exemplars.T
        nearest = cosines.new_full((len(cosines), 1 + outputs), -torch.inf)
        return nearest.scatter_reduce(1, (self.labels + 1).clamp(0, outputs).expand_as(cosines), cosines, "amax")

    def forward(self, embeddings: Tensor, probabilities: Tensor) -> Tensor:
        """The network's `probabilities` (B, outputs), overruled where a window is like a taught one."""
        similarities = self.similarities(embeddings, probabilities.shape[1])
        similarities[:, 0].clamp_(min=MIN_SIMILARITY)
        shares = (similarities / SOFTNESS).softmax(1)
        return shares[:, :1] * probabilities + shares[:, 1:]
