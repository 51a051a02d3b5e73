"""Temperature sweeps, order, transitions, ground states and the convex hull."""

from buss_workflows.lazy import lazy_exports

# Loaded on first use, so that reading a campaign's settings does not load numba.
_HOMES = {
    "Study": "study",
    "Thermodynamics": "results",
    "ThermoSettings": "settings",
    "ground_states": "search",
    "lower_hull": "hull",
    "run_study": "study",
    "thermodynamics": "sweep",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
