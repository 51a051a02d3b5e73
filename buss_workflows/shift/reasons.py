"""Each candidate's risk, in words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from ase.data import chemical_symbols

from buss_workflows.shift.problem import Problem
from buss_workflows.shift.risk import Risk

NOTABLE_EXCESS = 0.1  # it raises the risk by a tenth
MOST_CAUSES = 3


def explain(problem: Problem, table: pd.DataFrame, found: Risk, large: float) -> list[str]:
    """`table` has the usable candidates' columns. An error over `large` is rare in cross-validation."""
    train, pool = problem.train, problem.pool
    own, trained = pool.materials.elements, train.materials.elements
    seen = (
        None if own is None or trained is None else frozenset().union(*(trained[row] for row in train.rows))
    )
    ranges = {
        inside: (x.min(axis=0), x.max(axis=0))
        for inside, x in ((True, train.x[train.inside]), (False, train.x))
    }

    def causes(i: int, row: pd.Series) -> Iterator[str]:
        if own is not None and seen is not None and (new := own[pool.rows[i]] - seen):
            yield f"no training material holds {' or '.join(chemical_symbols[z] for z in sorted(new))}"
        if row.cluster:
            yield f"it lies in uncovered cluster {row.cluster}"
        if found.excess[i] > NOTABLE_EXCESS:
            column = found.worst_feature[i]
            low, high = (end[column] for end in ranges[bool(pool.inside[i])])
            value = pool.x[i, column]
            yield f"its {problem.names[column]} is {value:.4g}, outside the training range {low:.4g} to {high:.4g}"
        elif found.nearest[i, 0] > found.usual_distance:
            yield "it is farther from the training data than 99% of the training rows are from one another"
        doubts = [
            (row.disagreement, f"the models differ by {row.disagreement:.2g} on average"),
            (found.smooth_gap[i], f"the forest and a kernel model differ by {found.smooth_gap[i]:.2g}"),
            (
                (row.interval_high - row.interval_low) / 4,
                f"the forest's trees range from {row.interval_low:.3g} to {row.interval_high:.3g}",
            ),
        ]
        size, text = max(doubts)
        if size > large / 2 or row.risk > large / 2:
            yield text

    reasons = []
    for i, row in enumerate(table.itertuples()):
        text = "; ".join(list(causes(i, row))[:MOST_CAUSES])
        text = text or "it is close to the training data, and the models agree"
        text += "." if pool.inside[i] else ". It is outside the compared subspace."
        reasons.append(text[0].upper() + text[1:])
    return reasons


def levels(risk: np.ndarray, large: float) -> np.ndarray:
    return np.select([risk > large, risk > large / 2], ["high", "medium"], "low")
