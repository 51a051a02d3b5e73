"""The audit of a pool of candidates against the training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from ase.data import chemical_symbols

from buss_workflows.learning.disagreement import disagreement, pairwise_gaps
from buss_workflows.progress import stages
from buss_workflows.shift.acquisition import identities, risk_of
from buss_workflows.shift.committee import FOREST, Votes
from buss_workflows.shift.coverage import count_by, describe_clusters
from buss_workflows.shift.embedding import umap
from buss_workflows.shift.feature_map import MOST_MAPPED, FeatureMap, feature_ranges, map_features
from buss_workflows.shift.features import space_groups
from buss_workflows.shift.own_models import columns_of, committee_votes, named
from buss_workflows.shift.problem import Problem, Side, pose
from buss_workflows.shift.reasons import explain, levels
from buss_workflows.shift.two_sample import ALARM, shift_p_value
from buss_workflows.shift.validation import INTERVAL, RANDOM, cross_validate, score_models

MOST_SYMMETRIES = 10_000  # training structures whose space group is looked for
DISAGREEMENT_NEIGHBOURS = 15


@dataclass(frozen=True, repr=False)
class Audit:
    table: pd.DataFrame  # one row for each candidate, in the pool's order
    p_value: float  # of the pool and the training data having one distribution
    large_error: float  # 95% of the forest's errors in random cross-validation are smaller
    clusters: pd.DataFrame  # the uncovered ones
    ranges: pd.DataFrame
    elements: pd.DataFrame | None
    space_groups: pd.DataFrame | None
    cross_validation: dict[str, pd.DataFrame]  # held-out errors, by grouping
    scores: pd.DataFrame | None  # the paper's table 3, if the pool has labels
    feature_map: FeatureMap
    disagreement_map: pd.DataFrame  # x and y, indexed by row
    models: list[str]
    problem: Problem

    @property
    def risk(self) -> np.ndarray:
        return self.table.risk.to_numpy()

    @property
    def shifted(self) -> bool:
        return self.p_value <= ALARM

    @property
    def notes(self) -> list[str]:
        return self.problem.notes

    @property
    def compared(self) -> pd.DataFrame:
        """The rows of `table` that are usable and in the subspace."""
        return self.table.iloc[self.problem.pool.rows[self.problem.pool.inside]]

    def summary(self) -> list[str]:
        verdict = "The pool is shifted from" if self.shifted else "No shift was found between the pool and"
        high = int((self.table.level == "high").sum())
        lines = [
            f"{verdict} the training data (p = {self.p_value:.3f}).",
            f"{high} of {len(self.table)} candidates are at high risk: their expected error in "
            f"{self.problem.target} is over {self.large_error:.2g}, which 5% of held-out training rows exceed.",
        ]
        return lines + [
            f"Uncovered cluster {c.cluster}: {c.candidates} candidates with a mean risk of {c.risk:.2g}; {c.traits}."
            for c in self.clusters.iloc[:3].itertuples()
        ]

    def __repr__(self) -> str:
        return "\n".join(self.summary() + self.notes)


def audit(
    train: Any,
    pool: Any,
    target: Any,
    *,
    pool_target: Any = None,
    models: Any = None,
    within: Any = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    seed: int = 0,
    progress: bool = False,
) -> Audit:
    """Where a model of `train` will fail on `pool`.

    `train` and `pool` are paths, lists of structures or formulas, data frames, or arrays of features.
    `target` is a column's name or the training labels; `pool_target` gives the pool's, which are only scored.
    `models` join the committee: predictions for the pool (an array or a column's name), a scikit-learn
    estimator, the `Path` of an ALIGNN checkpoint, or a list or dictionary of these.
    `within` restricts the comparison: "alloys", elements, "COLUMN=VALUE", or a pair of masks.
    `features` and `ignore` choose columns by name, with * as a wildcard.
    """
    own = named(models)
    problem = pose(
        train, pool, target, pool_target, within, features, ignore, columns_of(own), seed, progress
    )
    inside, compared = problem.pool.inside, problem.compared()
    with stages(progress) as stage:
        stage("Fitting the committee")
        votes = committee_votes(problem, own, seed, progress)
        found = risk_of(problem, votes)
        stage("Comparing the pool with the training data")
        p_value = shift_p_value(*problem.compared(pruned=False), seed)
        mapped = map_features(*compared, problem.kept_names, seed)
        training_rows = mapped.training_rows if p_value <= ALARM else []
        groups = _space_groups(problem, seed, progress)
        stage("Cross-validating")
        validation = cross_validate(problem, groups[0], seed)
        large = float(validation[RANDOM].error.abs().quantile(0.95))
        labelled = np.flatnonzero(inside & ~np.isnan(problem.pool.y))
        scores = score_models(problem, votes, labelled, seed) if len(labelled) else None
        stage("Explaining the risks")
        table = _columns(problem, votes, found.risk, large, groups[1])
        table["range_excess"], table["cluster"] = found.excess, 0
        if training_rows:
            table.loc[table.index[inside], "cluster"] = mapped.clusters
        table.insert(table.columns.get_loc("level") + 1, "reason", explain(problem, table, found, large))
        gaps = _disagreement_map(problem, votes, seed)
    values = table.loc[inside, [name for name in ("risk", "error") if name in table]].reset_index(drop=True)
    return Audit(
        _with_failures(problem, table),
        p_value,
        large,
        describe_clusters(table[inside], training_rows, *compared, problem.kept_names),
        feature_ranges(*problem.compared(pruned=False), problem.names),
        _element_coverage(problem, values),
        _group_coverage(groups, inside, values),
        validation,
        scores,
        mapped,
        gaps,
        list(votes.predictions),
        problem,
    )


def prediction_column(model: str) -> str:
    return f"prediction by {model}"


def _columns(
    problem: Problem, votes: Votes, risk: np.ndarray, large: float, groups: np.ndarray | None
) -> pd.DataFrame:
    table = identities(problem).iloc[problem.pool.rows].copy()
    if groups is not None:
        table["space_group"] = pd.Series(groups, table.index, "Int64").replace(0, pd.NA)
    table["risk"], table["level"] = risk, levels(risk, large)
    table["prediction"], table["disagreement"] = votes.matrix.mean(axis=0), disagreement(votes.matrix)
    for model, predicted in votes.predictions.items():
        table[prediction_column(model)] = predicted
    table["interval_low"], table["interval_high"] = np.quantile(votes.trees, INTERVAL, axis=0)
    if not np.isnan(problem.pool.y).all():
        table["label"], table["error"] = problem.pool.y, np.abs(votes.predictions[FOREST] - problem.pool.y)
    return table


def _with_failures(problem: Problem, table: pd.DataFrame) -> pd.DataFrame:
    whole = identities(problem)
    whole = whole.join(table.drop(columns=whole.columns).astype({"cluster": "Int64"}))
    for row, reason in problem.pool.materials.failures.items():
        whole.loc[row, ["level", "reason"]] = "failed", f"Not assessed: {reason}."
    return whole


def _space_groups(problem: Problem, seed: int, progress: bool) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Of the usable training rows, -1 where not looked for, and of the usable candidates."""
    train, pool = problem.train, problem.pool
    rows = np.flatnonzero(train.inside)
    if len(rows) > MOST_SYMMETRIES and train.materials.structures is not None:
        rows = np.random.default_rng(seed).permutation(rows)[:MOST_SYMMETRIES]
        problem.notes.append(
            f"Space groups were counted in a sample of {MOST_SYMMETRIES} training structures."
        )
    found, known = space_groups(train.materials, train.rows[rows], progress), np.full(len(train.rows), -1)
    if found is not None:
        known[rows] = found
    return None if found is None else known, space_groups(pool.materials, pool.rows, progress)


def _element_coverage(problem: Problem, values: pd.DataFrame) -> pd.DataFrame | None:
    def tags(side: Side) -> list[frozenset[int]]:
        elements = side.materials.elements
        return [] if elements is None else [elements[row] for row in side.rows[side.inside]]

    train, pool = tags(problem.train), tags(problem.pool)
    return (
        count_by(train, pool, values).rename(lambda z: chemical_symbols[z])
        if any(train) and any(pool)
        else None
    )


def _group_coverage(groups: tuple, inside: np.ndarray, values: pd.DataFrame) -> pd.DataFrame | None:
    if any(side is None or side.max() <= 0 for side in groups):
        return None
    train, pool = (
        [[int(group)] * int(group > 0) for group in side] for side in (groups[0], groups[1][inside])
    )
    return count_by(train, pool, values) if any(pool) else None


def _disagreement_map(problem: Problem, votes: Votes, seed: int) -> pd.DataFrame:
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(problem.pool.inside))[:MOST_MAPPED]
    xy = umap(pairwise_gaps(votes.matrix[:, rows]).T, DISAGREEMENT_NEIGHBOURS, seed)
    return pd.DataFrame(xy, index=problem.pool.rows[rows], columns=["x", "y"])
