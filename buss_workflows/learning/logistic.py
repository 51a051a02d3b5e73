"""Logistic regression with a Gaussian prior, in the Laplace approximation."""

import numpy as np
from scipy.special import expit


def chances(
    inputs: np.ndarray, outcomes: np.ndarray, queries: np.ndarray, prior_mean: np.ndarray
) -> np.ndarray:
    """The chance of a true outcome for each row of `queries`. Each weight has a prior width of one."""

    def loss(weights: np.ndarray) -> float:
        margins = np.where(outcomes, 1, -1) * (inputs @ weights)
        return np.logaddexp(0, -margins).sum() + ((weights - prior_mean) ** 2).sum() / 2

    weights = prior_mean.astype(float)
    for _ in range(50):
        fitted = expit(inputs @ weights)
        curvature = (inputs.T * (fitted * (1 - fitted))) @ inputs + np.eye(len(weights))
        step = np.linalg.solve(curvature, (outcomes - fitted) @ inputs - (weights - prior_mean))
        while np.abs(step).max() > 1e-6 and loss(weights + step) > loss(weights):
            step /= 2
        weights += step
        if np.abs(step).max() <= 1e-6:
            break
    variances = np.einsum("ij,ji->i", queries, np.linalg.solve(curvature, queries.T))
    return expit(queries @ weights / np.sqrt(1 + np.pi * variances / 8))  # MacKay's average over the weights
