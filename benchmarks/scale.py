"""Very large cells, start-up, sparse models and awkward lattices. Prints Markdown tables."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import bulk
from peers.workloads import WORKLOADS, best_rate

import buss_workflows as buss

FIRST_STEP = """
import buss_workflows as buss
from ase import Atoms
atoms = Atoms("ZnS", [[0, 0, 0], [1.3575] * 3], cell=[[0, 2.715, 2.715], [2.715, 0, 2.715], [2.715, 2.715, 0]], pbc=True)
space = buss.ClusterSpace(buss.Lattice(atoms, [["Cu", "Zn", "Sn"], ["S"]]), [8, 5.5, 4])
atoms = atoms.repeat(3)
atoms.symbols[:28:2] = "Cu"
buss.MonteCarlo(buss.ClusterExpansion(space, [0.01] * 40), atoms).run(1, 1000)
"""
TRICLINIC = Atoms(
    "CuO", scaled_positions=[[0, 0, 0], [0.43, 0.37, 0.56]], cell=[3.1, 3.5, 3.9, 76, 84, 78], pbc=True
)
LATTICES = {
    "hcp ternary": (bulk("Mg"), [["Mg", "Zn", "Y"]] * 2, [8, 5.7, 4.6]),
    "triclinic, two sublattices": (TRICLINIC, [["Cu", "Ag", "Au"], ["O", "X"]], [7, 4.6]),
    "fcc, five species, quadruplets": (bulk("Ni"), [["Co", "Cr", "Fe", "Mn", "Ni"]], [7, 4.4, 3.6]),
}


def random_model(primitive, species, cutoffs, share=1.0):
    space, rng = buss.ClusterSpace(buss.Lattice(primitive, species), cutoffs), np.random.default_rng(0)
    mean = rng.normal(0, 0.001, len(space)) * space.multiplicities * (rng.random(len(space)) < share)
    return buss.ClusterExpansion(space, mean * rng.normal(1, 0.1, (100, len(space))))


def large_cell(name, repeat):
    """Run in a process of its own, so that the peak memory is this cell's."""
    workload = WORKLOADS[name]
    atoms = workload.primitive.repeat(repeat)
    atoms.symbols = workload.symbols(np.arange(len(atoms)) % len(workload.species), np.random.default_rng(0))
    start = time.process_time()
    mc = buss.MonteCarlo(random_model(workload.primitive, workload.species, workload.cutoffs), atoms)
    mc.run(1, 2000)
    seconds = time.process_time() - start
    rate = best_rate(lambda steps: mc.run(steps, 2000))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {name}, {len(atoms):,} sites | {seconds:.1f} s | {memory:.0f} MB | {rate / 1e3:,.0f} |")


def wall_time(*command):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return f"{min(times):.2f} s"


def swap_rate(model):
    lattice, rng = model.space.lattice, np.random.default_rng(0)
    atoms = lattice.primitive.repeat(10)
    atoms.symbols = [rng.choice(site) for site in lattice.sites * 1000]
    mc = buss.MonteCarlo(model, atoms)
    return f"{best_rate(lambda steps: mc.run(steps, 2000)) / 1e3:,.0f}"


def main():
    print(
        "### Large cells\n\n| Cell | Set-up from `Atoms` | Peak memory | Thousand swaps a second |\n|---|---|---|---|",
        flush=True,
    )
    for name, repeat in (("A", "80,80,80"), ("B", "32,32,32")):
        subprocess.run([sys.executable, __file__, name, repeat], check=True)

    print("\n### Start-up\n\n| Wall time, best of five | Target | Measured |\n|---|---|---|")
    command = Path(sys.executable).with_name("buss")
    print(f"| `buss --help` | 0.3 s | {wall_time(command, '--help')} |")
    with tempfile.TemporaryDirectory() as folder:
        campaign = Path(folder, "campaign.yaml")
        subprocess.run([command, "init", "cuau-emt", folder], check=True, capture_output=True)
        subprocess.run([command, "run", campaign], check=True, capture_output=True)
        print(
            f"| `buss status`, starting and stopping the private server | 2 s | {wall_time(command, 'status', campaign)} |"
        )
    print(
        f"| A second process's first Monte Carlo step | 1.5 s | {wall_time(sys.executable, '-c', FIRST_STEP)} |"
    )

    print("\n### Other lattices and sparse models\n")
    print(
        "| Lattice | Functions | Set-up | Ground states | Thousand swaps a second | With a fifth of the functions |"
    )
    print("|---" * 6 + "|")
    for name, system in (
        {k: (w.primitive, w.species, w.cutoffs) for k, w in WORKLOADS.items()} | LATTICES
    ).items():
        start = time.process_time()
        model = random_model(*system)
        model.energy(system[0])
        built = time.process_time()
        buss.ground_states(model, buss.Domain(model.space.lattice, 32))
        searched = time.process_time()
        rates = swap_rate(model), swap_rate(random_model(*system, share=0.2))
        print(
            f"| {name} | {len(model.space)} | {built - start:.2f} s | {searched - built:.0f} s | {' | '.join(rates)} |"
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        large_cell(sys.argv[1], list(map(int, sys.argv[2].split(","))))
    else:
        main()
