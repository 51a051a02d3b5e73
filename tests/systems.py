"""Lattices and data sets that many tests use."""

from functools import cache

import numpy as np
from ase import Atoms
from ase.build import bulk

from buss_workflows.clusters import ClusterExpansion, ClusterSpace
from buss_workflows.lattice import Configuration, Lattice

TRICLINIC = [[3.1, 0.0, 0.0], [0.7, 3.4, 0.0], [0.4, 0.9, 3.8]]
MONOCLINIC = [[3.0, 0.0, 0.0], [0.0, 3.6, 0.0], [1.1, 0.0, 4.4]]
SYSTEMS = {
    "A": (bulk("ZnS", "zincblende", a=5.43), [["Cu", "Zn", "Sn"], ["S"]], [8.0, 5.5, 4.0]),
    "B": (bulk("Ag", a=4.09), [["Ag", "Pd"]], [13.5, 6.5, 6.0]),
    "C": (bulk("Ni", a=3.6), [["Co", "Cr", "Fe", "Mn", "Ni"]], [6.0, 3.7]),
    "D": (bulk("LiO", "rocksalt", a=4.2), [["Li", "Mn", "Ti"], ["O", "F"]], [7.0, 4.3]),
    "fcc": (bulk("Cu", a=3.8), [["Cu", "Au"]], [8.0, 4.0, 2.8]),
    "hcp": (bulk("Mg"), [["Mg", "Zn", "X"]] * 2, [5.6, 3.3, 3.3]),
    "wurtzite": (bulk("SiC", "wurtzite", a=3.12, c=4.99), [["Si", "Al"], ["C", "N"]] * 2, [5.0, 3.3]),
    "triclinic": (
        Atoms("CuO", scaled_positions=[[0, 0, 0], [0.43, 0.37, 0.56]], cell=TRICLINIC, pbc=True),
        [["Cu", "Ag", "Au"], ["O", "X"]],
        [4.2, 3.5],
    ),
    "monoclinic": (
        Atoms("Cu2", scaled_positions=[[0.2, 0.25, 0.3], [0.8, 0.75, 0.7]], cell=MONOCLINIC, pbc=True),
        [["Cu", "Ag", "Au"]] * 2,
        [3.1, 3.9, 3.7],  # triplets reach past the pairs
    ),
}


@cache
def workload(name):
    primitive, sites, cutoffs = SYSTEMS[name]
    return ClusterSpace(Lattice(primitive, sites), cutoffs)


def random_configuration(lattice, matrix, seed=0):
    supercell = lattice.supercell(matrix)
    return Configuration(supercell, np.random.default_rng(seed).integers(lattice.n_species[supercell.basis]))


def random_model(space, members=1, scale=0.005, seed=0):
    """Interactions of about `scale` eV a cluster, on which the members differ by 30%."""
    rng = np.random.default_rng(seed)
    mean = rng.normal(0, scale, len(space)) * space.multiplicities
    return ClusterExpansion(space, mean * rng.normal(1, 0.3, (members, len(space))))


def data_set(shared, name):
    """The lattice and the ideal structures of a public data set."""
    from ase.io import read

    primitive = read(shared / "data" / name / "prim.extxyz")
    lattice = Lattice(primitive, [allowed.split(",") for allowed in primitive.arrays["allowed"]])
    return lattice, read(shared / "data" / name / "structures.extxyz.gz", ":")
