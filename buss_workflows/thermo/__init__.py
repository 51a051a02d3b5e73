"""Temperature sweeps, order, transitions, ground states and the convex hull."""

from importlib import import_module
from typing import Any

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
