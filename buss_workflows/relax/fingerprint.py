"""What a VASP energy depends on. Energies may share a fit only if their fingerprints do not conflict.

A fingerprint is a flat mapping. Some keys name an element, so cells of different species share only some
keys, and a set of runs has the union of theirs.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from buss_workflows.relax.settings import RelaxSettings
from buss_workflows.relax.vasp_tags import MAGNETIC, incar_tags, potcar_name

Fingerprint = dict[str, Any]
_SWITCHES = ("LASPH", "LSORBIT", "LUSE_VDW", "LHFCALC")
_POTCAR_FUNCTIONALS = {"PAW_PBE": "PE", "PAW_GGA": "91", "PAW": "CA"}


def _word(value: Any) -> str:
    text = "" if isinstance(value, bool) else str(value or "").strip().upper()
    return "" if text in ("--", "NONE") else text


def _number(value: Any) -> float:
    return round(float(value or 0), 4)


def potcar_keys(title: str) -> Fingerprint:
    """From a title such as "PAW_PBE Cu_pv 06Sep2000"."""
    words = title.split()
    element = element_of(title)
    return {f"POTCAR of {element}": words[1], f"POTCAR title of {element}": " ".join(words[:3])}


def element_of(title: str) -> str:
    name = title.split()[1]
    return name[:2] if name[1:2].islower() else name[0]


def hubbard_keys(table: Mapping[str, float]) -> Fingerprint:
    """From each element's U - J, which is all that Dudarev's scheme depends on."""
    return {f"U of {element}": _number(u) for element, u in table.items()}


def of_tags(tags: Mapping[str, Any], species: Sequence[str], default_gga: str | None) -> Fingerprint:
    keys: Fingerprint = {"engine": "vasp", **{tag: bool(tags.get(tag)) for tag in _SWITCHES}}
    if cutoff := tags.get("ENCUT") or tags.get("ENMAX"):
        keys["ENCUT"] = _number(cutoff)
    keys["METAGGA"] = _word(tags.get("METAGGA")) or None
    if not keys["METAGGA"] and (gga := _word(tags.get("GGA")) or default_gga):
        keys["GGA"] = gga
    keys |= {"IVDW": int(tags.get("IVDW") or 0), "PSTRESS": _number(tags.get("PSTRESS"))}
    if xc := _word(tags.get("XC")):
        keys["GGA"] = xc
    # All that a pymatgen entry tells of the functional.
    semilocal = keys["METAGGA"] or {"PE": "GGA", "CA": "LDA", "PS": "GGASOL"}.get(
        keys.get("GGA", "PE"), keys.get("GGA")
    )
    keys["run type"] = "HYBRID" if keys["LHFCALC"] else semilocal
    if keys["LHFCALC"]:
        keys |= {"AEXX": _number(tags.get("AEXX", 0.25)), "HFSCREEN": _number(tags.get("HFSCREEN"))}
    shells, us, js = (np.atleast_1d(tags.get(tag, [])) for tag in ("LDAUL", "LDAUU", "LDAUJ"))
    kind = int(np.atleast_1d(tags.get("LDAUTYPE", 2))[0])
    for k, element in enumerate(species):
        u, j = (float(values[k]) if k < len(values) else 0.0 for values in (us, js))
        shell = int(shells[k]) if k < len(shells) else 2
        corrected = tags.get("LDAU") and shell >= 0 and (u or j)
        keys |= hubbard_keys({element: u - j if corrected else 0})
        if corrected:
            keys[f"U shell of {element}"] = "spdf"[shell] + (
                "" if kind == 2 else f", LDAUTYPE {kind}, J {j:g}"
            )
        if element in MAGNETIC:
            keys[f"ISPIN with {element}"] = (
                2 if tags.get("LNONCOLLINEAR") or keys["LSORBIT"] else int(tags.get("ISPIN", 1))
            )
    return keys


def of_run(tags: Mapping[str, Any], titles: Sequence[str]) -> Fingerprint:
    """From a finished run's parameters and POTCAR titles."""
    # The GW potentials carry the same title in every family.
    families = [title.split()[0] for title in titles if "_GW" not in title]
    gga = _POTCAR_FUNCTIONALS.get(families[0]) if families else None
    keys = of_tags(tags, [element_of(title) for title in titles], gga)
    for title in titles:
        keys |= potcar_keys(title)
    return keys


def of_settings(settings: RelaxSettings, species: Iterable[str], stated_only: bool = False) -> Fingerprint:
    """What the campaign's own runs will have. With `stated_only`, just what the user wrote down."""
    if not settings.is_vasp:
        return {} if stated_only else {"engine": settings.engine}
    elements = [element for element in species if element != "X"]
    family = settings.potcar_functional.upper()
    gga = "PE" if family.startswith("PBE") else "91" if family.startswith("PW91") else "CA"
    keys: Fingerprint = {}
    for element in elements:
        keys |= of_tags(incar_tags([element], settings), [element], gga)
        keys[f"POTCAR of {element}"] = potcar_name(element, settings)
    if "NELECT" not in settings.incar:
        keys["charge"] = 0.0
    if stated_only:
        stated = {"engine", *settings.incar, *(f"POTCAR of {element}" for element in settings.potcars)}
        stated |= {f"U of {element}" for element in elements if settings.hubbard_u}
        return {key: value for key, value in keys.items() if key in stated}
    return keys


def conflicts(fingerprint: Fingerprint, reference: Fingerprint) -> str:
    """How the two differ, such as "ENCUT is 600, not 520"; "" if their energies may share a fit."""

    def shown(value: Any) -> str:
        return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)

    keys = [key for key, value in fingerprint.items() if reference.get(key, value) != value]
    keys = [key for key in keys if "title" not in key or key.replace(" title", "") not in keys]
    keys = [key for key in keys if key != "run type"] or keys
    return "; ".join(f"{key} is {shown(fingerprint[key])}, not {shown(reference[key])}" for key in keys)


def settings_for(keys: Fingerprint, reference: Fingerprint) -> dict[str, Any]:
    """The `relax:` keys that would make a campaign whose fingerprint is `reference` compute as `keys` says."""
    block: dict[str, Any] = {}
    for key, value in keys.items():
        kind, _, element = key.rpartition(" ")
        if reference.get(key, value) == value:
            continue
        if key == "engine":
            block["engine"] = value
        elif key.isupper() and not kind:
            block.setdefault("incar", {})[key] = value
        elif kind == "ISPIN with":
            block.setdefault("incar", {})["ISPIN"] = value
        elif kind in ("POTCAR of", "U of"):
            block.setdefault("hubbard_u" if kind == "U of" else "potcars", {})[element] = value
    return block
