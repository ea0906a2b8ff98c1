"""Weighted sums of neighbours' features, and their gradient, in Numba."""

import numpy as np
from numpy import ndarray

from pst_perception.jit import kernel


@kernel(fastmath={"contract"})
def forward(features: ndarray, indices: ndarray, weights: ndarray, out: ndarray, start: int, stop: int) -> None:
    """A job is one row of `out`."""
    _, m, k = indices.shape
    for f in range(start // m, -(-stop // m)):
        for i in range(max(start - f * m, 0), min(stop - f * m, m)):
            for c in range(out.shape[2]):
                out[f, i, c] = 0
            for j in range(k):
                source = np.uintp(indices[f, i, j])
                weight = weights[f, i, j]
                for c in range(out.shape[2]):
                    out[f, i, c] += weight * features[f, source, c]


@kernel(fastmath={"contract"})
def backward(grad: ndarray, indices: ndarray, weights: ndarray, grad_features: ndarray, start: int, stop: int) -> None:
    """A job is one frame."""
    _, m, k = indices.shape
    for f in range(start, stop):
        for i in range(m):
            for j in range(k):
                source = np.uintp(indices[f, i, j])
                weight = weights[f, i, j]
                for c in range(grad.shape[2]):
                    grad_features[f, source, c] += weight * grad[f, i, c]
