"""smol scores a committee from a Python loop over single steps."""

import warnings

import numpy as np
from pymatgen.core import Structure
from smol.cofe import ClusterExpansion, ClusterSubspace
from smol.cofe.space.domain import get_allowed_species
from smol.moca import Ensemble, Sampler
from workloads import committee, serve

warnings.simplefilter("ignore")


class Smol:
    def __init__(self, workload, rng):
        self.workload, self.rng = workload, rng
        shares = [{species: 1 / len(site) for species in site} for site in workload.species]
        parent = Structure(workload.primitive.cell.array, shares, workload.fractions)
        space = ClusterSubspace.from_cutoffs(parent, dict(enumerate(workload.cutoffs, 2)), num_threads=1)
        self.functions = space.num_corr_functions
        self.allowed = [list(map(str, site)) for site in get_allowed_species(space.structure)]
        self.coefficients = rng.normal(0, 0.002, self.functions) * space.function_total_multiplicities
        self.expansion = ClusterExpansion(space, self.coefficients)

    def chain(self, matrix, scoring=False):
        basis = np.repeat(range(len(self.allowed)), round(abs(np.linalg.det(matrix))))
        symbols = self.workload.symbols(basis, self.rng)
        occupation = np.array(
            [self.allowed[b].index(s) for b, s in zip(basis, symbols, strict=True)], np.int32
        )
        processor = (
            "expansion" if scoring else "decomposition"
        )  # the second is faster, but hides the features
        ensemble = Ensemble.from_cluster_expansion(self.expansion, matrix, processor_type=processor)
        (kernel,) = Sampler.from_ensemble(ensemble, temperature=1.0, step_type="swap", seeds=[0]).mckernels
        kernel.set_aux_state(occupation)
        features, members = (
            ensemble.compute_feature_vector(occupation),
            committee(self.coefficients, self.rng),
        )

        def run(steps, temperature):
            kernel.temperature, accepted = temperature, 0
            for _ in range(steps):
                trace = kernel.single_step(occupation)
                accepted += bool(trace.accepted)
                if scoring:
                    np.std(members @ (features + trace.delta_trace.features))
                    if trace.accepted:
                        features[:] += trace.delta_trace.features
            return accepted

        return run

    def scoring_chain(self, matrix):
        return self.chain(matrix, scoring=True)


serve(Smol)
