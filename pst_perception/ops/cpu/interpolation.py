"""Weighted sums of neighbours' features, and their gradient, in Numba."""

import numpy as np
from numba import njit, prange
from numpy import ndarray


@njit(cache=True, nogil=True, parallel=True, fastmath={"contract"})
def forward(features: ndarray, indices: ndarray, weights: ndarray, out: ndarray) -> None:
    frames, m, k = indices.shape
    for f in range(frames):
        for i in prange(m):
            for c in range(out.shape[2]):
                out[f, i, c] = 0
            for j in range(k):
                source = np.uintp(indices[f, i, j])
                weight = weights[f, i, j]
                for c in range(out.shape[2]):
                    out[f, i, c] += weight * features[f, source, c]


@njit(cache=True, nogil=True, parallel=True, fastmath={"contract"})
def backward(grad: ndarray, indices: ndarray, weights: ndarray, grad_features: ndarray) -> None:
    frames, m, k = indices.shape
    for f in prange(frames):
        for i in range(m):
            for j in range(k):
                source = np.uintp(indices[f, i, j])
                weight = weights[f, i, j]
                for c in range(grad.shape[2]):
                    grad_features[f, source, c] += weight * grad[f, i, c]
