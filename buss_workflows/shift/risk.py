"""The risk of each candidate: how wrong a model of the training data is likely to be. No pool label is seen."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from buss_workflows.learning.disagreement import disagreement
from buss_workflows.shift.committee import FOREST, Votes
from buss_workflows.shift.forest import random_forest
from buss_workflows.shift.kernel_ridge import MOST_ROWS, kernel_ridge
from buss_workflows.shift.pruning import varies

NEIGHBOURS = 5


@dataclass(frozen=True)
class Risk:
    risk: np.ndarray  # in the target's unit
    smooth_gap: np.ndarray  # between the random forest and kernel ridge regression
    excess: np.ndarray  # distance outside the training ranges, in distances between training neighbours
    worst_feature: np.ndarray  # the column that adds most to the excess
    points: np.ndarray  # the candidates, in coordinates that favour the features that matter
    nearest: np.ndarray  # (candidates, NEIGHBOURS) distances to training rows, in those coordinates
    usual_distance: float  # 99% of the training rows have another within this distance


def feature_importance(x: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """From a small forest that tries few features at a split, so that correlated ones share the credit."""
    return random_forest(x, y, _thinned(x, 2000), seed, trees=40, feature_share=0.1).importance


def assess(
    x: np.ndarray,
    y: np.ndarray,
    pool: np.ndarray,
    votes: Votes,
    importance: np.ndarray,
    inside: tuple[np.ndarray, np.ndarray],
) -> Risk:
    """`x` and `pool` hold every feature. `inside` marks the training and pool rows of the compared subspace."""
    both = np.vstack([x, pool])
    # The floor keeps in sight a feature that never varied in training.
    relevance = (importance + 0.01 / len(importance)) ** 0.25
    centre, scale = x.mean(axis=0), relevance / np.where(varies(both), both.std(axis=0), np.inf)
    del both
    known, points = (x - centre) * scale, (pool - centre) * scale

    search = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm="brute").fit(known)
    nearest, neighbours = search.kneighbors(points)
    usual = np.quantile(search.kneighbors(_thinned(known[inside[0]], 1000))[0][:, 1], 0.99)
    rows = _most_consulted(neighbours, nearest, len(y))
    gap = np.abs(kernel_ridge(known[rows], y[rows], points) - votes.predictions[FOREST])

    excess, worst = np.zeros(len(pool)), np.zeros(len(pool), int)
    for candidates, reference in ((inside[1], inside[0]), (~inside[1], slice(None))):
        if candidates.any():
            excess[candidates], worst[candidates] = _excess(
                known[reference] * relevance, points[candidates] * relevance
            )
    doubt = np.sqrt(votes.trees.var(axis=0) + disagreement(votes.matrix) ** 2 + (2 * gap) ** 2) / 3
    return Risk(doubt * (1 + excess), gap, excess, worst, points, nearest, float(usual))


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]


def _most_consulted(neighbours: np.ndarray, distances: np.ndarray, size: int) -> np.ndarray:
    """The training rows that kernel regression can afford: the neighbours of most, and of remote, candidates."""
    use = np.bincount(neighbours.ravel(), weights=distances.ravel(), minlength=size)
    shuffled = np.random.default_rng(0).permutation(size)
    return shuffled[np.argsort(-use[shuffled], kind="stable")[:MOST_ROWS]]


def _excess(known: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outside = np.maximum(np.maximum(known.min(axis=0) - points, points - known.max(axis=0)), 0)
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(known)), algorithm="brute").fit(known)
    spacing = np.median(search.kneighbors(_thinned(known, 1000))[0][:, 1:].mean(axis=1))
    # Repeated rows would make the spacing zero.
    spacing = max(spacing, 0.05 * np.linalg.norm(known.std(axis=0))) or 1.0
    return np.linalg.norm(outside, axis=1) / spacing, outside.argmax(axis=1)
