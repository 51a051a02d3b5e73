"""A campaign file."""

import hashlib
import json
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, StringConstraints, field_validator

from buss_workflows.campaign.parent import ParentSettings
from buss_workflows.campaign.yaml_file import Place, YamlFile
from buss_workflows.errors import InputError
from buss_workflows.relax.settings import RelaxSettings
from buss_workflows.schemes.settings import DEFAULT_SCHEME, Scheme, SelectionSettings, StopSettings
from buss_workflows.thermo.settings import ThermoSettings

if TYPE_CHECKING:
    from buss_workflows.clusters import ClusterExpansion, ClusterSpace
    from buss_workflows.lattice import Configuration, Domain, Lattice

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class LatticeSettings(Block):
    """Where the campaign searches."""

    structure: ParentSettings = Field(description="The parent crystal.")
    sites: dict[str, Any] = Field(
        {},
        description="By the parent's element or site label: a list of species (free composition), a mapping "
        "to numbers (a fixed ratio) or a mapping to `[low, high]` fractions. Other sites are fixed, and `X` "
        "is a vacancy. By default, the partial occupancies of the parent's file.",
    )
    max_atoms: int = Field(ge=1, le=1000, description="Most lattice sites in a cell, vacant ones included.")
    min_atoms: int = Field(1, ge=1, description="Fewest lattice sites in a cell.")
    constraints: list[str] = Field(
        [], description="Linear conditions on the numbers of atoms, such as `Al = N` or `2*Mn + Li <= 2*O`."
    )

    @field_validator("constraints", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class ClusterSettings(Block):
    """The clusters of the model."""

    cutoffs: list[Annotated[float, Field(ge=0)]] | None = Field(
        None,
        description="Longest edge of pairs, triplets and so on, in Å. By default chosen from the lattice.",
    )


class MappingSettings(Block):
    """How far a relaxed structure may be from its lattice sites and still be fitted."""

    max_strain: float | None = Field(
        None,
        gt=0,
        description="Largest principal strain at constant volume. By default that of `Lattice.map`.",
    )
    max_displacement: float | None = Field(
        None, gt=0, description="Largest move of an atom, in Å. By default that of `Lattice.map`."
    )

    def tolerances(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class JobSettings(Block):
    """How the Fireworks run. These may change at any time."""

    retries: int = Field(2, ge=0, le=100, description="Further tries before a failure is set aside.")
    continuations: int = Field(10, ge=0, le=100, description="Most restarts of one structure at a walltime.")
    stragglers: int = Field(
        0, ge=0, description="Unfinished relaxations that a generation may leave behind, to join a later fit."
    )
    hold: bool = Field(False, description="Pause each new batch until `buss release`, to read its inputs.")
    relax_category: Name = Field("buss_relax", description="The FireWorks category of the relaxations.")
    step_category: Name = Field("buss_step", description="The FireWorks category of every other step.")
    step_resources: dict[str, Any] = Field(
        {"nodes": 1, "ntasks": 1, "ntasks_per_node": 1, "cpus_per_task": 1},
        description="Queue adapter keys that replace those of `my_qadapter.yaml` for those cheap steps.",
    )


class Settings(Block):
    """The whole file."""

    name: Name = Field(description="Identifies the campaign on its LaunchPad.")
    seed: int = Field(0, ge=0, description="Every random choice follows from it.")
    lattice: LatticeSettings = Field(description="Where the campaign searches.")
    clusters: ClusterSettings = Field(
        ClusterSettings.model_validate({}), description="The clusters of the model."
    )
    scheme: Scheme = Field(DEFAULT_SCHEME, description="variance, buss, rgs or random.")
    prior: str | dict[str, Any] | None = Field(
        None,
        description="A `model.json` of the same lattice, fitted to a cheap potential, for this campaign to correct.",
    )
    structures: list[str] = Field(
        [], description="Files of structures to compute in the next generation, whatever the scheme picks."
    )
    selection: SelectionSettings = Field(
        SelectionSettings.model_validate({}), description="How each batch is chosen."
    )
    relax: RelaxSettings = Field(description="How an energy is computed.")
    mapping: MappingSettings = Field(
        MappingSettings.model_validate({}), description="What counts as still on the lattice."
    )
    stop: StopSettings = Field(StopSettings.model_validate({}), description="When the campaign ends.")
    thermo: ThermoSettings | None = Field(
        None, description="If present, the campaign ends with its thermodynamics."
    )
    jobs: JobSettings = Field(JobSettings.model_validate({}), description="How the Fireworks run.")

    _file: YamlFile | None = PrivateAttr(None)

    @field_validator("name")
    @classmethod
    def _printable(cls, name: str) -> str:
        if re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", name):
            raise ValueError("a name is one line of printable text")
        return name

    @field_validator("scheme", mode="before")
    @classmethod
    def _any_case(cls, name: Any) -> Any:
        return name.lower() if isinstance(name, str) else name

    @field_validator("structures", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or []

    @field_validator("clusters", "selection", "mapping", "stop", "jobs", mode="before")
    @classmethod
    def _empty_block(cls, value: Any) -> Any:
        return {} if value is None else value

    @property
    def folder(self) -> Path:
        """Where relative file names start."""
        return self._file.path.absolute().parent if self._file else Path.cwd()

    def error(self, place: Place, message: str) -> InputError:
        """An error about one setting, with its file and line when they are known."""
        if self._file:
            return self._file.error(place, message)
        return InputError(f"{'.'.join(map(str, place))}: {message}")

    def domain(self) -> "Domain":
        return _domain(self.lattice.model_dump_json())

    def space(self) -> "ClusterSpace":
        try:
            cutoffs = self.clusters.cutoffs
            return _space(self.lattice.model_dump_json(), None if cutoffs is None else tuple(cutoffs))
        except InputError as error:
            raise self._placed(error, "clusters") from None

    def prior_model(self) -> "ClusterExpansion | None":
        from buss_workflows.clusters import ClusterExpansion

        if isinstance(self.prior, str):
            path = self.folder / Path(self.prior).expanduser()
            if not path.is_file():
                raise InputError(f"there is no file {path}.")
            return ClusterExpansion.load(path)
        return None if self.prior is None else ClusterExpansion.from_dict(self.prior)

    def requested(self) -> list[tuple["Configuration", str]]:
        """The structures that `structures` names, each with its source."""
        found = []
        for i, name in enumerate(self.structures):
            try:
                found += read_structures(
                    self.domain().lattice, self.folder / Path(name).expanduser(), **self.mapping.tolerances()
                )
            except InputError as error:
                raise self.error(("structures", i), str(error)) from None
        return [(configuration.primitive(), source) for configuration, source in found]

    def to_document(self) -> dict[str, Any]:
        """All that a worker needs, with no reference to a file of the campaign's folder."""
        return self.model_dump(mode="json", exclude={"structures"})

    def _placed(self, error: InputError, block: str) -> InputError:
        """The science names the setting first, as in `max_atoms: ...`; add the block, file and line."""
        known = type(getattr(self, block)).model_fields
        match = re.match(r"(\w+)((?:\.[^\s:]+)?): (.*)", str(error), re.DOTALL)
        if match and match[1] in known:
            return self.error((block, match[1], *match[2].split(".")[1:]), match[3])
        return self.error((block,), str(error))

    def _resolve(self) -> None:
        """Write the parent out, and check that it has cells to offer."""
        try:
            atoms, sites = self.lattice.structure.build(self.folder)
        except InputError as error:
            raise self.error(("lattice", "structure"), str(error)) from None
        self.lattice.structure = ParentSettings.from_atoms(atoms)
        self.lattice.sites = self.lattice.sites or sites
        if not self.lattice.sites:
            raise self.error(("lattice", "sites"), "say which sites can change, such as {Cu: [Cu, Au]}.")
        try:
            self.domain()
        except InputError as error:
            raise self._placed(error, "lattice") from None

    def _resolve_prior(self) -> None:
        """Keep the prior's mean, which is all that a fit uses."""
        from buss_workflows.clusters import ClusterExpansion
        from buss_workflows.schemes.fitting import check_prior

        space = self.space()
        try:
            if model := self.prior_model():
                check_prior(model, space, self.scheme)
                self.prior = ClusterExpansion(model.space, model.mean).to_dict()
        except InputError as error:
            raise self.error(("prior",), str(error).removeprefix("prior: ")) from None

    def _check_thermo(self, thermo: ThermoSettings) -> None:
        """A mistyped species is found now, and not when the last relaxation has been paid for."""
        from buss_workflows.montecarlo.sampler import chemical_terms
        from buss_workflows.thermo.cells import site_fractions

        potentials = [] if thermo.chemical_potentials == "auto" else thermo.chemical_potentials
        try:
            for amounts in thermo.compositions:
                site_fractions(self.domain().lattice, amounts)
            for values in potentials:
                chemical_terms(self.domain().lattice, values)
        except InputError as error:
            raise self._placed(error, "thermo") from None


def load_settings(path: str | Path, need_relax: bool = True) -> Settings:
    """Read and check a campaign file. Work that computes no energy does not `need_relax`."""
    file = YamlFile(path)
    if not need_relax:
        file.data.setdefault("relax", {})
    if file.data.get("thermo", {}) is None:  # a bare `thermo:` asks for the defaults
        file.data["thermo"] = {}
    settings = file.validate(Settings)
    settings._file = file
    settings._resolve()
    if settings.prior is not None:
        settings._resolve_prior()
    if settings.thermo:
        settings._check_thermo(settings.thermo)
    return settings


def read_structures(lattice: "Lattice", path: Path, **tolerances: float) -> list[tuple["Configuration", str]]:
    """Every structure of a file or folder on its lattice sites, each with its source."""
    from buss_workflows.ingest import place, read_paths

    if not path.exists():
        raise InputError(f"there is no file {path}.")
    found = []
    for calculation in read_paths([path], structures=True):
        record = place(calculation, lattice, **tolerances)
        if record.configuration is None:
            raise InputError(f"{record.source}: {record.reason.rstrip('.')}.")
        found.append((record.configuration, record.source))
    return found


def digest(value: Any) -> str:
    """A short name for any JSON value. It starts with a letter, so FireWorks cannot take it for a date."""
    return "h" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:15]


@lru_cache(maxsize=8)
def _domain(lattice_json: str) -> "Domain":
    from buss_workflows.lattice import Domain

    lattice = LatticeSettings.model_validate_json(lattice_json)
    parent, _ = lattice.structure.build(Path())
    return Domain.from_sites(parent, lattice.sites, lattice.max_atoms, lattice.min_atoms, lattice.constraints)


@lru_cache(maxsize=8)
def _space(lattice_json: str, cutoffs: tuple[float, ...] | None) -> "ClusterSpace":
    from buss_workflows.clusters import ClusterSpace

    return ClusterSpace(_domain(lattice_json).lattice, cutoffs)
