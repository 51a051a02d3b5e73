"""Compiled search for the supercells, origins and sites that could explain a relaxed cell.

A supercell matrix M turns the cell's fractional coordinates f into the parent's, x = f @ M. Its columns are
therefore the Miller indices of the parent's reciprocal vectors, and that is how they are looked for.
Loops are written out, because array expressions take numba several times as long to compile.
"""

import numpy as np

from buss_workflows.compiled import kernel


@kernel
def shorten(cell: np.ndarray) -> np.ndarray:
    """A unimodular matrix that makes the rows of `cell` short and nearly orthogonal."""
    rows, change = cell.copy(), np.zeros((3, 3), np.int64)
    for i in range(3):
        change[i, i] = 1
    shorter = True
    while shorter:
        shorter = False
        for i in range(3):
            for j in range(3):
                overlap = rows[i, 0] * rows[j, 0] + rows[i, 1] * rows[j, 1] + rows[i, 2] * rows[j, 2]
                ratio = overlap / (rows[j, 0] ** 2 + rows[j, 1] ** 2 + rows[j, 2] ** 2)
                if i != j and abs(ratio) > 0.5001:
                    times, shorter = round(ratio), True
                    for a in range(3):
                        rows[i, a] -= times * rows[j, a]
                        change[i, a] -= times * change[j, a]
    return change


@kernel
def supercells(
    indices: np.ndarray,
    vectors: np.ndarray,
    members: np.ndarray,
    metric: np.ndarray,
    sizes: np.ndarray,
    bound: float,
    hashes: np.ndarray,
) -> list[tuple[float, int, int, int, int]]:
    """Triples of reflections whose strain costs at most `bound`, one of each symmetry class.

    `indices` and `vectors` (k, 3) are Miller indices and Cartesian reciprocal vectors, and `members[i, k]`
    says whether k may be the parent's i-th. `sizes[n]` holds the factor that takes out the change of volume
    for n cells (0 if n is ruled out) and that change's cost. Returns (cost, class, three reflections).
    """
    found = [(0.0, 0, 0, 0, 0)][:0]
    count = len(indices)
    h, q = indices, vectors
    for i in range(count):
        if not members[0, i]:
            continue
        qii = q[i, 0] ** 2 + q[i, 1] ** 2 + q[i, 2] ** 2
        for j in range(count):
            if not members[1, j]:
                continue
            n0 = h[i, 1] * h[j, 2] - h[i, 2] * h[j, 1]
            n1 = h[i, 2] * h[j, 0] - h[i, 0] * h[j, 2]
            n2 = h[i, 0] * h[j, 1] - h[i, 1] * h[j, 0]
            partial = metric[0, 0] * qii
            for a in range(3):
                partial += (metric[1, 1] * q[j, a] + 2 * metric[0, 1] * q[i, a]) * q[j, a]
            for k in range(count):
                n = abs(n0 * h[k, 0] + n1 * h[k, 1] + n2 * h[k, 2])
                if n >= len(sizes) or sizes[n, 0] == 0 or not members[2, k]:
                    continue
                trace = partial
                for a in range(3):
                    mixed = metric[0, 2] * q[i, a] + metric[1, 2] * q[j, a]
                    trace += (metric[2, 2] * q[k, a] + 2 * mixed) * q[k, a]
                # The trace of a volume-keeping stretch squared is 3 + 2 |strain|², to second order.
                cost = max(0.0, (trace * sizes[n, 0] - 3) / 6) + sizes[n, 1]
                if cost <= bound:
                    lowest = 1 << 62
                    for r in range(len(hashes)):
                        code = 0
                        for a in range(3):
                            code += h[i, a] * hashes[r, a, 0] + h[j, a] * hashes[r, a, 1]
                            code += h[k, a] * hashes[r, a, 2]
                        lowest = min(lowest, code)
                    found.append((cost, lowest, i, j, k))
    return found


@kernel
def _assign(
    x: np.ndarray,
    origin: np.ndarray,
    allowed: np.ndarray,
    basis: np.ndarray,
    cell: np.ndarray,
    safe: float,
    sites: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Give each atom its nearest allowed site: `sites` (offset, basis index) and fractional `moves`."""
    for atom in range(len(x)):
        nearest = np.inf
        for wide in range(2):  # rounding finds every site within sqrt(safe); look further only if none is
            if nearest < safe:
                break
            for b in range(len(basis)):
                if not allowed[atom, b]:
                    continue
                d0 = x[atom, 0] - origin[0] - basis[b, 0]
                d1 = x[atom, 1] - origin[1] - basis[b, 1]
                d2 = x[atom, 2] - origin[2] - basis[b, 2]
                for image in range(8 if wide else 1):
                    if wide:
                        o0, o1 = np.floor(d0) + (image & 1), np.floor(d1) + (image >> 1 & 1)
                        o2 = np.floor(d2) + (image >> 2)
                    else:
                        o0, o1, o2 = np.rint(d0), np.rint(d1), np.rint(d2)
                    square = 0.0
                    for a in range(3):
                        square += (
                            (d0 - o0) * cell[0, a] + (d1 - o1) * cell[1, a] + (d2 - o2) * cell[2, a]
                        ) ** 2
                    if square < nearest:
                        nearest = square
                        sites[atom, 0], sites[atom, 1], sites[atom, 2], sites[atom, 3] = o0, o1, o2, b
                        moves[atom, 0], moves[atom, 1], moves[atom, 2] = d0 - o0, d1 - o1, d2 - o2


@kernel
def settle(
    x: np.ndarray,
    origin: np.ndarray,
    allowed: np.ndarray,
    basis: np.ndarray,
    cell: np.ndarray,
    safe: float,
    sites: np.ndarray,
    moves: np.ndarray,
) -> float:
    """Move `origin` until the atoms' displacements sum to zero. Returns their mean square."""
    for _ in range(6):
        _assign(x, origin, allowed, basis, cell, safe, sites, moves)
        drift = 0.0
        for a in range(3):
            mean = 0.0
            for atom in range(len(x)):
                mean += moves[atom, a] / len(x)
            for atom in range(len(x)):
                moves[atom, a] -= mean
            origin[a] += mean
            drift += abs(mean)
        if drift < 1e-9:
            break
    total = 0.0
    for atom in range(len(x)):
        for a in range(3):
            total += (
                moves[atom, 0] * cell[0, a] + moves[atom, 1] * cell[1, a] + moves[atom, 2] * cell[2, a]
            ) ** 2
    return total / len(x)


@kernel
def origins(
    x: np.ndarray, anchors: np.ndarray, allowed: np.ndarray, basis: np.ndarray, cell: np.ndarray, safe: float
) -> list[tuple[float, float, float, float]]:
    """The distinct origins found by putting each anchor atom on each of its sites: (mean square, origin)."""
    found = [(0.0, 0.0, 0.0, 0.0)][:0]
    sites, moves, origin = np.empty((len(x), 4), np.int64), np.empty((len(x), 3)), np.empty(3)
    for atom in anchors:
        for b in range(len(basis)):
            if not allowed[atom, b]:
                continue
            for a in range(3):
                origin[a] = x[atom, a] - basis[b, a]
            square = settle(x, origin, allowed, basis, cell, safe, sites, moves)
            new = True
            for other in found:
                d0, d1, d2 = origin[0] - other[1], origin[1] - other[2], origin[2] - other[3]
                if abs(d0 - np.rint(d0)) + abs(d1 - np.rint(d1)) + abs(d2 - np.rint(d2)) < 1e-6:
                    new = False
            if new:
                found.append((square, origin[0], origin[1], origin[2]))
    return found
