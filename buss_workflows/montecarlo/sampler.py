"""Metropolis Monte Carlo on a cluster expansion."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import kB
from numpy.typing import ArrayLike

from buss_workflows.clusters import ClusterExpansion
from buss_workflows.errors import InputError
from buss_workflows.lattice import Configuration, Lattice
from buss_workflows.lattice.ideal import read_ideal
from buss_workflows.lattice.parent import element
from buss_workflows.montecarlo.bits import LANES
from buss_workflows.montecarlo.kernels import Chain, Scoring, walk
from buss_workflows.montecarlo.layout import aligned, grid_images, slots_for, tables_for
from buss_workflows.montecarlo.masks import masks_for

ANNEAL_STAGES = 200
STEPS_A_CALL = 2_000_000  # Ctrl-C is heard between calls
COLDEST = 1e-9  # K, stands for zero


class MonteCarlo:
    """One Markov chain on the members' mean energy.

    A step is one trial swap of unlike species within a sublattice. A sublattice with a species in
    `chemical_potentials` (eV; those left out are 0) is semi-grand instead: a step there changes one site.
    """

    def __init__(
        self,
        model: ClusterExpansion,
        atoms: Atoms | Configuration,
        seed: Any = 0,
        chemical_potentials: Mapping[str, float] | None = None,
    ) -> None:
        self.model = model
        space, lattice = model.space, model.space.lattice
        ideal = read_ideal(lattice, atoms) if isinstance(atoms, Atoms) else None
        start = ideal[0] if ideal else lattice.locate(atoms)
        self._frame = (atoms.copy(), ideal[1]) if ideal and isinstance(atoms, Atoms) else None
        self.supercell = start.supercell
        self.steps = self.accepted = 0

        members = model.coefficients
        self._weights = len(lattice) * members.mean(axis=0) @ space.from_counts
        masks = masks_for(space, members.any(axis=0) @ (np.abs(space.from_counts) > 1e-13))
        self._centres = masks.centres
        self._tables = tables_for(masks, self.supercell, self._weights)
        species = start.by_cell[:, masks.centres].ravel()
        images = grid_images(self.supercell, len(masks.centres))
        grid = np.empty(images.size, np.uint8)
        grid[images] = species[:, None]
        centre = np.tile(np.arange(len(masks.centres), dtype=np.uint16), self.supercell.n_cells)
        home = {site: index for index, sub in enumerate(lattice.sublattices) for site in sub.sites}
        sublattice = np.array([home[site] for site in masks.centres])
        sites = [np.flatnonzero(sublattice[centre] == index) for index in range(len(lattice.sublattices))]
        potentials, open_species = chemical_terms(lattice, chemical_potentials)
        columns = np.cumsum([0, *(len(sub.species) for sub in lattice.sublattices)], dtype=np.uint64)
        energy = self._weights @ self._counts(start)
        self._chain = Chain(
            species,
            centre,
            images,
            grid,
            *slots_for(species, sites, open_species),
            columns[sublattice],
            potentials,
            start.counts,
            np.array([energy, energy - potentials @ start.counts]),
            species.copy(),
            np.random.default_rng(seed).integers(2**64, size=1, dtype=np.uint64),
            np.zeros((2, LANES * int(np.diff(masks.centre_blocks).max())), np.uint8),
        )
        self._idle = self._scoring = self._new_scoring(np.zeros((0, 0)), 0, 0.0)
        self._deviation_is_current = False

    def run(self, steps: int, temperature: float, keep: int = 0, boltzmann: float | None = None) -> None:
        """With `keep`, every trial's spread is scored and the highest are kept, across calls.

        `boltzmann` is a temperature that weights each spread by exp(-E/kT), with E per lattice site.
        """
        self._walk([temperature], steps, keep, boltzmann, record_lowest=keep > 0)

    def anneal(
        self,
        steps: int,
        start: float = 4000.0,
        end: float = 1.0,
        keep: int = 0,
        boltzmann: float | None = None,
    ) -> None:
        """Cool from `start` to `end` by a constant factor a stage."""
        _betas([start, end])
        stages = int(np.clip(steps, 1, ANNEAL_STAGES))
        temperatures = np.geomspace(max(end, COLDEST), max(start, COLDEST), stages)[::-1]
        self._walk(temperatures, steps // stages, keep, boltzmann, record_lowest=True)
        self._walk([end], steps % stages, keep, boltzmann, record_lowest=True)

    def trace(self, count: int, interval: int, temperature: float) -> tuple[np.ndarray, np.ndarray]:
        """The energy (count,) and the composition (count, lattice.columns) after every `interval` steps."""
        return self._walk(np.full(count, temperature), interval)

    def sample(self, count: int, interval: int, temperature: float) -> list[Configuration]:
        """The configuration after every `interval` steps."""
        samples = []
        for _ in range(count):
            self.run(interval, temperature)
            samples.append(self.configuration)
        return samples

    @property
    def sweep(self) -> int:
        """The steps of one sweep: one for each site that can change."""
        return len(self._chain.species)

    @property
    def energy(self) -> float:
        return float(self._chain.energy[0])

    @property
    def composition(self) -> np.ndarray:
        return self._chain.composition.copy()

    @property
    def spread(self) -> float:
        if self._deviation_is_current:
            return float(np.linalg.norm(self._scoring.deviation[0]))
        return self.model.spread(self.configuration)

    @property
    def configuration(self) -> Configuration:
        return self._configuration(self._chain.species)

    @property
    def atoms(self) -> Atoms:
        """The present state, with the cell and atom order of the ideal structure that the chain began from."""
        return self._atoms(self.configuration)

    @property
    def lowest(self) -> Configuration:
        """The lowest state met while annealing or scoring."""
        return self._configuration(self._chain.lowest)

    @property
    def uncertain(self) -> list[tuple[float, Configuration]]:
        """The kept trials with their spreads, highest first. A Boltzmann weight is 1 at the lowest energy met."""
        scoring = self._scoring
        floor = scoring.tilt * self.model.energy(self.lowest) if scoring.tilt else 0.0
        return [
            (float(np.exp(score + floor)), self._configuration(scoring.kept[row]))
            for score, row in zip(scoring.scores, scoring.rows, strict=True)
            if score > -np.inf
        ]

    @property
    def most_uncertain(self) -> list[Atoms]:
        return [self._atoms(configuration) for _, configuration in self.uncertain]

    def _configuration(self, species: np.ndarray) -> Configuration:
        cells = np.zeros((self.supercell.n_cells, len(self.supercell.lattice)), np.uint8)
        cells[:, self._centres] = species.reshape(len(cells), -1)
        return Configuration(self.supercell, cells.ravel())

    def _atoms(self, configuration: Configuration) -> Atoms:
        if self._frame is None:
            return configuration.atoms()
        frame, sites = self._frame
        return Atoms(
            numbers=configuration.numbers[sites], positions=frame.positions, cell=frame.cell, pbc=True
        )

    def _counts(self, configuration: Configuration) -> np.ndarray:
        return self.model.space.counter.count(self.supercell, configuration.occupation[None])[0]

    @cached_property
    def _factor(self) -> np.ndarray:
        """The spread is a quadratic form in the cluster counts, so the kernel needs no loop over members."""
        space = self.model.space
        upper = np.linalg.qr(len(space.lattice) * self.model.deviations @ space.from_counts, mode="r")
        return aligned(np.pad(np.transpose(upper), [(0, 0), (0, -len(upper) % 32)]))

    def _new_scoring(self, factor: np.ndarray, keep: int, tilt: float) -> Scoring:
        return Scoring(
            factor,
            aligned(np.zeros((2, factor.shape[1]))),
            np.zeros(len(factor), np.int64),
            np.zeros(len(factor) + 3, np.uint32),
            np.zeros(self._chain.lanes.shape[1] + 1, np.int64),
            np.full(keep, -np.inf),
            np.arange(keep),
            np.zeros((keep, self.sweep), np.uint8),
            tilt,
        )

    def _scoring_for(self, keep: int, boltzmann: float | None) -> Scoring:
        tilt = 0.0 if boltzmann is None else float(_betas([boltzmann])[0] / len(self.supercell))
        old = self._scoring
        if (keep, tilt) != (len(old.scores), old.tilt):
            self._scoring = self._new_scoring(self._factor, keep, tilt)
            self._deviation_is_current = False
            carried = min(keep, len(old.scores)) if tilt == old.tilt else 0
            self._scoring.scores[:carried] = old.scores[:carried]
            self._scoring.kept[:carried] = old.kept[old.rows[:carried]]
        if not self._deviation_is_current:
            self._scoring.deviation[0] = self._counts(self.configuration) @ self._factor
        return self._scoring

    def _walk(
        self,
        temperatures: ArrayLike,
        steps: int,
        keep: int = 0,
        boltzmann: float | None = None,
        record_lowest: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        if steps < 0 or keep < 0:
            raise InputError("steps and keep cannot be negative.")
        betas, steps = _betas(temperatures), int(steps)
        scoring = self._scoring_for(int(keep), boltzmann) if keep else self._idle
        self._deviation_is_current = keep > 0
        energies = np.full(len(betas), self.energy)
        compositions = np.tile(self._chain.composition, (len(betas), 1))
        stages = max(1, STEPS_A_CALL // max(steps, 1))
        for first in range(0, len(betas), stages):
            part = slice(first, first + stages)
            for done in range(0, steps, STEPS_A_CALL):
                now = min(STEPS_A_CALL, steps - done)
                self.accepted += walk(
                    self._tables,
                    self._chain,
                    scoring,
                    betas[part],
                    now,
                    record_lowest,
                    energies[part],
                    compositions[part],
                )
        self.steps += steps * len(betas)
        return energies, compositions


def _betas(temperatures: ArrayLike) -> np.ndarray:
    kelvin = np.asarray(temperatures, float)
    if not (kelvin >= 0).all():
        raise InputError(f"temperature: {kelvin.min():g} is not a temperature in K.")
    return 1 / (kB * np.maximum(kelvin, COLDEST))


def chemical_terms(lattice: Lattice, given: Mapping[str, float] | None) -> tuple[np.ndarray, list[int]]:
    """The potential of each of `lattice.columns`, and each sublattice's number of species if it is open, else 0."""
    named = {element(name, "chemical_potentials"): float(value) for name, value in (given or {}).items()}
    changing = [species for _, species in lattice.columns]
    for name, value in named.items():
        if name not in changing or not np.isfinite(value):
            raise InputError(
                f"chemical_potentials: {name} = {value} cannot be set. "
                f"Give a number in eV for any of {', '.join(dict.fromkeys(changing))}."
            )
    is_open = [
        given is not None and (not named or bool(named.keys() & set(sub.species)))
        for sub in lattice.sublattices
    ]
    potentials = np.array([named.get(species, 0.0) for species in changing])
    return potentials, [
        len(sub.species) * flag for sub, flag in zip(lattice.sublattices, is_open, strict=True)
    ]
