"""icet and mchammer score a committee from a Python calculator."""

import numpy as np
from icet import ClusterExpansion, ClusterSpace
from icet.input_output.logging_tools import set_log_config
from mchammer.calculators import ClusterExpansionCalculator
from mchammer.ensembles import CanonicalEnsemble
from workloads import committee, serve

set_log_config(level="ERROR")


class Scoring(ClusterExpansionCalculator):
    def calculate_change(self, *, sites, current_occupations, new_site_occupations):
        move = list(zip(map(int, sites), map(int, new_site_occupations), strict=True))
        self.change = self.cpp_calc.get_cluster_vector_changes([move])[0]
        np.std(self.members @ (self.features + self.change))
        return len(current_occupations) * (self.mean @ self.change)

    def accept_change(self, **move):
        super().accept_change(**move)
        self.features += self.change


class Icet:
    def __init__(self, workload, rng):
        self.workload, self.rng = workload, rng
        space = ClusterSpace(workload.primitive, workload.cutoffs, workload.species)
        self.functions, self.features = len(space), space.get_cluster_vector
        self.coefficients = rng.normal(0, 0.002, len(space)) * space.get_multiplicities()
        self.expansion = ClusterExpansion(space, self.coefficients)

    def chain(self, matrix, kind=ClusterExpansionCalculator):
        atoms = self.workload.atoms(matrix, self.rng)
        calculator = kind(atoms, self.expansion)
        if kind is Scoring:
            calculator.mean, calculator.features = self.coefficients, self.features(atoms)
            calculator.members = committee(self.coefficients, self.rng)
        ensemble = CanonicalEnsemble(atoms, calculator, 1.0, random_seed=0)

        def run(steps, temperature):
            ensemble._ensemble_parameters["temperature"] = temperature
            before = ensemble._accepted_trials
            ensemble._run(steps)  # the inner loop, without observers
            return ensemble._accepted_trials - before

        return run

    def scoring_chain(self, matrix):
        return self.chain(matrix, Scoring)


serve(Icet)
