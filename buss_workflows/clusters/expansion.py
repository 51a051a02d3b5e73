"""A committee of cluster expansions, and the file that holds it."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from buss_workflows.clusters.space import ClusterSpace
from buss_workflows.errors import InputError
from buss_workflows.lattice import Configuration
from buss_workflows.lattice.equivalence import smallest_period
from buss_workflows.learning.noise import Noise

if TYPE_CHECKING:
    from ase import Atoms

    from buss_workflows.clusters.calculator import ExpansionCalculator

FORMAT = 1
KIND = "buss cluster expansion"
MAX_FILE_BYTES = 200_000_000


@dataclass(frozen=True)
class Design:
    """Structures as a fit sees them, one row each."""

    configurations: list[Configuration]
    features: np.ndarray
    sizes: np.ndarray  # lattice sites of the cell
    periods: np.ndarray  # lattice sites of the smallest cell that holds the same structure

    @classmethod
    def of(cls, space: ClusterSpace, structures: "Sequence[Atoms | Configuration] | Design") -> "Design":
        if isinstance(structures, Design):
            return structures
        found = [space.lattice.locate(structure) for structure in structures]
        cells = [smallest_period(c.supercell.form, c.by_cell).diagonal().prod() for c in found]
        sizes = np.array([len(configuration) for configuration in found], float)
        return cls(found, space.feature_matrix(found), sizes, len(space.lattice) * np.array(cells, float))

    def take(self, rows: "Sequence[int] | np.ndarray") -> "Design":
        index = np.asarray(rows, int)
        chosen = [self.configurations[row] for row in index]
        return Design(chosen, self.features[index], self.sizes[index], self.periods[index])


class ClusterExpansion:
    """Energies on a lattice, from a committee whose mean is the model.

    `coefficients` is (members, functions) in eV per atom, where every lattice site counts as an atom.
    Predictions are in eV per cell. `cv_error` is the cross-validated RMSE of a fit in eV per atom.
    """

    def __init__(
        self,
        space: ClusterSpace,
        coefficients: ArrayLike,
        *,
        scheme: str | None = None,
        noise: Noise | None = None,
        cv_error: float | None = None,
        provenance: dict[str, Any] | None = None,
    ) -> None:
        members = np.array(coefficients, float, ndmin=2)
        if members.ndim != 2 or members.shape[1] != len(space) or not len(members):
            raise InputError(
                f"coefficients: the shape is {np.shape(coefficients)}, but this space needs "
                f"(members, {len(space)}), one value for each of its functions."
            )
        if not np.isfinite(members).all():
            raise InputError("coefficients: some are not finite numbers.")
        members.flags.writeable = False
        self.space = space
        self.coefficients = members
        self.mean: np.ndarray = members.mean(axis=0)
        self.scheme = scheme
        self.noise = noise or Noise()
        self.cv_error = cv_error
        self.provenance = provenance or {}
        # (members, functions); its Gram matrix is the members' covariance.
        self.deviations: np.ndarray = (members - self.mean) / np.sqrt(len(members))

    def __repr__(self) -> str:
        score = "" if self.cv_error is None else f", cross-validation {1000 * self.cv_error:.2f} meV/atom"
        return f"<ClusterExpansion: {len(self.space)} functions, {len(self.coefficients)} members{score}>"

    def energy(self, structure: "Atoms | Configuration") -> float:
        """The members' mean."""
        configuration = self.space.lattice.locate(structure)
        return float(len(configuration) * self.space.features(configuration) @ self.mean)

    def spread(self, structure: "Atoms | Configuration") -> float:
        """The members' standard deviation."""
        configuration = self.space.lattice.locate(structure)
        return float(
            len(configuration) * np.linalg.norm(self.deviations @ self.space.features(configuration))
        )

    def uncertainty(self, structure: "Atoms | Configuration") -> float:
        """The one-sigma error: the spread, and what these clusters cannot describe."""
        return float(self.predict([structure])[1][0])

    def predict(
        self, structures: "Sequence[Atoms | Configuration] | Design"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The energy and the uncertainty of each structure."""
        rows = Design.of(self.space, structures)
        sigmas = np.hypot(self.spreads_per_atom(rows.features), self.noise.sigma(rows.features, rows.periods))
        return rows.sizes * (rows.features @ self.mean), rows.sizes * sigmas

    def spreads_per_atom(self, features: np.ndarray) -> np.ndarray:
        return np.linalg.norm(features @ self.deviations.T, axis=1)

    def calculator(self) -> "ExpansionCalculator":
        """This model as an ASE calculator."""
        from buss_workflows.clusters.calculator import ExpansionCalculator

        return ExpansionCalculator(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": KIND,
            "format": FORMAT,
            "scheme": self.scheme,
            "cv_error": self.cv_error,
            "provenance": self.provenance,
            "space": self.space.to_dict(),
            "noise": self.noise.to_dict(),
            "coefficients": self.coefficients.tolist(),
        }

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "ClusterExpansion":
        if not isinstance(record, dict) or record.get("kind") != KIND:
            raise InputError("this is not a model; `buss fit` and `buss export` write one.")
        if record.get("format") != FORMAT:
            raise InputError(
                f"the model has format {record.get('format')}, and this version reads format {FORMAT}; "
                "upgrade buss_workflows."
            )
        try:
            model = cls(
                ClusterSpace.from_dict(record["space"]),
                record["coefficients"],
                scheme=record["scheme"],
                noise=Noise.from_dict(record["noise"]),
                cv_error=None if record["cv_error"] is None else float(record["cv_error"]),
                provenance=dict(record["provenance"]),
            )
            if not np.isfinite(model.noise.sigma(np.ones((1, len(model.space))), np.ones(1))).all():
                raise ValueError("the noise is not finite")
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise InputError(f"the model is damaged ({error!r}); write it again.") from error
        return model

    def save(self, path: str | Path) -> None:
        """Write one JSON file. An older file stays whole if this is interrupted."""
        path = Path(path)
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            partial.write_text(json.dumps(self.to_dict(), allow_nan=False) + "\n", encoding="utf-8")
            partial.replace(path)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise OSError(error.errno, error.strerror, str(path)) from None

    @classmethod
    def load(cls, path: str | Path) -> "ClusterExpansion":
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a model file has at most {MAX_FILE_BYTES // 10**6} MB.")
        try:
            record = json.loads(Path(path).read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: a model is a JSON file, and this is not ({error}).") from None
        try:
            return cls.from_dict(record)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
