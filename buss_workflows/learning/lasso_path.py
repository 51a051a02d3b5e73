"""The exact LASSO path by homotopy (Osborne et al. 2000; Efron et al. 2004), from a Gram matrix."""

import numpy as np

from buss_workflows.compiled import kernel

COLLINEAR = 1e-9  # the share of a column's norm that must lie outside the active columns


@kernel(fastmath=True)
def _forward(lower: np.ndarray, vector: np.ndarray, size: int) -> None:
    for i in range(size):
        total = vector[i]
        for j in range(i):
            total -= lower[i, j] * vector[j]
        vector[i] = total / lower[i, i]


@kernel(fastmath=True)
def _backward(lower: np.ndarray, vector: np.ndarray, size: int) -> None:
    for i in range(size - 1, -1, -1):
        vector[i] /= lower[i, i]
        value = vector[i]
        for j in range(i):
            vector[j] -= lower[i, j] * value


@kernel(fastmath=True)
def _remove_row(lower: np.ndarray, row: int, size: int) -> None:
    """Downdate a Cholesky factor by Givens rotations."""
    for i in range(row, size - 1):
        for j in range(i + 2):
            lower[i, j] = lower[i + 1, j]
    for i in range(row, size - 1):
        radius = np.hypot(lower[i, i], lower[i, i + 1])
        cos, sin = lower[i, i] / radius, lower[i, i + 1] / radius
        for j in range(i, size - 1):
            a, b = lower[j, i], lower[j, i + 1]
            lower[j, i], lower[j, i + 1] = cos * a + sin * b, cos * b - sin * a


@kernel(fastmath=True)
def lasso_path(gram: np.ndarray, moments: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Minimise `w @ gram @ w / 2 - moments @ w + penalty * |w|_1` for each of the falling `penalties`.

    Returns (penalties, columns). A column that the active ones already span stays out.
    """
    n = len(moments)
    path = np.zeros((len(penalties), n))
    weights, slope, direction, signs = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    lower = np.zeros((n, n))
    active = np.zeros(n, np.int64)
    gradient = moments.copy()
    scale = np.diag(gram).max()
    usable = np.diag(gram) > 1e-12 * scale
    free = usable.copy()
    penalty = np.abs(gradient).max()
    size = done = 0
    while done < len(penalties) and penalties[done] >= penalty:
        done += 1
    entering = int(np.argmax(np.abs(gradient)))
    for _ in range(50 * n + 50):
        if done == len(penalties):
            return path
        if entering >= 0:
            free[entering] = False
            row = lower[size]
            for i in range(size):
                row[i] = gram[entering, active[i]]
            _forward(lower, row, size)
            pivot = gram[entering, entering]
            for i in range(size):
                pivot -= row[i] * row[i]
            if pivot > COLLINEAR * gram[entering, entering]:
                row[size] = np.sqrt(pivot)
                active[size], signs[size], weights[size] = entering, np.sign(gradient[entering]), 0.0
                size += 1
        for i in range(size):
            direction[i] = signs[i]
        _forward(lower, direction, size)
        _backward(lower, direction, size)
        slope[:] = 0.0
        for i in range(size):
            column, rate = gram[active[i]], direction[i]
            for j in range(n):
                slope[j] += rate * column[j]

        # The next kink: a gradient reaches the penalty, or a weight reaches zero.
        step, entering, leaving = penalty, -1, -1
        for j in range(n):
            if free[j]:
                for sign in (1.0, -1.0):
                    closing, gap = 1.0 - sign * slope[j], max(penalty - sign * gradient[j], 0.0)
                    if closing > 1e-9 and gap < step * closing:
                        step, entering = gap / closing, j
        for i in range(size):
            shrinking = -signs[i] * direction[i]
            if shrinking > 1e-12 / scale and abs(weights[i]) < step * shrinking:
                step, entering, leaving = abs(weights[i]) / shrinking, -1, i

        while done < len(penalties) and penalties[done] >= penalty - step:
            for i in range(size):
                path[done, active[i]] = weights[i] + (penalty - penalties[done]) * direction[i]
            done += 1
        penalty -= step
        for i in range(size):
            weights[i] += step * direction[i]
        for j in range(n):
            gradient[j] -= step * slope[j]
        if leaving >= 0:
            _remove_row(lower, leaving, size)
            size -= 1
            for i in range(leaving, size):
                active[i], signs[i], weights[i] = active[i + 1], signs[i + 1], weights[i + 1]
            free[:] = usable
            for i in range(size):
                free[active[i]] = False
    for i in range(size):  # ties made the path cycle: keep its last point
        path[done:, active[i]] = weights[i]
    return path
