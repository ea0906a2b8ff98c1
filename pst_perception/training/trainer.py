"""The optimisation loop."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from pst_perception.training.recipe import Recipe

GRAPH_AFTER = 3  # Steps that run one kernel at a time, so that all is compiled and allocated


class Trainer:
    """Minimises `loss`, which draws its own batch. On a GPU the whole step becomes one CUDA graph."""

    def __init__(self, network: nn.Module, loss: Callable[[], Tensor], recipe: Recipe, epoch_steps: int) -> None:
        self.network, self.loss, self.recipe, self.epoch_steps = network, loss, recipe, epoch_steps
        weights = list(network.parameters())
        self.on_gpu = weights[0].is_cuda
        self.rate = weights[0].new_zeros(())
        self.total = weights[0].new_zeros(())
        self.optimizer: torch.optim.Optimizer
        if recipe.optimizer == "sgd":
            self.optimizer = torch.optim.SGD(weights, self.rate, 0.9, weight_decay=recipe.weight_decay, fused=True)
        else:
            groups = [
                {"params": [w for w in weights if w.ndim > 1], "weight_decay": recipe.weight_decay},
                {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
            ]
            self.optimizer = torch.optim.AdamW(groups, self.rate, fused=True, capturable=self.on_gpu)
        self.steps = 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def step(self) -> None:
        self.network.train()
        self.steps += 1
        self.rate.fill_(self._learning_rate(self.steps / self.epoch_steps))
        if self.on_gpu and self.graph is None and self.steps > GRAPH_AFTER:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self._descend()
        if self.graph is None:
            self._descend()
        else:
            self.graph.replay()

    def epoch_loss(self) -> float:
        """The mean loss of the epoch that has just ended."""
        loss = float(self.total) / self.epoch_steps
        self.total.zero_()
        return loss

    def _descend(self) -> None:
        loss = self.loss()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.total += loss.detach()

    def _learning_rate(self, epoch: float) -> float:
        recipe = self.recipe
        if epoch <= recipe.warm_up_epochs:
            return recipe.learning_rate * epoch / recipe.warm_up_epochs
        if recipe.decay_epochs:
            return recipe.learning_rate * 0.1 ** sum(epoch > decay for decay in recipe.decay_epochs)
        done = (epoch - recipe.warm_up_epochs) / (recipe.epochs - recipe.warm_up_epochs)
        return recipe.learning_rate * (1 + math.cos(math.pi * done)) / 2
