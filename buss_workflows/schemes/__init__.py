"""Fit, select and stop, as pure functions."""

from typing import TYPE_CHECKING

from buss_workflows.lazy import lazy_exports
from buss_workflows.schemes.records import GenerationSummary, Pick, Selection, Verdict, estimated_cost
from buss_workflows.schemes.settings import DEFAULT_SCHEME, SCHEMES, SelectionSettings, StopSettings
from buss_workflows.schemes.stopping import (
    decide,
    next_batch_size,
    obstacle_to_convergence,
    prospective_error,
)

if TYPE_CHECKING:
    from buss_workflows.schemes.cutoffs import choose_cutoffs
    from buss_workflows.schemes.fitting import fit, fit_generation
    from buss_workflows.schemes.selection import first_batch, propose, select

# Loaded on first use, so that reading a campaign's settings does not load numba.
_HOMES = {
    "choose_cutoffs": "cutoffs",
    "fit": "fitting",
    "fit_generation": "fitting",
    "first_batch": "selection",
    "propose": "selection",
    "select": "selection",
}
__all__ = [
    "DEFAULT_SCHEME", "SCHEMES", "GenerationSummary", "Pick", "Selection", "SelectionSettings", "StopSettings",
    "Verdict", "choose_cutoffs", "decide", "estimated_cost", "first_batch", "fit", "fit_generation",
    "next_batch_size", "obstacle_to_convergence", "propose", "prospective_error", "select",
]  # fmt: skip
__getattr__ = lazy_exports(__name__, _HOMES)
