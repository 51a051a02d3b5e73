"""A cluster expansion as an ASE calculator."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes

if TYPE_CHECKING:
    from buss_workflows.clusters.expansion import ClusterExpansion


class ExpansionCalculator(Calculator):
    """Gives the relaxed energy of an arrangement of atoms, so it has no forces and no stress."""

    implemented_properties: ClassVar[list[str]] = ["energy", "free_energy", "uncertainty"]

    def __init__(self, model: "ClusterExpansion") -> None:
        super().__init__()
        self.model = model

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        energy, uncertainty = (float(values[0]) for values in self.model.predict([self.atoms]))
        self.results = {"energy": energy, "free_energy": energy, "uncertainty": uncertainty}
