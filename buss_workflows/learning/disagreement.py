"""How far the members of a committee are apart. Predictions are (members, rows)."""

import numpy as np


def pairwise_gaps(predictions: np.ndarray) -> np.ndarray:
    """(pairs, rows): the absolute difference of every two members."""
    first, second = np.triu_indices(len(predictions), 1)
    return np.abs(predictions[first] - predictions[second])


def disagreement(predictions: np.ndarray) -> np.ndarray:
    """The mean of the pairwise gaps. It ranks rows as their sum does, and does not grow with the committee."""
    return pairwise_gaps(predictions).mean(axis=0)
