"""CASM compiles C++ for each basis, once, into its environment. Its loop has no hook, so scoring runs in Python."""

import json
import os
import sys
from pathlib import Path

import libcasm
import numpy as np
from ase.units import kB
from casm.bset import make_clex_basis_specs, write_clexulator
from libcasm import clexmonte, clexulator, configuration, xtal
from workloads import WORKLOADS, committee, serve

os.environ |= {"CASM_PREFIX": next(iter(libcasm.__path__)), "CASM_SOFLAGS": "-shared -Wl,--no-as-needed"}


class Casm:
    def __init__(self, workload, rng):
        self.workload, self.rng = workload, rng
        lattice, fractions = (
            xtal.Lattice(workload.primitive.cell.array.T),
            np.array(workload.fractions, float).T,
        )
        prim = configuration.Prim(xtal.Prim(lattice, fractions, workload.species, title="bench"))
        folder = Path(sys.prefix) / "bases" / next(name for name, w in WORKLOADS.items() if w is workload)
        count = folder / "functions.txt"
        if not count.exists():
            folder.mkdir(parents=True, exist_ok=True)
            specs = make_clex_basis_specs(
                prim, max_length=[0, 0, *workload.cutoffs], occ_site_basis_functions_specs="chebychev"
            )
            source, _, neighbours = write_clexulator(prim, specs, folder, project_name="bench", verbose=False)
            count.write_text(str(clexulator.make_clexulator(str(source), neighbours).n_functions()))
        self.functions = int(count.read_text())
        self.coefficients = rng.normal(0, 0.01, self.functions)
        (folder / "eci.json").write_text(json.dumps(list(enumerate(self.coefficients))))
        names = [species for site in workload.species for species in site]
        unit = dict(zip(names, np.eye(len(names)), strict=True))
        origin = sum(unit[site[0]] for site in workload.species)
        ends = [
            (origin - unit[site[0]] + unit[other]).tolist() for site in workload.species for other in site[1:]
        ]
        axes = {"components": names, "origin": origin.tolist(), "independent_compositions": len(ends)}
        self.system = clexmonte.System.from_dict(
            {
                "prim": prim.to_dict(),
                "composition_axes": axes | dict(zip("abcd", ends, strict=False)),
                "basis_sets": {"default": {"source": str(folder / "bench_Clexulator_default.cc")}},
                "clex": {
                    "formation_energy": {"basis_set": "default", "coefficients": str(folder / "eci.json")}
                },
            }
        )

    def occupation(self, matrix):
        basis = np.repeat(range(len(self.workload.species)), round(abs(np.linalg.det(matrix))))
        symbols = self.workload.symbols(basis, self.rng)
        return basis, [
            self.workload.species[b].index(symbol) for b, symbol in zip(basis, symbols, strict=True)
        ]

    def chain(self, matrix):
        _, occupation = self.occupation(matrix)
        start = configuration.Configuration(configuration.Supercell(self.system.prim, matrix.T))
        start.set_occupation(occupation)
        composition = self.system.composition_calculator.mean_num_each_component(occupation).tolist()
        state = clexmonte.MonteCarloState(
            start, conditions={"temperature": 1.0, "mol_composition": composition}
        )
        calculator = clexmonte.MonteCalculator(method="canonical", system=self.system)

        def run(steps, temperature):
            state.conditions.scalar_values["temperature"] = temperature
            sampling = {
                "sample_by": "step",
                "spacing": "linear",
                "begin": 0,
                "period": steps,
                "quantities": ["potential_energy"],
            }
            plan = {
                "sampling": sampling,
                "completion_check": {"cutoff": {"count": {"min": steps, "max": steps}}},
            }
            parameters = calculator.make_sampling_fixture_params_from_dict(plan, label="bench")
            return calculator.run_fixture(state=state, sampling_fixture_params=parameters).results.n_accept

        return run

    def scoring_chain(self, matrix):
        basis, occupation = self.occupation(matrix)
        self.values = clexulator.ConfigDoFValues()  # kept here, since the C++ side holds no reference
        self.values.set_occupation(occupation)
        self.neighbours = clexulator.SuperNeighborList(matrix.T, self.system.prim_neighbor_list)
        correlations = clexulator.Correlations(self.neighbours, self.system.basis_set("default"), self.values)
        features, members = np.array(correlations.per_supercell()), committee(self.coefficients, self.rng)
        cells = len(basis) // len(self.workload.species)
        changeable = [cells * b for b, site in enumerate(self.workload.species) if len(site) > 1]

        def run(steps, temperature):
            draws = self.rng.integers(cells, size=(8 * steps + 50, 2)) + self.rng.choice(
                changeable, (8 * steps + 50, 1)
            )
            unlike = (pair for pair in draws.tolist() if occupation[pair[0]] != occupation[pair[1]])
            accepted = 0
            for allowance, (i, j) in zip(self.rng.exponential(kB * temperature, steps), unlike, strict=False):
                change = correlations.multi_occ_delta([i, j], [occupation[j], occupation[i]])
                np.std(members @ (features + change))
                if self.coefficients @ change < allowance:
                    occupation[i], occupation[j] = occupation[j], occupation[i]
                    for site in (i, j):
                        self.values.set_occ(site, occupation[site])
                    features[:] += change
                    accepted += 1
            return accepted

        return run


serve(Casm)
