"""The compiled Metropolis kernel and its sampler."""

from buss_workflows.montecarlo.sampler import MonteCarlo

__all__ = ["MonteCarlo"]
