"""Cluster expansions that choose and run their own DFT calculations."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that the command line starts at once.
_HOMES = {
    "BussError": "errors",
    "InputError": "errors",
    "MappingError": "errors",
    "Lattice": "lattice",
    "Domain": "lattice",
    "ClusterSpace": "clusters",
    "ClusterExpansion": "clusters",
    "MonteCarlo": "montecarlo",
    "thermodynamics": "thermo",
    "ground_states": "thermo",
    "fit": "schemes",
    "propose": "schemes",
    "featurize": "shift",
    "audit": "shift",
    "acquire": "shift",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
