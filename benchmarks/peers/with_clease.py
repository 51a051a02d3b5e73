"""CLEASE scores a committee from a Python evaluator."""

import tempfile
from itertools import islice

import numpy as np
from clease.calculator import attach_calculator
from clease.montecarlo import Montecarlo, RandomSwap
from clease.montecarlo.constraints import ConstrainSwapByBasis
from clease.montecarlo.mc_evaluator import CEMCEvaluator
from clease.settings import CEBulk, Concentration
from workloads import committee, serve

# CLEASE sizes a cluster by its enclosing sphere. These diameters select the other codes' clusters,
# except for Ag-Pd, where none do and CLEASE has the lighter task.
DIAMETERS = {5.43: [8, 5.8, 4.75], 4.09: [13.5, 6.5, 6], 3.6: [6, 3.85], 4.2: [7, 4.7]}


class Scoring(CEMCEvaluator):
    def get_energy(self, applied_changes=None):
        np.std(self.members @ np.fromiter(self.calc.get_cf().values(), float))
        return super().get_energy(applied_changes)


class Clease:
    def __init__(self, workload, rng):
        self.workload, self.rng, self.scratch = workload, rng, tempfile.TemporaryDirectory()
        self.settings = CEBulk(
            Concentration(basis_elements=workload.species),
            crystalstructure=workload.prototype,
            a=workload.a,
            size=[2, 2, 2],
            max_cluster_dia=DIAMETERS[workload.a],
            db_name=f"{self.scratch.name}/clease.db",
        )
        self.functions = len(self.settings.all_cf_names)
        self.settings.template_atoms.clear_filters()
        self.coefficients = rng.normal(0, 0.002, self.functions)

    def chain(self, matrix, scoring=False):
        eci = dict(zip(self.settings.all_cf_names, self.coefficients, strict=True))
        system = atoms = attach_calculator(self.settings, self.workload.atoms(matrix, self.rng), eci)
        if scoring:
            system = Scoring(atoms)
            system.members = committee(self.coefficients, self.rng)
        swaps = RandomSwap(atoms, indices=self.settings.non_background_indices)
        if min(map(len, self.workload.species)) > 1 < len(self.workload.species):
            swaps.add_constraint(ConstrainSwapByBasis(atoms, self.settings.index_by_basis))
        mc = Montecarlo(system, 1.0, generator=swaps)
        trials = mc.irun(10**12, call_observers=False)

        def run(steps, temperature):
            mc.temperature = temperature
            return sum(step.move_accepted for step in islice(trials, steps))

        return run

    def scoring_chain(self, matrix):
        return self.chain(matrix, scoring=True)


serve(Clease)
