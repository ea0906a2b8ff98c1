"""The Muon optimiser (Jordan et al., 2024). torch's own always computes in bfloat16, which many CPUs emulate."""

import torch
from torch import Tensor

MOMENTUM = 0.9


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Optimizer):
    """For the matrices inside a network. Its steps are as large as AdamW's, so the two can share a rate."""

    def __init__(self, matrices: list[Tensor], rate: Tensor, weight_decay: float) -> None:
        super().__init__([{"params": matrices}], {})
        self.rate = rate
        self.weight_decay = weight_decay

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for weight in (weight for weight in self.param_groups[0]["params"] if weight.grad is not None):
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            matrix = orthogonalised(ahead.flatten(1))
            direction = 0.2 * max(matrix.shape) ** 0.5 * matrix.reshape(weight.shape)
            weight -= self.rate * (direction + self.weight_decay * weight)
