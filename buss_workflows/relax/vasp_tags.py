"""The INCAR tags and POTCAR names that a campaign's settings give a set of species."""

from collections.abc import Sequence
from typing import Any

from ase.data import atomic_numbers

from buss_workflows.errors import InputError
from buss_workflows.relax.incar_tags import PER_SPECIES
from buss_workflows.relax.settings import RelaxSettings

# Elements that start ferromagnetic unless told otherwise, in Bohr magnetons.
MAGNETIC = {"V": 3.0, "Cr": 5.0, "Mn": 5.0, "Fe": 5.0, "Co": 3.0, "Ni": 2.0, "Ce": 1.0, "U": 3.0}
_SEED_MOMENT = 0.6  # of the other atoms in a spin-polarised cell
_NON_METALS = ("B", "C", "N", "O", "F", "Si", "P", "S", "Cl", "As", "Se", "Br", "Te", "I")
_DEFAULTS = {
    "PREC": "Accurate",
    "ENCUT": 520,
    "ALGO": "Normal",
    "EDIFF": 1e-6,
    "NELM": 100,
    "NELMIN": 4,
    "ISMEAR": 0,
    "SIGMA": 0.05,
    "LREAL": False,
    "ISTART": 0,
    "ISIF": 3,
    "IBRION": 2,
    "LWAVE": False,
    "LCHARG": False,
}
_VTST_FIRE = {"IBRION": 3, "POTIM": 0, "IOPT": 7}


def potcar_name(element: str, settings: RelaxSettings) -> str:
    """The user's choice, or else the one that VASP recommends."""
    from ase.calculators.vasp.setups import setups_defaults  # takes a second

    return settings.potcars.get(element, element + setups_defaults["recommended"].get(element, ""))


def _shell(element: str, settings: RelaxSettings) -> int:
    if element not in settings.hubbard_u:
        return -1
    number = atomic_numbers[element]
    usual = "f" if 57 <= number <= 71 or number >= 89 else "p" if element in _NON_METALS else "d"
    return "spdf".index(settings.hubbard_u[element].orbital or usual)


def incar_tags(symbols: Sequence[str], settings: RelaxSettings) -> dict[str, Any]:
    """The INCAR of a cell with these atoms, which are in POSCAR order."""
    species = list(dict.fromkeys(symbols))
    tags: dict[str, Any] = {**_DEFAULTS, "EDIFFG": -settings.fmax, "NSW": min(99, settings.max_steps)}
    if settings.optimizer == "fire":
        tags |= _VTST_FIRE
    moments = MAGNETIC | settings.magmoms
    tags["ISPIN"] = settings.incar.get("ISPIN") or (2 if any(moments.get(s) for s in species) else 1)
    start = [moments.get(symbol, _SEED_MOMENT) for symbol in symbols]
    if settings.incar.get("LSORBIT") or settings.incar.get("LNONCOLLINEAR"):
        tags["MAGMOM"] = [[0.0, 0.0, moment] for moment in start]
    elif tags["ISPIN"] == 2:
        tags["MAGMOM"] = start
    shells = [_shell(element, settings) for element in species]
    if max(shells) >= 0:
        table = [settings.hubbard_u.get(element) for element in species]
        tags |= {"LDAU": True, "LDAUTYPE": 2, "LDAUL": shells, "LMAXMIX": max(2, 2 * max(shells))}
        tags |= {"LDAUU": [u.u if u else 0.0 for u in table], "LDAUJ": [u.j if u else 0.0 for u in table]}
    for tag, value in settings.incar.items():
        if tag in PER_SPECIES and value is not None:
            if missing := [element for element in species if element not in value]:
                raise InputError(
                    f"relax.incar.{tag}: no value for {', '.join(missing)}; give every element one."
                )
            value = " ".join(str(value[element]) for element in species)
        tags[tag] = value
    return {tag: value for tag, value in tags.items() if value is not None}
