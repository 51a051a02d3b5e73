"""Dropping correlated features, one after another."""

import numpy as np

THRESHOLD = 0.7


def varies(x: np.ndarray) -> np.ndarray:
    """Which columns differ by more than rounding."""
    return np.ptp(x, axis=0) > 1e-10 * np.abs(x).max(axis=0)


def uncorrelated(
    x: np.ndarray, priority: np.ndarray | None = None, threshold: float = THRESHOLD
) -> list[int]:
    """The columns that stay: each varies, and has |Pearson's r| <= threshold with every one kept before it.

    Columns are tried by falling `priority`. By default, that is how much of the others a column explains.
    """
    columns = np.flatnonzero(varies(x))
    if len(columns) < 2:
        return columns.tolist()
    r = np.abs(np.corrcoef(x[:, columns], rowvar=False))
    priority = (r**2).sum(axis=0).round(9) if priority is None else priority[columns]
    kept: list[int] = []
    for column in np.argsort(-priority, kind="stable"):
        if (r[column, kept] <= threshold).all():
            kept.append(column)
    return columns[kept].tolist()
