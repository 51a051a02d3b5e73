"""Judge a VASP run by its electronic convergence, forces and stress, whatever VASP said of it."""

from pathlib import Path

import numpy as np

from buss_workflows.errors import InputError
from buss_workflows.relax import fingerprint
from buss_workflows.relax.result import KBAR, Relaxation, largest_force, residual_reason
from buss_workflows.relax.settings import RelaxSettings
from buss_workflows.relax.vasprun import VaspOutput, read_vasprun

# The basis of plane waves belongs to the first cell of a run. At this strain its cutoff is off by 0.4%.
STALE_STRAIN = 0.002


def judge_output(output: VaspOutput, fmax: float, smax: float) -> Relaxation:
    """A force or stress that the run did not compute counts as 0."""
    tags = output.tags
    force = 0.0 if output.forces is None else largest_force(output.forces)
    pressure = float(tags.get("PSTRESS") or 0) * np.eye(3)
    stress = 0.0 if output.stress is None else float(np.abs(output.stress - pressure).max() * KBAR)
    reason = residual_reason(force, stress, fmax, smax)
    if output.electronic_steps >= tags.get("NELM", 60) and not output.last_change < tags.get("EDIFF", 1e-4):
        reason = f"the electrons did not converge in {output.electronic_steps} steps"
    elif not np.isfinite(output.energy):
        reason = "the energy is not a number"
    keys = fingerprint.of_run(tags, output.titles) | {"charge": output.charge}
    return Relaxation(
        output.atoms, output.energy, force, stress, not reason, reason, output.ionic_steps, keys
    )


def cell_change(output: VaspOutput) -> float:
    """The largest principal strain between the first and the last cell of a run."""
    stretches = np.linalg.svd(np.linalg.solve(output.first_cell, output.atoms.cell.array), compute_uv=False)
    return float(np.abs(stretches - 1).max())


def read_folder(folder: str | Path) -> VaspOutput:
    files = [path for end in ("", ".gz") if (path := Path(folder, f"vasprun.xml{end}")).is_file()]
    if not files:
        raise InputError("there is no vasprun.xml")
    return read_vasprun(files[0])


def judge_own_run(output: VaspOutput, settings: RelaxSettings) -> Relaxation:
    """As `judge_output`, but the basis must be fresh, and what the user's tags hold fixed is not judged."""
    moving = settings.incar.get("NSW", 1) != 0 and settings.incar.get("IBRION") != -1
    freedom = settings.incar.get("ISIF", 3)
    fmax = settings.fmax if moving and freedom not in (5, 6, 7) else np.inf
    result = judge_output(output, fmax, settings.smax if moving and freedom in (3, 6) else np.inf)
    if result.converged and (strain := cell_change(output)) > STALE_STRAIN:
        result.converged, result.reason = False, f"the cell changed by {strain:.1%}, so the basis is stale"
    return result
