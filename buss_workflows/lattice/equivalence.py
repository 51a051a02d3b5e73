"""Kernels that tell when two occupations are one structure, and list each structure once."""

import numpy as np

from buss_workflows.compiled import kernel
from buss_workflows.lattice.hermite import cell_index, cell_offset, compare_forms, hermite_form, rotated_form


@kernel
def _compare_shifted(form: np.ndarray, cells: np.ndarray, shift: int, other: np.ndarray) -> int:
    """Compare `cells` (cells, basis), translated by cell number `shift`, with `other`."""
    u, v, w = cell_offset(form, shift)
    for cell in range(len(cells)):
        x, y, z = cell_offset(form, cell)
        source = cell_index(form, x + u, y + v, z + w)
        for basis in range(cells.shape[1]):
            if cells[source, basis] != other[cell, basis]:
                return -1 if cells[source, basis] < other[cell, basis] else 1
    return 0


@kernel
def smallest_period(form: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The form of the smallest supercell in which the occupation (cells, basis) repeats."""
    period = form.copy()
    vectors = np.empty((4, 3), np.int64)
    for shift in range(1, len(cells)):
        offset = cell_offset(form, shift)
        if cell_index(period, *offset) and _compare_shifted(form, cells, shift, cells) == 0:
            for k in range(3):
                vectors[0, k], vectors[1, k], vectors[2, k] = period[0, k], period[1, k], period[2, k]
                vectors[3, k] = offset[k]
            period = hermite_form(vectors)
    return period


@kernel
def site_images(form: np.ndarray, target: np.ndarray, rotation: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Where one symmetry operation takes each site, in the supercell `target`. `images` is (basis, 4)."""
    moved = np.empty(form[0, 0] * form[1, 1] * form[2, 2] * len(images), np.int64)
    for site in range(len(moved)):
        x, y, z = cell_offset(form, site // len(images))
        image = images[site % len(images)]
        u = rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z + image[0]
        v = rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z + image[1]
        w = rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z + image[2]
        moved[site] = cell_index(target, u, v, w) * len(images) + image[3]
    return moved


@kernel
def canonical(
    form: np.ndarray, cells: np.ndarray, rotations: np.ndarray, images: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The form and occupation that sort first among all symmetry images of a structure."""
    best_form = form
    for r in range(len(rotations)):
        trial = rotated_form(form, rotations[r])
        if compare_forms(trial, best_form) < 0:
            best_form = trial
    width = cells.shape[1]
    best, turned = cells.copy(), cells.copy()
    best[0, 0] = 255
    for r in range(len(rotations)):
        if compare_forms(rotated_form(form, rotations[r]), best_form):
            continue
        for site, image in enumerate(site_images(form, best_form, rotations[r], images[r])):
            turned[image // width, image % width] = cells[site // width, site % width]
        for shift in range(len(cells)):
            if _compare_shifted(best_form, turned, shift, best) < 0:
                u, v, w = cell_offset(best_form, shift)
                for cell in range(len(cells)):
                    x, y, z = cell_offset(best_form, cell)
                    for basis in range(width):
                        best[cell, basis] = turned[cell_index(best_form, x + u, y + v, z + w), basis]
    return best_form, best


@kernel
def _next_arrangement(values: np.ndarray, start: int, stop: int) -> bool:
    """Step values[start:stop] to its next permutation. After the last, go back to the first and say no."""
    i = stop - 2
    while i >= start and values[i] >= values[i + 1]:
        i -= 1
    if i >= start:
        j = stop - 1
        while values[j] <= values[i]:
            j -= 1
        values[i], values[j] = values[j], values[i]
    low, high = i + 1, stop - 1
    while low < high:
        values[low], values[high] = values[high], values[low]
        low, high = low + 1, high - 1
    return i >= start


@kernel
def distinct_arrangements(
    values: np.ndarray, bounds: np.ndarray, permutations: np.ndarray, n_translations: int, found: np.ndarray
) -> tuple[int, bool]:
    """Fill `found` with arrangements that sort first under `permutations` and repeat no smaller cell.

    Each stretch of `values` between `bounds` is permuted in place, so a further call goes on. The pure
    translations come first in `permutations`. Returns how many were found, and whether more remain.
    """
    count, more = 0, True
    while more and count < len(found):
        first = True
        for p in range(len(permutations)):
            k = 0
            while k < len(values) and values[permutations[p, k]] == values[k]:
                k += 1
            first = p >= n_translations if k == len(values) else values[permutations[p, k]] > values[k]
            if not first:
                break
        if first:
            for k in range(len(values)):
                found[count, k] = values[k]
            count += 1
        more = False
        for s in range(len(bounds) - 1):
            more = more or _next_arrangement(values, bounds[s], bounds[s + 1])
    return count, more
