"""The parent lattice: a primitive cell, and the species that each site may hold."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from numpy.typing import ArrayLike

from buss_workflows.errors import InputError
from buss_workflows.lattice import symmetry
from buss_workflows.lattice.hermite import compact_matrices, distinct_forms
from buss_workflows.lattice.ideal import read_ideal
from buss_workflows.lattice.supercell import Configuration, Supercell

MAX_PARENT_ATOMS = 2000


def element(name: object, place: str = "sites") -> str:
    """The chemical symbol in a species name, without its oxidation state. A vacancy is X."""
    symbol = re.sub(r"\d*[+-]\d*$", "", str(name).strip()).capitalize()
    if symbol in ("Va", "Vac", "Vacancy"):
        return "X"
    if symbol not in atomic_numbers:
        raise InputError(f"{place}: {name!r} is not an element. Use chemical symbols, and X for a vacancy.")
    return symbol


@dataclass(frozen=True)
class Sublattice:
    """Primitive sites that share their species, and among which atoms can swap."""

    name: str
    species: tuple[str, ...]
    sites: tuple[int, ...]


class Lattice:
    """A parent crystal with one list of allowed species per atom.

    The cell is reduced to a primitive one, in the same Cartesian frame. Sites with the same species form
    one sublattice, unless `labels` (one per atom) tells them apart.
    """

    def __init__(
        self,
        atoms: Atoms,
        sites: Sequence[Sequence[str]],
        labels: Sequence[str] | None = None,
        symprec: float = 0.01,
    ) -> None:
        allowed = _allowed_species(atoms, sites)
        kinds = list(zip(allowed, [""] * len(atoms) if labels is None else map(str, labels), strict=True))
        ids = np.array([sorted(set(kinds)).index(kind) for kind in kinds])
        cell = np.array(atoms.cell.array, float)
        self.cell, kept = symmetry.primitive_cell(cell, atoms.positions @ np.linalg.inv(cell), ids, symprec)
        self.symprec = symprec
        self.inverse_cell = np.linalg.inv(self.cell)
        self.sites = tuple(allowed[i] for i in kept)
        self.labels = tuple(kinds[i][1] for i in kept)
        self.kinds = ids[kept]
        positions = symmetry.symmetrised(self.cell, atoms.positions[kept], self.kinds, symprec)
        self.primitive = Atoms([site[0] for site in self.sites], positions, cell=self.cell, pbc=True)
        self.fractions = self.primitive.positions @ self.inverse_cell
        self.rotations, self.translations = symmetry.operations(
            self.cell, self.fractions, self.kinds, symprec
        )
        self.images = symmetry.basis_images(self.cell, self.fractions, self.rotations, self.translations)

        self.species = tuple(dict.fromkeys(symbol for site in self.sites for symbol in site))
        self.n_species = np.array([len(site) for site in self.sites])
        self.numbers = np.full((len(self), self.n_species.max()), -1)
        for row, site in zip(self.numbers, self.sites, strict=True):
            row[: len(site)] = [atomic_numbers[symbol] for symbol in site]
        groups = [np.flatnonzero(self.kinds == kind).tolist() for kind in np.unique(self.kinds)]
        self.sublattices = tuple(
            Sublattice(self.labels[g[0]] or "/".join(self.sites[g[0]]), self.sites[g[0]], tuple(g))
            for g in groups
            if len(self.sites[g[0]]) > 1
        )
        # (sublattice, species) of each entry of a composition
        self.columns = tuple((sublattice, s) for sublattice in self.sublattices for s in sublattice.species)
        self.column_sites = np.array([len(sublattice.sites) for sublattice, _ in self.columns])

    def __len__(self) -> int:
        return len(self.sites)

    def __repr__(self) -> str:
        return f"Lattice({' '.join('/'.join(site) for site in self.sites)})"

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Lattice)
            and (self.sites, self.kinds.tolist()) == (other.sites, other.kinds.tolist())
            and np.allclose(self.cell, other.cell, atol=1e-6, rtol=0)
            and np.allclose(self.fractions, other.fractions, atol=1e-6, rtol=0)
        )

    def __hash__(self) -> int:
        return hash(self.sites)

    def neighbours(self, basis: int, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
        """The other sites (x, y, z, basis) within `cutoff` of a primitive atom, nearest first, and their distances."""
        matrix = compact_matrices(np.eye(3)[None], self.cell)[0]
        inverse = np.linalg.inv(matrix @ self.cell)
        reach = np.ceil(cutoff * np.linalg.norm(inverse, axis=0) + 0.5).astype(int)
        box = np.indices(2 * reach + 1).reshape(3, -1).T - reach
        gaps = self.primitive.positions - self.primitive.positions[basis]
        offsets = (box - np.rint(gaps @ inverse).astype(int)[:, None]) @ matrix
        distances = np.linalg.norm(offsets @ self.cell + gaps[:, None], axis=2)
        other, image = np.nonzero((distances <= cutoff + 1e-5) & (distances > 1e-5))
        order = np.argsort(distances[other, image].round(6), kind="stable")
        return np.column_stack([offsets[other, image], other])[order], distances[other, image][order]

    @cached_property
    def neighbour_distance(self) -> float:
        """The shortest distance between two sites."""
        reach = 1.2 * (self.primitive.cell.volume / len(self)) ** (1 / 3)  # past close packing
        return float(np.concatenate([self.neighbours(basis, reach)[1] for basis in range(len(self))]).min())

    def supercell(self, matrix: ArrayLike) -> Supercell:
        return Supercell(self, matrix)

    def hermite_forms(self, n_cells: int) -> np.ndarray:
        """One matrix for each symmetry-distinct supercell of `n_cells` primitive cells."""
        return distinct_forms(n_cells, self.rotations)

    def locate(self, structure: Atoms | Configuration) -> Configuration:
        """The configuration of a structure. One that is not on ideal sites is mapped."""
        if isinstance(structure, Configuration):
            return structure if structure.lattice == self else self.locate(structure.atoms())
        if not isinstance(structure, Atoms):
            raise InputError(f"A structure is an ase.Atoms, not a {type(structure).__name__}.")
        ideal = read_ideal(self, structure)
        return ideal[0] if ideal else self._mapped(structure)

    def map(self, relaxed: Atoms, **tolerances: Any) -> Atoms:
        """The structure on its ideal sites, with vacancies as X. Raises MappingError where that is unclear."""
        return self._mapped(relaxed, **tolerances).atoms()

    def _mapped(self, relaxed: Atoms, **tolerances: Any) -> Configuration:
        from buss_workflows.lattice.mapping import map_structure

        return map_structure(self, relaxed, **tolerances).configuration

    def to_dict(self) -> dict[str, Any]:
        return {
            "cell": self.cell.tolist(),
            "positions": self.primitive.positions.tolist(),
            "sites": [list(site) for site in self.sites],
            "labels": list(self.labels),
            "symprec": self.symprec,
        }

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Lattice:
        atoms = Atoms(positions=record["positions"], cell=record["cell"], pbc=True)
        return cls(atoms, record["sites"], record["labels"], record["symprec"])


def _allowed_species(atoms: Atoms, sites: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    if not 0 < len(atoms) <= MAX_PARENT_ATOMS:
        raise InputError(f"structure: it has {len(atoms)} atoms; a parent has 1 to {MAX_PARENT_ATOMS}.")
    if not (np.isfinite(atoms.positions).all() and abs(np.linalg.det(atoms.cell.array)) > 1e-6):
        raise InputError("structure: a parent needs three cell vectors and finite positions.")
    if len(sites) != len(atoms) or any(isinstance(site, str) or not len(site) for site in sites):
        raise InputError(
            f"sites: give one list of species for each of the {len(atoms)} atoms, as in [['Cu', 'Zn'], ['S']]."
        )
    allowed = [
        tuple(sorted({element(name) for name in site}, key=atomic_numbers.__getitem__)) for site in sites
    ]
    if max(map(len, allowed)) < 2:
        raise InputError("sites: no site can change. Allow two or more species on at least one.")
    return allowed
