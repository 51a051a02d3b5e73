"""The fitter of `variance` and `random`: fit the wide model of `physics`, then project it on the clusters."""

from collections import Counter
from dataclasses import replace

import numpy as np

from buss_workflows.clusters.expansion import Design
from buss_workflows.learning.bayes import draw_members, fit_posterior
from buss_workflows.learning.committee import Committee
from buss_workflows.schemes.physics import SHAPES, SHUFFLES, Physics

OWN_SHARE = 0.25  # a fitted structure's weight in the projection, against all its stand-ins
MOST_KINDS = 60  # sizes and compositions that get stand-ins
MOST_CELLS = 64  # primitive cells of a structure that gets them


def bayesian_committee(
    physics: Physics, rows: Design, targets: np.ndarray, rng: np.random.Generator, members: int
) -> Committee:
    hidden = np.vstack([physics.hidden(c.supercell, c.occupation[None]) for c in rows.configurations])
    wide = np.hstack([rows.features, hidden])
    # Misfit is no random error: a structure that is given twice must not look perfectly predictable.
    _, first, group = np.unique(wide.round(8) + 0.0, axis=0, return_index=True, return_inverse=True)
    merged = np.bincount(group, targets) / np.bincount(group)
    features, periods = wide[first], rows.periods[first]

    visible = rows.features.shape[1]
    like, like_periods, weights = _structures_like(physics, rows, first, features, rng)
    posterior = fit_posterior(
        features, merged, periods, physics.prior, _projection(like, weights, visible), rng
    )
    projection = _projection(like, weights / posterior.noise.sigma(like, np.ones(len(like))) ** 2, visible)
    mean = projection @ posterior.mean
    lost = like @ posterior.mean - like[:, :visible] @ mean
    noise = replace(
        posterior.noise,
        long_range=float(
            np.sqrt(
                np.average(
                    lost**2 * like_periods,
                    weights=weights / posterior.noise.sigma(like, np.ones(len(like))) ** 2,
                )
            )
        ),
    )

    left_out = np.einsum("ij,ij->i", features[:, :visible], mean + posterior.shifts @ projection.T)
    errors = (left_out[group] - targets)[_predictable(features[:, : physics.free])[group]]
    coefficients = draw_members(mean, projection @ posterior.covariance @ projection.T, members, rng)
    return Committee(coefficients, noise, errors if len(errors) else targets - targets.mean())


def _structures_like(
    physics: Physics, rows: Design, first: np.ndarray, features: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns, periods and weights of the fitted structures, and of random ones of their sizes and compositions."""
    kinds: Counter[tuple[int, tuple[int, ...]]] = Counter()
    for index in rng.permutation(first):
        n_cells = int(rows.periods[index]) // len(physics.space.lattice)
        counts = rows.configurations[index].counts * int(rows.periods[index]) // int(rows.sizes[index])
        kind = n_cells, tuple(counts.tolist())
        if n_cells <= MOST_CELLS and (kind in kinds or len(kinds) < MOST_KINDS):
            kinds[kind] += 1
    each = SHAPES * SHUFFLES
    columns = np.vstack([features, *(physics.stand_ins(*kind)[1] for kind in kinds)])
    periods = np.append(
        rows.periods[first], np.repeat([n * len(physics.space.lattice) for n, _ in kinds], each)
    )
    shares = np.array(list(kinds.values())) * len(first) / max(kinds.total(), 1)
    return columns, periods, np.append(np.full(len(first), OWN_SHARE), np.repeat(shares / each, each))


def _projection(columns: np.ndarray, weights: np.ndarray, visible: int) -> np.ndarray:
    """The matrix that takes wide coefficients to the visible ones that best mimic them on these structures."""
    products = (columns[:, :visible].T * (weights / weights.sum())) @ columns
    mimics = np.linalg.solve(products[:, :visible] + 1e-5 * np.eye(visible), products[:, visible:])
    return np.hstack([np.eye(visible), mimics])


def _predictable(points: np.ndarray) -> np.ndarray:
    """False for a row that alone fixes an element's reference energy, which nothing else could predict."""
    left, values, _ = np.linalg.svd(points, full_matrices=False)
    return (left[:, values > 1e-8] ** 2).sum(axis=1) < 1 - 1e-6
