"""Kernel ridge regression: a smooth second opinion, which errs in other places than trees do."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.metrics import euclidean_distances

MOST_ROWS = 5000
PENALTIES = np.array([1e-3, 1e-2, 1e-1, 1.0])


def kernel_ridge(x: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Predictions with a Matérn 3/2 kernel whose length is twice the mean distance between rows."""
    length = 2 * np.sqrt(2 * x.var(axis=0).sum()) or 1.0

    def similarity(a: np.ndarray) -> np.ndarray:
        scaled = euclidean_distances(a, x)
        scaled *= np.sqrt(3) / length
        decay = np.exp(-scaled)
        scaled += 1
        scaled *= decay
        return scaled

    gram, centred, step = similarity(x), y - y.mean(), len(y) // 800 + 1
    gram[np.diag_indices(len(y))] += _penalty(gram[::step, ::step], centred[::step])
    weights = cho_solve(cho_factor(gram.T, overwrite_a=True, check_finite=False), centred, check_finite=False)
    parts = np.array_split(queries, len(queries) // 1000 + 1)
    return y.mean() + np.concatenate([similarity(part) @ weights for part in parts])


def _penalty(gram: np.ndarray, y: np.ndarray) -> float:
    """The penalty with the lowest leave-one-out error."""
    values, vectors = np.linalg.eigh(gram)
    inverse = 1 / (values[:, None] + PENALTIES)
    errors = vectors @ (inverse * (vectors.T @ y)[:, None]) / (vectors**2 @ inverse)
    return float(PENALTIES[np.abs(errors).mean(axis=0).argmin()])
