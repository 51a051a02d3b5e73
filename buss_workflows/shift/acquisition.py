"""Which candidates to compute next."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from buss_workflows.errors import InputError
from buss_workflows.learning.disagreement import disagreement
from buss_workflows.learning.pool_choice import most_representative
from buss_workflows.progress import stages
from buss_workflows.shift.committee import Votes
from buss_workflows.shift.feature_map import map_features
from buss_workflows.shift.own_models import columns_of, committee_votes, named
from buss_workflows.shift.problem import Problem, pose
from buss_workflows.shift.risk import Risk, assess, feature_importance

STRATEGIES = ("default", "qbc", "umap", "umap+qbc", "random")
SPOKESMEN = 2  # a forest averages over several rows, so a candidate's second-nearest label still counts


def acquire(
    train: Any,
    pool: Any,
    target: Any,
    count: int = 10,
    strategy: str = "default",
    *,
    models: Any = None,
    within: Any = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    seed: int = 0,
    progress: bool = False,
) -> pd.DataFrame:
    """The `count` candidates to label next, best first. `row` is the place in the pool, from 0.

    The other arguments are those of `audit`. `attrs["notes"]` tells of rows and columns that were left out.
    """
    check_strategy(strategy)
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"count: {count!r} is not a number of picks. Give 1 or more.")
    own = named(models)
    problem = pose(train, pool, target, None, within, features, ignore, columns_of(own), seed, progress)
    if count > (usable := int(problem.pool.inside.sum())):
        problem.notes.append(f"{problem.pool.materials.source} has only {usable} candidates to pick from.")
    with stages(progress) as stage:
        stage("Mapping the pool")
        clusters = uncovered_clusters(problem, seed) if "umap" in strategy else None
        if clusters is not None and (found := np.count_nonzero(clusters)) < count:
            problem.notes.append(
                f"Uncovered clusters hold {found} candidates. Other picks come from the rest."
            )
        stage("Fitting the committee")
        votes = None if strategy in ("random", "umap") else committee_votes(problem, own, seed, progress)
        stage("Choosing")
        picks, columns = choose(problem, strategy, count, votes, clusters, np.random.default_rng(seed))
    table = identities(problem).iloc[problem.pool.rows[picks]].reset_index(drop=True)
    table = table.assign(**{name: values[picks] for name, values in columns.items()})
    table.attrs["notes"] = problem.notes
    return table


def check_strategy(strategy: str, known: Sequence[str] = STRATEGIES) -> None:
    if strategy not in known:
        raise InputError(f"strategy: {strategy!r} is unknown. Choose from {', '.join(known)}.")


def identities(problem: Problem) -> pd.DataFrame:
    """The row, name and formula of every candidate."""
    pool = problem.pool.materials
    formulas = {} if pool.formulas is None else {"formula": pool.formulas}
    return pd.DataFrame({"row": range(len(pool)), "name": pool.names, **formulas})


def uncovered_clusters(problem: Problem, seed: int) -> np.ndarray:
    clusters = np.zeros(len(problem.pool.rows), int)
    clusters[problem.pool.inside] = map_features(*problem.compared(), problem.kept_names, seed).clusters
    return clusters


def risk_of(problem: Problem, votes: Votes) -> Risk:
    train, pool = problem.train, problem.pool
    return assess(train.x, train.y, pool.x, votes, problem.importance, (train.inside, pool.inside))


def choose(
    problem: Problem,
    strategy: str,
    count: int,
    votes: Votes | None,
    clusters: np.ndarray | None,
    rng: np.random.Generator,
    taken: Sequence[int] = (),
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Places among the pool's usable rows, and the values behind the choice for all those rows."""
    free = np.setdiff1d(np.flatnonzero(problem.pool.inside), taken)
    columns = {} if clusters is None else {"cluster": clusters}
    if votes is None:
        order = rng.permutation(free)
    else:
        columns |= {"prediction": votes.matrix.mean(axis=0), "disagreement": disagreement(votes.matrix)}
        order = free[np.argsort(-columns["disagreement"][free], kind="stable")]
        if strategy == "default":
            found = risk_of(problem, votes)
            columns["risk"], nearest = found.risk, found.nearest[free, :SPOKESMEN]
            order = free[most_representative(found.points[free], nearest, found.risk[free], count, rng)]
    if clusters is not None:
        order = order[np.argsort(clusters[order] == 0, kind="stable")]
    return order[:count], columns


def with_labels(problem: Problem, picks: Sequence[int], seed: int | None = None) -> Problem:
    """The problem once the picks have joined the training data. With a seed, importances are found again."""
    train, pool, rows = problem.train, problem.pool, list(picks)
    x, y = np.vstack([train.x, pool.x[rows]]), np.append(train.y, pool.y[rows])
    importance = problem.importance if seed is None else feature_importance(x, y, seed)
    grown = replace(train, x=x, y=y, inside=np.append(train.inside, pool.inside[rows]))
    return replace(problem, train=grown, importance=importance)
