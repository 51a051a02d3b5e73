"""The `lattice.structure` setting: a file, a prototype, or a cell written out."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from buss_workflows.errors import InputError

if TYPE_CHECKING:
    from ase import Atoms

Vector = tuple[float, float, float]
_FORMS = {
    "file": ({"file"}, set()),
    "formula": ({"formula"}, {"prototype", "a", "b", "c", "alpha", "u"}),
    "symbols": ({"symbols", "cell", "scaled_positions"}, {"labels"}),
}


class ParentSettings(BaseModel):
    """The crystal whose sites are shared out."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    file: str | None = Field(None, description="Any file that ASE reads. `structure: NAME` is short for it.")
    formula: str | None = Field(None, description="The formula of a prototype, such as Cu or ZnS.")
    prototype: str | None = Field(
        None, description="A crystal structure of `ase.build.bulk`: fcc, bcc, hcp, rocksalt, zincblende, ..."
    )
    a: float | None = Field(None, gt=0, description="Lattice constant of the prototype, in Å.")
    b: float | None = Field(None, gt=0, description="Second lattice constant, in Å.")
    c: float | None = Field(None, gt=0, description="Third lattice constant, in Å.")
    alpha: float | None = Field(None, gt=0, description="Angle of a rhombohedral prototype, in degrees.")
    u: float | None = Field(None, description="Internal coordinate of wurtzite.")
    symbols: list[str] | None = Field(None, description="The element of each atom of a cell written out.")
    cell: tuple[Vector, Vector, Vector] | None = Field(None, description="Its three cell vectors, in Å.")
    scaled_positions: list[Vector] | None = Field(None, description="Its fractional coordinates.")
    labels: list[str] | None = Field(None, description="Its site labels, which `sites` may use as keys.")

    @model_validator(mode="before")
    @classmethod
    def _bare_file(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = set(self.model_dump(exclude_none=True))
        if not any(needed <= given <= needed | optional for needed, optional in _FORMS.values()):
            raise ValueError(
                "give a file name, or {formula, prototype, a}, or {symbols, cell, scaled_positions}"
            )
        for values in (self.scaled_positions, self.labels):
            if values is not None and len(values) != len(self.symbols or ()):
                raise ValueError("symbols, scaled_positions and labels need one entry for each atom")
        return self

    @classmethod
    def from_atoms(cls, atoms: "Atoms") -> Self:
        labels = atoms.arrays.get("labels")
        cell = {
            "cell": atoms.cell.array.tolist(),
            "scaled_positions": atoms.get_scaled_positions(wrap=False).tolist(),
        }
        names = None if labels is None else [str(label) for label in labels]
        return cls.model_validate({"symbols": atoms.get_chemical_symbols(), **cell, "labels": names})

    def build(self, folder: Path) -> tuple["Atoms", dict[str, Any]]:
        """The parent, and the `sites` that its file states."""
        if self.file is not None:
            from buss_workflows.lattice.parent_files import read_parent

            path = folder / Path(self.file).expanduser()
            if not path.is_file():
                raise InputError(f"there is no file {path}.")
            return read_parent(path)
        try:
            atoms = self._from_prototype() if self.formula else self._from_cell()
        except KeyError as error:
            raise InputError(f"{error} is not an element; write symbols such as Cu.") from None
        except (ValueError, TypeError, RuntimeError, AssertionError) as error:
            raise InputError(f"ASE cannot build this crystal: {str(error).rstrip('.')}.") from None
        if atoms.cell.volume < 1e-6:
            raise InputError("the cell has no volume; give three independent vectors.")
        return atoms, {}

    def _from_prototype(self) -> "Atoms":
        from ase.build import bulk

        sizes = self.model_dump(include={"a", "b", "c", "alpha", "u"}, exclude_none=True)
        return bulk(self.formula, self.prototype and self.prototype.lower(), **sizes)

    def _from_cell(self) -> "Atoms":
        from ase import Atoms

        atoms = Atoms(self.symbols, cell=self.cell, scaled_positions=self.scaled_positions, pbc=True)
        if self.labels:
            atoms.set_array("labels", np.array(self.labels))
        return atoms
