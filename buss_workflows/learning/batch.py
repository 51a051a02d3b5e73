"""Choosing a batch as a whole, for a linear model with Gaussian uncertainty."""

import numpy as np


def most_informative(
    candidates: np.ndarray,
    noise: np.ndarray,
    relevance: np.ndarray,
    count: int,
    costs: np.ndarray | None = None,
    given: int = 0,
) -> tuple[list[int], list[float]]:
    """Greedily take the candidate that removes most predictive variance per cost, and condition on it.

    Everything is in coordinates where the coefficients have unit covariance. `candidates` is
    (rows, coordinates), `noise` one sigma for each row, and `relevance` the mean outer product of the
    rows that matter. The first `given` rows are on their way already: they count, but are not returned.
    Returns row numbers, best first, and the share of the starting variance that each removes.
    """
    costs = np.ones(len(candidates)) if costs is None else costs
    total = max(float(np.trace(relevance)), 1e-300)
    spread = candidates.copy()  # the candidates times the coefficients' covariance, as it shrinks
    pulled = spread @ relevance
    floor = noise**2 + 1e-12 * (candidates**2).sum(axis=1) + 1e-30  # rounding is noise too
    open_rows = np.ones(len(candidates), bool)
    picks, shares = [], []
    for turn in range(min(given + count, len(candidates))):
        variance = np.maximum(np.einsum("ij,ij->i", spread, candidates), 0) + floor
        gain = np.maximum(np.einsum("ij,ij->i", spread, pulled), 0) / variance
        best = turn if turn < given else int(np.argmax(np.where(open_rows, gain / costs, -1)))
        open_rows[best] = False
        picks.append(best - given)
        shares.append(float(gain[best] / total))
        overlap = candidates @ spread[best] / variance[best]
        spread -= np.outer(overlap, spread[best])
        pulled -= np.outer(overlap, pulled[best])
    return picks[given:], shares[given:]
