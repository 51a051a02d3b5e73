"""Orbits, the cluster space and the cluster expansion."""

from buss_workflows.clusters.expansion import ClusterExpansion
from buss_workflows.clusters.space import ClusterSpace

__all__ = ["ClusterExpansion", "ClusterSpace"]
