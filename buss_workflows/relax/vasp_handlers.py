"""custodian's handlers for one run of VASP, and the corrections that later runs should keep."""

from pathlib import Path
from typing import Any

from custodian.custodian import ErrorHandler
from custodian.vasp import handlers
from custodian.vasp.io import load_vasprun
from pymatgen.io.vasp.inputs import Incar

FROZEN_SECONDS = 6 * 3600
# A correction to these served one run, or would change what the energy means.
_NOT_KEPT = ("ISTART", "ICHARG", "NSW", "ISMEAR", "SIGMA", "ENCUT", "MAGMOM", "KSPACING")


class ElectronicHandler(handlers.UnconvergedErrorHandler):
    """Corrects unconverged electrons only. Unconverged ions continue in the next run, which counts steps."""

    def check(self, directory: str = "./") -> bool:
        return (
            super().check(directory)
            and not load_vasprun(str(Path(directory, "vasprun.xml"))).converged_electronic
        )


def vasp_handlers(
    vtst: bool = False, monitor: bool = True, frozen_after: float = FROZEN_SECONDS
) -> list[ErrorHandler]:
    """atomate's default group, less those that change the smearing.

    Without `monitor`, errors are looked for only once VASP has ended, and custodian does not poll.
    """
    chosen = [
        handlers.VaspErrorHandler(vtst_fixes=vtst),
        handlers.MeshSymmetryErrorHandler(),
        ElectronicHandler(),
        handlers.NonConvergingErrorHandler(),
        handlers.PositiveEnergyErrorHandler(),
        handlers.FrozenJobErrorHandler(timeout=frozen_after),
        handlers.StdErrHandler(),
        *([] if vtst else [handlers.PotimErrorHandler()]),
    ]
    for handler in chosen:
        handler.is_monitor = handler.is_monitor and monitor
    return chosen


def corrections(run: Path) -> dict[str, Any]:
    """The tags that custodian changed in this run."""
    if not ((run / "INCAR").is_file() and (run / "INCAR.orig").is_file()):
        return {}
    before, after = Incar.from_file(run / "INCAR.orig"), Incar.from_file(run / "INCAR")
    if not before:
        return {}
    return {tag: value for tag, value in after.items() if before.get(tag) != value and tag not in _NOT_KEPT}
