"""A heat-capacity curve of CZTS on all cores, and transitions with known answers. Prints a Markdown table."""

import time
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.io import read
from ase.units import kB

import buss_workflows as buss
from buss_workflows.cores import available_cores
from buss_workflows.thermo.cells import random_cell

TRAINING = Path(__file__).parents[1] / "docs" / "czts" / "training.extxyz"
COUPLING = 0.01  # eV


def czts_curve(workers):
    lattice = buss.Lattice(bulk("ZnS", "zincblende", a=5.43), [["Cu", "Zn", "Sn"], ["S"]])
    structures = read(TRAINING, ":")
    model = buss.fit(
        buss.ClusterSpace(lattice, [8, 5.5, 4]), structures, [s.get_potential_energy() for s in structures]
    )
    cell = random_cell(lattice, np.array([0.5, 0.25, 0.25]), 1728, np.random.default_rng(0))
    start = time.perf_counter()
    result = buss.thermodynamics(
        model, cell, np.geomspace(100, 4000, 60), sweeps=5000, workers=workers, progress=True
    )
    return f"{time.perf_counter() - start:.0f} s, with {len(result.points) - 60} more temperatures around the peaks"


def ising(primitive, repeat, exact):
    lattice = buss.Lattice(primitive, [["Cu", "Au"]])
    space = buss.ClusterSpace(lattice, [1.01 * lattice.neighbour_distance])
    model = buss.ClusterExpansion(space, [0, 0, -COUPLING * space.multiplicities[2]])
    unit = COUPLING / kB
    temperatures = np.linspace(0.75, 1.3, 9) * exact * unit
    result = buss.thermodynamics(
        model, primitive.repeat(repeat), temperatures, chemical_potentials={}, progress=True
    )
    peak = max(result.transitions, key=lambda transition: transition.height)
    found = peak.temperature / unit
    return f"kT/J = {found:.3f} ± {peak.error / unit:.3f}, {found / exact - 1:+.1%} from {exact}"


if __name__ == "__main__":
    print("| Case | Result |\n|---|---|")
    for workers in sorted({1, available_cores()}):
        print(
            f"| CZTS, 1,728 atoms, 60 temperatures of 5,000 sweeps, cores: {workers} | {czts_curve(workers)} |"
        )
    print(
        f"| Ising, square, 64 × 64 | {ising(Atoms('Cu', cell=[2.5, 2.5, 20], pbc=True), (64, 64, 1), 2.269)} |"
    )
    print(f"| Ising, fcc, 20 × 20 × 20 | {ising(bulk('Cu'), 20, 9.794)} |")
