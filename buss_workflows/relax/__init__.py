"""Structure in, relaxed structure and energy out. The VASP modules load pymatgen, so import them by name."""

from buss_workflows.relax.ase_relaxation import relax_with_ase
from buss_workflows.relax.engines import check_engine
from buss_workflows.relax.result import Relaxation
from buss_workflows.relax.settings import RelaxSettings

__all__ = ["RelaxSettings", "Relaxation", "check_engine", "relax_with_ase"]
