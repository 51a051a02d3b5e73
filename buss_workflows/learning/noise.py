"""The part of a structure's error that no choice of coefficients removes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Noise:
    """One sigma per atom: `level * (1 + excess / scale) ** growth * size ** -shrink`.

    `excess` is the linear form `direction` of the features, clipped to [0, `ceiling`]. It says how far
    a structure is predicted to lie above the stable ones.
    """

    level: float = 0.0
    direction: np.ndarray = field(default_factory=lambda: np.zeros(0))
    scale: float = 1.0
    ceiling: float = 0.0
    growth: float = 0.0
    shrink: float = 0.0

    def sigma(self, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Features (structures, functions) and sites per cell (structures,) give (structures,)."""
        excess = np.clip(features @ self.direction, 0, self.ceiling) if len(self.direction) else 0.0
        return (
            self.level * (1 + excess / self.scale) ** self.growth * np.asarray(sizes, float) ** -self.shrink
        )

    def to_dict(self) -> dict[str, Any]:
        return {name: np.asarray(value, float).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Noise":
        numbers = {name: float(value) for name, value in record.items() if name != "direction"}
        return cls(direction=np.array(record["direction"], float), **numbers)
