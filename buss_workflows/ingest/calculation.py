"""One input as it was read, before any judgement."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms

from buss_workflows.errors import InputError
from buss_workflows.relax.fingerprint import Fingerprint
from buss_workflows.relax.result import largest_force
from buss_workflows.relax.vasp_judge import STALE_STRAIN, cell_change, judge_output
from buss_workflows.relax.vasprun import VaspOutput

_USUAL_KEYS = ("energy", "free_energy")
_ENGINES = {"emt": "emt", "vasp": "vasp", "sevennetcalculator": "sevennet"}


@dataclass
class Calculation:
    """`atoms` is None if the input is unreadable, and `energy` None if it has none; `problem` says why.

    `unfinished` says what did not converge, forces and stress apart. `stale` marks a run whose cell changed.
    """

    source: str
    atoms: Atoms | None = None
    energy: float | None = None
    problem: str = ""
    name: str = ""
    max_force: float = 0.0
    max_stress: float = 0.0
    unfinished: str = ""
    stale: bool = False
    fingerprint: Fingerprint = field(default_factory=dict)


def unreadable(source: str, error: BaseException | str) -> Calculation:
    plain = isinstance(error, str | InputError)
    return Calculation(
        source, problem=str(error)[:300] if plain else f"{type(error).__name__}: {error}"[:300]
    )


def from_vasp(source: str, output: VaspOutput) -> Calculation:
    run = judge_output(output, np.inf, np.inf)
    return Calculation(
        source,
        run.atoms,
        run.energy,
        max_force=run.max_force,
        max_stress=run.max_stress,
        unfinished=run.reason,
        stale=cell_change(output) > STALE_STRAIN,
        fingerprint=run.fingerprint,
    )


def pick_energy(values: dict[str, Any], energy_key: str | None) -> tuple[float | None, str]:
    """The energy among an input's values, or None and the reason."""
    folded = {str(key).lower(): value for key, value in values.items()} | values
    wanted = (energy_key, energy_key.lower()) if energy_key else _USUAL_KEYS
    key = next((key for key in wanted if folded.get(key) is not None), None)
    if key is None:
        others = ", ".join(
            str(k) for k, v in values.items() if "energ" in str(k).lower() and isinstance(v, int | float)
        )
        return None, f"it has no {wanted[0]}" + (
            f"; name one of its keys with --energy-key: {others}" if others else ""
        )
    value = folded[key]
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not np.isfinite(value):
        return None, f"its {key} is {str(value)[:40]}, not a number such as -12.5"
    return float(value), ""


def from_atoms(source: str, atoms: Atoms, energy_key: str | None = None) -> Calculation:
    """From what ASE read. Results are taken as stored: no calculator runs."""
    results = getattr(atoms.calc, "results", {})
    energy, problem = pick_energy({**atoms.info, **results}, energy_key)
    engine = _ENGINES.get(str(getattr(atoms.calc, "name", "")).lower())
    return Calculation(
        source,
        Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True),
        energy,
        problem,
        name=str(atoms.info.get("name", atoms.info.get("id", ""))),
        max_force=largest_force(results["forces"]) if len(results.get("forces", ())) else 0.0,
        max_stress=float(np.abs(results.get("stress", 0.0)).max()),
        fingerprint={"engine": engine} if engine and not energy_key else {},
    )
