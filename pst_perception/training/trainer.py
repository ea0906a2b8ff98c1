"""The optimisation loop."""

import math
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn

from pst_perception.evaluation.tables import Figures
from pst_perception.nn.graphs import Pool, capture
from pst_perception.training.muon import Muon
from pst_perception.training.recipe import Recipe

GRAPH_AFTER = 3  # Steps that run one kernel at a time, so that all is compiled and allocated
Batch = tuple[tuple[Tensor, ...], Tensor]  # The inputs and the targets


@cache
def _training_pool() -> Pool:
    """One trainer runs at a time, so the next can use the memory of the last."""
    return torch.cuda.graph_pool_handle()


def _has_bfloat16(on_gpu: bool) -> bool:
    return torch.cuda.get_device_capability()[0] >= 8 if on_gpu else "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def _optimizers(network: nn.Module, recipe: Recipe, rate: Tensor) -> list[torch.optim.Optimizer]:
    weights = dict(network.named_parameters())
    decay = recipe.weight_decay
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(weights.values(), rate, 0.9, weight_decay=decay, fused=True)]
    inner = list[Tensor]()
    matrices = list[Tensor]()
    vectors = list[Tensor]()
    for name, weight in weights.items():
        suits_muon = recipe.optimizer == "muon" and min(weight.shape[:2]) >= 16 and not name.endswith("head.weight")
        (vectors if weight.ndim == 1 else inner if suits_muon else matrices).append(weight)
    groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0.0}]
    return [torch.optim.AdamW(groups, rate, fused=True, capturable=rate.is_cuda), Muon(inner, rate, decay)]


def _laid_out(value: Tensor, weight: Tensor) -> Tensor:
    """A fused optimiser needs its state in the memory order of the weight."""
    return torch.empty_like(weight).copy_(value) if value.shape == weight.shape else value.to(weight.device)


class Objective(ABC):
    """What a network is to learn."""

    network: nn.Module
    data_key: str  # Changes with the training data.
    data_on_device: bool  # Whether batches are drawn without the host
    windows: int  # How many the training data hold

    @abstractmethod
    def draw(self) -> Batch:
        """A random batch of inputs, and its targets. On a GPU this must not stall."""

    @abstractmethod
    def loss(self, outputs: Any, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def validate(self) -> Figures:
        """Figures on the held-out data, if there are any."""


class Trainer:
    """On one GPU that holds the data, the whole step becomes one CUDA graph. Under torchrun it uses DDP."""

    def __init__(self, objective: Objective, recipe: Recipe) -> None:
        self.objective = objective
        self.recipe = recipe
        self.network = objective.network
        self.ranks = distributed.get_world_size() if distributed.is_initialized() else 1
        self.epoch_steps = recipe.epoch_steps or max(objective.windows // recipe.batch // self.ranks, 1)
        if self.ranks > 1:
            self.network = nn.parallel.DistributedDataParallel(objective.network)
        weights = list(objective.network.parameters())
        self.on_gpu = weights[0].is_cuda
        self.rate = weights[0].new_zeros(())
        self.total = weights[0].new_zeros(())
        self.optimizers = _optimizers(objective.network, recipe, self.rate)
        self.mixed = recipe.precision == "mixed" and _has_bfloat16(self.on_gpu)
        self.steps = 0
        self.until_graph = GRAPH_AFTER if self.on_gpu and objective.data_on_device and self.ranks == 1 else math.inf
        self.graph: torch.cuda.CUDAGraph | None = None

    def step(self) -> None:
        self.network.train()
        self.steps += 1
        self.rate.fill_(self._learning_rate(self.steps / self.epoch_steps))
        self.until_graph -= 1
        if self.graph is None and self.until_graph < 0:
            self.graph, _ = capture(self._descend, _training_pool())
        if self.graph is None:
            self._descend()
        else:
            self.graph.replay()

    def epoch_loss(self) -> float:
        """The mean loss of the epoch that has just ended."""
        loss = float(self.total) / self.epoch_steps
        self.total.zero_()
        return loss

    def state(self) -> dict[str, Tensor]:
        state = {f"network/{key}": value for key, value in self.objective.network.state_dict().items()}
        for name, weight in self.objective.network.named_parameters():
            state |= {f"optimizer/{name}/{key}": value for key, value in self._state_of(weight).items()}
        return {key: value.cpu().contiguous() for key, value in state.items()}

    def restore(self, state: dict[str, Tensor], epochs: int) -> None:
        network = self.objective.network
        self.steps = epochs * self.epoch_steps
        network.load_state_dict({key: state[f"network/{key}"] for key in network.state_dict()})
        for key in (key for key in state if key.startswith("optimizer/")):
            _, name, part = key.split("/")
            self._state_of(network.get_parameter(name))[part] = _laid_out(state[key], network.get_parameter(name))

    def _state_of(self, weight: Tensor) -> dict[str, Tensor]:
        groups = ((one, group["params"]) for one in self.optimizers for group in one.param_groups)
        return next(one for one, weights in groups if weight in set(weights)).state[weight]

    def _descend(self) -> None:
        inputs, targets = self.objective.draw()
        mixed = torch.autocast(targets.device.type, torch.bfloat16, self.mixed, cache_enabled=False)
        with mixed:
            outputs = self.network(*inputs)
        loss = self.objective.loss(outputs, targets)
        loss.backward()
        for optimizer in self.optimizers:
            with mixed:  # Muon's matrix products would take a third of the step.
                optimizer.step()
            optimizer.zero_grad()
        self.total += loss.detach()

    def _learning_rate(self, epoch: float) -> float:
        recipe = self.recipe
        if epoch <= recipe.warm_up_epochs:
            return recipe.learning_rate * epoch / recipe.warm_up_epochs
        if recipe.decay_epochs:
            return recipe.learning_rate * recipe.decay ** sum(epoch > decay for decay in recipe.decay_epochs)
        if recipe.decay_windows:
            return recipe.learning_rate * recipe.decay ** (
                self.steps * recipe.batch * self.ranks // recipe.decay_windows
            )
        done = (epoch - recipe.warm_up_epochs) / (recipe.epochs - recipe.warm_up_epochs)
        return recipe.learning_rate * (1 + math.cos(math.pi * done)) / 2
