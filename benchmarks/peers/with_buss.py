from workloads import committee, serve

import buss_workflows as buss


class Buss:
    def __init__(self, workload, rng):
        self.workload, self.rng = workload, rng
        space = buss.ClusterSpace(buss.Lattice(workload.primitive, workload.species), workload.cutoffs)
        self.functions, self.features = len(space), space.features
        self.model = buss.ClusterExpansion(
            space, committee(rng.normal(0, 0.002, len(space)) * space.multiplicities, rng)
        )

    def chain(self, matrix, keep=0):
        mc = buss.MonteCarlo(self.model, self.workload.atoms(matrix, self.rng))

        def run(steps, temperature):
            before = mc.accepted
            mc.run(steps, temperature, keep=keep)
            return mc.accepted - before

        return run

    def scoring_chain(self, matrix):
        return self.chain(matrix, keep=10)


if __name__ == "__main__":
    serve(Buss)
