"""What a relaxation gives, whichever engine ran it."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import GPa

KBAR = 0.1 * GPa


@dataclass
class Relaxation:
    """`energy` is that of the whole cell in eV, `max_force` in eV/Å, `max_stress` in eV/Å³.

    `reason` says why it is not converged. `fingerprint` holds what a VASP run's energy depends on.
    """

    atoms: Atoms
    energy: float
    max_force: float
    max_stress: float
    converged: bool
    reason: str = ""
    force_calls: int = 0
    fingerprint: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Plain Python types only, fit for JSON and MongoDB."""
        document = {item.name: getattr(self, item.name) for item in fields(self)}
        return {**document, "atoms": atoms_to_dict(self.atoms)}

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> "Relaxation":
        values = {item.name: document[item.name] for item in fields(cls)}
        return cls(**{**values, "atoms": Atoms(**document["atoms"], pbc=True)})


def atoms_to_dict(atoms: Atoms) -> dict[str, Any]:
    return {
        "numbers": atoms.numbers.tolist(),
        "positions": atoms.positions.tolist(),
        "cell": atoms.cell.array.tolist(),
    }


def largest_force(forces: np.ndarray) -> float:
    return float(np.sqrt((forces**2).sum(axis=1).max()))


def residual_reason(max_force: float, max_stress: float, fmax: float, smax: float) -> str:
    """Why these residuals are too large, or "" if they pass."""
    faults = []
    if not max_force <= fmax:
        faults.append(f"largest force {max_force:.3g} eV/Å is over {fmax:g}")
    if not max_stress <= smax:
        faults.append(f"largest stress {max_stress / KBAR:.3g} kbar is over {smax / KBAR:.3g}")
    return " and ".join(faults)


def without_vacancies(atoms: Atoms) -> Atoms:
    """A bare periodic copy with no `X`."""
    real = atoms.numbers > 0
    return Atoms(atoms.numbers[real], positions=atoms.positions[real], cell=atoms.cell, pbc=True)
