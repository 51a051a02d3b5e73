"""Counting decorated clusters, and turning the counts into correlation functions.

Count k is the number of clusters whose atoms match one decoration of one orbit; count 0 is the number of
primitive cells. Species 0 of a site appears in no decoration. Every correlation function is a fixed linear
combination of these integers, which is what lets the Monte Carlo work on bits.
"""

from functools import reduce
from itertools import combinations

import numpy as np

from buss_workflows.clusters.orbits import Orbit, identify
from buss_workflows.compiled import kernel
from buss_workflows.lattice import Supercell
from buss_workflows.lattice.hermite import cell_index, cell_offset

CHUNK = 256  # primitive cells counted at a time


def site_functions(n_species: int) -> np.ndarray:
    """Trigonometric site basis (function, species), orthonormal for equal fractions. Row 0 is the constant."""
    index, species = np.indices((n_species, n_species))
    angle = 2 * np.pi * ((index + 1) // 2) * species / n_species
    values = np.where(index == 0, 1.0, np.where(index % 2, -np.cos(angle), -np.sin(angle)))
    return values / np.sqrt(np.mean(values**2, axis=1, keepdims=True))


class PatternCounter:
    """Counts clusters by their species. `targets[orbit][pattern]` is the count that one such cluster adds to."""

    def __init__(self, orbits: list[Orbit], targets: list[np.ndarray], size: int) -> None:
        self.orbits, self.targets, self.size = orbits, targets, size
        sites = np.concatenate([orbit.clusters.reshape(-1, 4) for orbit in orbits])
        sites, members = np.unique(sites, axis=0, return_inverse=True)
        layout = np.array([(len(orbit.clusters), orbit.order, orbit.classes.size) for orbit in orbits])
        radices = orbits[0].lattice.n_species[sites[:, 3]]
        self._tables = sites, radices, members.ravel(), layout, np.concatenate([t.ravel() for t in targets])

    def __len__(self) -> int:
        return self.size

    def count(self, supercell: Supercell, occupations: np.ndarray) -> np.ndarray:
        """Counts (structures, counts) of occupations (structures, sites) of one supercell."""
        counts = np.zeros((len(occupations), self.size))
        _count(
            supercell.form,
            occupations.reshape(len(occupations), supercell.n_cells, -1),
            *self._tables,
            counts,
        )
        return counts


class ClusterCounter(PatternCounter):
    """Counts the decorations of `orbits`, which must hold the orbit of each of their subclusters."""

    def __init__(self, orbits: list[Orbit]) -> None:
        self.starts = np.cumsum([1, *(len(orbit.decorations) for orbit in orbits)])
        self.terms = np.concatenate([[1], *(orbit.terms for orbit in orbits)])
        targets = [
            np.where(o.classes < 0, 0, o.classes + s) for o, s in zip(orbits, self.starts, strict=False)
        ]
        super().__init__(orbits, targets, int(self.starts[-1]))

    def count(self, supercell: Supercell, occupations: np.ndarray) -> np.ndarray:
        counts = super().count(supercell, occupations)
        counts[:, 0] = supercell.n_cells
        return counts

    def correlations(self) -> np.ndarray:
        """The matrix that takes counts per primitive cell to correlation functions, one per count."""
        homes = {}
        for index, orbit in enumerate(self.orbits):
            homes.update(
                {name: (index, order) for name, order in zip(*identify(orbit.clusters), strict=True)}
            )
        matrix = np.zeros((len(self), len(self)))
        matrix[0, 0] = 1
        for start, orbit in zip(self.starts, self.orbits, strict=False):
            # Index 0 now stands for "any species", so each pattern is a decoration of a subcluster.
            targets = np.zeros(orbit.shape, int)
            for kept in (
                c for size in range(orbit.order) for c in combinations(range(orbit.order), size + 1)
            ):
                names, orders = identify(orbit.clusters[:1, kept])
                index, order = homes[names[0]]
                theirs = self.targets[index].transpose(order[np.argsort(orders[0])])
                where = tuple(slice(1, None) if site in kept else 0 for site in range(orbit.order))
                targets[where] = theirs[(slice(1, None),) * len(kept)]
            bases = [site_functions(n) for n in orbit.shape]
            for basis in bases:
                basis[:, 1:] -= basis[:, :1]
            for row, decoration in enumerate(orbit.decorations, start):
                values = reduce(
                    np.multiply.outer, [basis[i] for basis, i in zip(bases, decoration, strict=True)]
                )
                matrix[row] = np.bincount(targets.ravel(), values.ravel(), len(self))
        return matrix / self.terms


@kernel
def _count(
    form: np.ndarray,
    occupations: np.ndarray,
    sites: np.ndarray,
    radices: np.ndarray,
    members: np.ndarray,
    layout: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
) -> None:
    n_cells = occupations.shape[1]
    room = min(CHUNK, n_cells)
    cells = np.empty((len(sites), room), np.uint32)
    species = np.empty((len(sites), room), np.uint32)
    patterns = np.empty(room, np.uint32)
    histogram = np.empty(len(targets), np.int64)
    for first in range(0, n_cells, room):
        width = min(room, n_cells - first)
        for c in range(width):
            x, y, z = cell_offset(form, first + c)
            for s in range(len(sites)):
                cells[s, c] = cell_index(form, x + sites[s, 0], y + sites[s, 1], z + sites[s, 2])
        for structure in range(len(occupations)):
            for s in range(len(sites)):
                for c in range(width):
                    species[s, c] = occupations[structure, cells[s, c], sites[s, 3]]
            for p in range(len(histogram)):
                histogram[p] = 0
            member, start = 0, 0
            for orbit in range(len(layout)):
                for _ in range(layout[orbit, 0]):
                    for c in range(width):
                        patterns[c] = 0
                    for _ in range(layout[orbit, 1]):
                        s = members[member]
                        radix = np.uint32(radices[s])
                        for c in range(width):
                            patterns[c] = patterns[c] * radix + species[s, c]
                        member += 1
                    for c in range(width):
                        histogram[np.uint64(start + patterns[c])] += 1
                start += layout[orbit, 2]
            for p in range(len(histogram)):
                counts[structure, targets[p]] += histogram[p]
