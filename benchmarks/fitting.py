"""100 bootstrapped five-fold LASSO fits against a loop over scikit-learn's LassoCV, on one core."""

import time
import warnings

import numpy as np
from ase.build import bulk
from sklearn.linear_model import LassoCV
from threadpoolctl import threadpool_limits

import buss_workflows as buss
from buss_workflows.learning.bootstrap import bootstrap_committee
from buss_workflows.learning.committee import reference_plane

MEMBERS = 100
HELD_OUT = 500


def with_scikit_learn(features, targets, points, rng):
    members = []
    for rows in rng.integers(len(targets), size=(MEMBERS, len(targets))):
        x, y = features[rows], targets[rows]
        plane = reference_plane(x, y, points)
        fitted = LassoCV(cv=5).fit(x[:, 1:], y - x @ plane)
        members.append(plane + np.append(fitted.intercept_, fitted.coef_))
    return np.array(members)


def with_ours(features, targets, points, rng):
    return bootstrap_committee(features, targets, points, rng, MEMBERS).members


def main():
    warnings.simplefilter("ignore")  # LassoCV's coordinate descent does not always converge
    lattice = buss.Lattice(bulk("Ag", a=4.09), [["Ag", "Pd"]])
    space, domain, rng = (
        buss.ClusterSpace(lattice, [13.5, 6.5, 6.0]),
        buss.Domain(lattice, 16, 4),
        np.random.default_rng(0),
    )
    features = space.feature_matrix(domain.random(rng) for _ in range(HELD_OUT + 500))
    truth = (
        0.03
        * rng.normal(size=len(space))
        * 0.4**space.orders
        * (2.9 / np.maximum(space.diameters, 2.9)) ** 3
        * 6
    )
    targets = features @ truth + rng.normal(0, 0.002, len(features))
    points = np.flatnonzero(space.orders == 1)
    with_ours(features[:30], targets[:30], points, rng)  # loads the kernel
    print(
        "| Structures | Ours, s | `LassoCV`, s | Ratio | Our error, meV/atom | Its error |\n|---|---|---|---|---|---|"
    )
    for size in (30, 100, 200, 500):
        seconds, errors = [], []
        for fitter in (with_ours, with_scikit_learn):
            start = time.process_time()
            members = fitter(features[:size], targets[:size], points, np.random.default_rng(1))
            seconds.append(time.process_time() - start)
            errors.append(
                1000
                * np.sqrt(np.mean((features[-HELD_OUT:] @ members.mean(axis=0) - targets[-HELD_OUT:]) ** 2))
            )
        ours, theirs = seconds
        print(
            f"| {size} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.0f} | {errors[0]:.2f} | {errors[1]:.2f} |"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
