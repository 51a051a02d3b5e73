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
    rows = candidates.copy()
    pulled = rows @ relevance
    floor = np.maximum(noise**2, 1e-20)
    open_rows = np.ones(len(rows), bool)
    picks, shares = [], []
    for turn in range(min(given + count, len(rows))):
        variance = np.einsum("ij,ij->i", rows, rows) + floor
        gain = np.maximum(np.einsum("ij,ij->i", rows, pulled), 0) / variance
        best = turn if turn < given else int(np.argmax(np.where(open_rows, gain / costs, -1)))
        open_rows[best] = False
        picks.append(best - given)
        shares.append(float(gain[best] / total))
        # Potter's square-root update: coordinates shrink along the chosen row, by 1 - step * r r'.
        row = rows[best].copy()
        step = 1 / (variance[best] + np.sqrt(variance[best] * floor[best]))
        overlap, image = step * (rows @ row), relevance @ row
        rows -= np.outer(overlap, row)
        pulled -= np.outer(overlap, image)
        pulled -= np.outer(step * (pulled @ row), row)
        relevance = relevance - step * np.outer(row, image)
        relevance -= step * np.outer(relevance @ row, row)
    return picks[given:], shares[given:]
