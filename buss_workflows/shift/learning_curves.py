"""Replaying acquisition on a pool whose labels are known: figure 10 of Li et al."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from buss_workflows.errors import InputError
from buss_workflows.progress import stages
from buss_workflows.shift.acquisition import (
    STRATEGIES,
    check_strategy,
    choose,
    uncovered_clusters,
    with_labels,
)
from buss_workflows.shift.forest import random_forest
from buss_workflows.shift.own_models import committee_votes
from buss_workflows.shift.problem import Problem, pose

ORACLE = "oracle"  # picks the largest true errors, which no real strategy can see
CURVES = (*STRATEGIES, ORACLE)


def replay(
    train: Any,
    pool: Any,
    target: Any,
    count: int = 100,
    strategies: Sequence[str] = CURVES,
    *,
    seeds: int | Sequence[int] = 5,
    batch: int = 5,
    pool_target: Any = None,
    within: Any = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    progress: bool = False,
) -> pd.DataFrame:
    """The random forest's error on the pool as picks join the training data, `batch` at a time.

    One row for each `strategy`, `seed` and number of `picks`. `mae` includes the picked rows, as in the
    paper; `mae_rest` leaves them out. `seeds` is a number of runs, or the seeds themselves.
    """
    strategies = [strategies] if isinstance(strategies, str) else list(dict.fromkeys(strategies))
    for strategy in strategies:
        check_strategy(strategy, CURVES)
    seeds = range(seeds) if isinstance(seeds, int) else seeds
    if min(count, batch, len(seeds)) < 1:
        raise InputError("count, batch and seeds: each must be 1 or more.")
    problem = pose(train, pool, target, pool_target, within, features, ignore, (), seeds[0], progress)
    scored = problem.pool.inside & ~np.isnan(problem.pool.y)
    if scored.sum() < 2:
        raise InputError(
            f"{problem.pool.materials.source}: a replay needs candidates that have {problem.target}."
        )
    if left_out := int((problem.pool.inside & ~scored).sum()):
        problem.notes.append(f"{left_out} candidates have no {problem.target} and are left out.")
    problem = replace(problem, pool=replace(problem.pool, inside=scored))
    count, records = min(count, int(scored.sum()) - 1), []
    with stages(progress) as stage:
        for run, seed in enumerate(seeds, 1):
            clusters = uncovered_clusters(problem, seed) if "umap" in "".join(strategies) else None
            for strategy in strategies:
                guide = clusters if "umap" in strategy else None
                for picks, errors in _curve(problem, strategy, count, batch, guide, seed):
                    stage(f"Run {run} of {len(seeds)}: {strategy}, {len(picks)} of {count} picks")
                    rest = np.setdiff1d(np.flatnonzero(scored), picks)
                    records.append((strategy, seed, len(picks), errors[scored].mean(), errors[rest].mean()))
    table = pd.DataFrame(records, columns=["strategy", "seed", "picks", "mae", "mae_rest"])
    table.attrs = {"notes": problem.notes, "target": problem.target}
    return table


def forest_errors(problem: Problem, picks: Sequence[int], seed: int) -> np.ndarray:
    """The random forest's absolute errors on the pool, once the picks have joined the training data."""
    train, kept = with_labels(problem, picks).train, problem.kept
    return np.abs(
        random_forest(train.x[:, kept], train.y, problem.pool.x[:, kept], seed).mean - problem.pool.y
    )


def _curve(
    problem: Problem, strategy: str, count: int, batch: int, clusters: np.ndarray | None, seed: int
) -> Iterator[tuple[list[int], np.ndarray]]:
    rng, picks = np.random.default_rng(seed), list[int]()
    while True:
        errors = forest_errors(problem, picks, seed)
        yield picks, errors
        if (size := min(batch, count - len(picks))) == 0:
            return
        if strategy == ORACLE:
            free = np.setdiff1d(np.flatnonzero(problem.pool.inside), picks)
            new = free[np.argsort(-errors[free])[:size]]
        else:
            now = with_labels(problem, picks, seed if strategy == "default" else None)
            votes = None if strategy in ("random", "umap") else committee_votes(now, {}, seed)
            new = choose(now, strategy, size, votes, clusters, rng, picks)[0]
        picks = picks + new.tolist()
