"""The `relax:` block of a campaign."""

import re
from typing import Any, Literal, Self

from ase.data import chemical_symbols
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

NAMED_ENGINES = ("emt", "sevennet", "vasp")
SEVENNET_MODEL = "7net-l3i5"
_VASP_ONLY = ("incar", "potcars", "potcar_functional", "hubbard_u", "kpoint_density")
_ASE_ONLY = ("arguments", "rattle")

# Tags that steer speed, output or the path to the minimum, and leave the energy as it is.
_NEUTRAL_TAGS = frozenset(
    re.findall(
        r"\w+",
        """ALGO AMIN AMIX AMIX_MAG BMIX BMIX_MAG IALGO IBRION ICHARG IMIX IOPT ISTART KPAR LAECHG LCHARG LELF
        LORBIT LPLANE LSCALAPACK LSCALU LVHAR LVTOT LWAVE MAXMIX MAXMOVE NCORE NEDOS NELM NELMDL NELMIN NFREE
        NPAR NSIM NWRITE POTIM SYMPREC SYSTEM TIME TIMESTEP""",
    )
)


class HubbardU(BaseModel):
    """Dudarev's correction on one element."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    u: float = Field(description="U in eV.")
    j: float = Field(0.0, description="J in eV.")
    orbital: Literal["s", "p", "d", "f"] | None = Field(
        None, description="The shell; by default f for lanthanides and actinides, p for non-metals, else d."
    )


class RelaxSettings(BaseModel):
    """How a structure is relaxed and its energy computed."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    engine: str = Field(
        "emt", description="emt, sevennet, vasp, or the import path of an ASE calculator, such as gpaw.GPAW."
    )
    arguments: dict[str, Any] = Field({}, description="Keyword arguments of the ASE calculator.")
    fmax: float = Field(0.02, gt=0, description="Largest force on an atom at the end, in eV/Å.")
    smax: float = Field(0.001, gt=0, description="Largest stress at the end, in eV/Å³ (0.001 is 1.6 kbar).")
    optimizer: Literal["auto", "fire"] = Field(
        "auto",
        description="auto: BFGS from a model of springs, or VASP's own optimisers. fire: the paper's "
        "preconditioned FIRE, or with VASP the FIRE of a VTST build.",
    )
    max_steps: int = Field(500, ge=1, description="Most ionic steps of one relaxation.")
    rattle: float = Field(
        0.0, ge=0, le=0.2, description="Seeded displacement in Å that breaks the symmetry of the start (ASE)."
    )
    magmoms: dict[str, float] = Field(
        {}, description="Initial magnetic moment by element, in Bohr magnetons."
    )
    incar: dict[str, Any] = Field({}, description="INCAR tags to override; null removes a tag (VASP).")
    potcars: dict[str, str] = Field({}, description="POTCAR by element, such as {Cu: Cu_pv} (VASP).")
    potcar_functional: str = Field("PBE_54", description="pymatgen's name of the POTCAR family (VASP).")
    hubbard_u: dict[str, HubbardU] = Field(
        {}, description="U in eV by element, such as {Cu: 6.0} or {Cu: {u: 7, j: 1, orbital: d}} (VASP)."
    )
    kpoint_density: float = Field(4.0, gt=0, le=100, description="Γ-centred k-points per 1/Å (VASP).")

    @field_validator("engine")
    @classmethod
    def _engine(cls, name: str) -> str:
        name = name.strip()
        if name.lower() in NAMED_ENGINES:
            return name.lower()
        if not re.fullmatch(r"\w+(\.\w+)*[.:]\w+", name):
            raise ValueError(
                f"'{name}' is not an engine; use emt, sevennet, vasp, or an import path such as gpaw.GPAW"
            )
        return name.replace(":", ".")

    @field_validator("optimizer", mode="before")
    @classmethod
    def _any_case(cls, name: Any) -> Any:
        return name.lower() if isinstance(name, str) else name

    @field_validator("hubbard_u", mode="before")
    @classmethod
    def _bare_u(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return {key: u if isinstance(u, dict | HubbardU) else {"u": u} for key, u in table.items()}

    @field_validator("magmoms", "potcars", "hubbard_u")
    @classmethod
    def _by_element(cls, table: dict[str, Any]) -> dict[str, Any]:
        for key in table:
            if key not in chemical_symbols[1:]:
                raise ValueError(f"'{key}' is not an element; write symbols such as Cu")
        return table

    @field_validator("incar")
    @classmethod
    def _tags(cls, incar: dict[str, Any]) -> dict[str, Any]:
        if not incar:
            return incar
        from buss_workflows.relax.incar_tags import checked_tags

        return checked_tags(incar)

    @model_validator(mode="after")
    def _keys_suit_the_engine(self) -> Self:
        for key in _ASE_ONLY if self.is_vasp else _VASP_ONLY:
            if getattr(self, key) != type(self).model_fields[key].default:
                remedy = "set tags under incar" if self.is_vasp else "pass options under arguments"
                raise ValueError(f"{key} has no effect with engine {self.engine}; {remedy}")
        if self.engine == "sevennet":
            self.arguments = {"model": SEVENNET_MODEL, **self.arguments}
        return self

    @property
    def is_vasp(self) -> bool:
        return self.engine == "vasp"

    def meaning(self) -> dict[str, Any]:
        """The settings that decide what an energy means. They cannot change in mid-campaign."""
        keys = {"engine", "fmax", "smax", "magmoms", *(_VASP_ONLY if self.is_vasp else _ASE_ONLY)}
        meaning = self.model_dump(mode="json", include=keys)
        if self.is_vasp:
            meaning["incar"] = {tag: v for tag, v in meaning["incar"].items() if tag not in _NEUTRAL_TAGS}
        else:
            neutral = ("device", "txt", "parallel", "command", "directory")
            meaning["arguments"] = {key: v for key, v in meaning["arguments"].items() if key not in neutral}
        return meaning
