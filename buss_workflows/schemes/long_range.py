"""Interactions that reach past any cutoff: strain from atoms of unlike size, and electrostatics.

Each is a pair interaction of known shape, summed exactly in reciprocal space. Only the sizes and the
charges are unknown, and the fit finds those.
"""

from functools import lru_cache

import numpy as np

from buss_workflows.clusters.counting import site_functions
from buss_workflows.lattice import Lattice, Supercell

SPRING_DECAYS = (
    4,
    10,
)  # stiffness falls with these powers of length: a nearly isotropic solid, and a soft one
SPRING_REACH = 1.75  # in nearest-neighbour distances
CONTACT_DECAY = 12  # an atom's size pushes on its nearest neighbours only
SMEARING = 1.5  # inverse width of a Gaussian charge, per nearest-neighbour distance


class LongRange:
    """The kernels of one lattice: strain for each of `SPRING_DECAYS`, then electrostatics."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice
        self.changing = np.flatnonzero(lattice.n_species > 1)
        # values[site, species, function]: the site functions of all sublattices, side by side
        starts = np.cumsum([0, *(len(sub.species) - 1 for sub in lattice.sublattices)])
        self.values = np.zeros((len(lattice), lattice.n_species.max(), starts[-1]))
        for sub, start in zip(lattice.sublattices, starts, strict=False):
            n = len(sub.species)
            self.values[list(sub.sites), :n, start : start + n - 1] = site_functions(n)[1:].T
        self._set_springs()
        self._set_waves()
        # Scale each kernel so that it varies over the Brillouin zone as the nearest pairs of fcc do.
        sampled = self._kernels(np.random.default_rng(0).random((32, 3)) - 0.5)
        variation = np.abs(sampled - sampled.mean(axis=1, keepdims=True) * np.eye(len(self.changing))) ** 2
        self.units = np.sqrt(12 * variation.sum(axis=3).mean(axis=(1, 2)))
        self.units = np.maximum(self.units, 0.1 * np.abs(sampled).max(axis=(1, 2, 3)) + 1e-12)
        self._zone = lru_cache(maxsize=max(16, 20_000 // len(self.changing) ** 2))(self._find_zone)

    def terms(self, supercell: Supercell, occupations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For occupations (structures, sites) of one supercell: the mean of each site function
        (structures, functions), and the energy of each pair of them (structures, kernels, functions, functions).
        """
        fields = self.values[supercell.basis, occupations].reshape(
            len(occupations), supercell.n_cells, len(self.lattice), -1
        )
        fields = fields[:, :, self.changing]
        lives_on = self.values[self.changing].any(axis=1)
        means = fields.sum(axis=(1, 2)) / (supercell.n_cells * lives_on.sum(axis=0))
        fields = fields - means[:, None, None] * lives_on
        points, kernels = self._zone(supercell.form.astype(np.int64).tobytes())
        phases = np.exp(-2j * np.pi * points @ supercell.offsets.T) / supercell.n_cells
        waves = (phases @ fields.reshape(*fields.shape[:2], -1)).reshape(fields.shape)
        pushed = (kernels @ waves[:, None]).reshape(len(waves), len(kernels), -1, waves.shape[-1])
        energies = waves.conj().reshape(len(waves), 1, -1, waves.shape[-1]).swapaxes(2, 3) @ pushed
        return means, energies.real / len(self.changing)

    def _find_zone(self, form_bytes: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The wave vectors that fit a supercell, in reciprocal coordinates, and the kernels there."""
        form = np.frombuffer(form_bytes, np.int64).reshape(3, 3)
        points = np.indices(form.diagonal()).reshape(3, -1).T @ np.linalg.inv(form).T
        points -= np.rint(points)
        return points, self._kernels(points) / self.units[:, None, None, None]

    def _kernels(self, points: np.ndarray) -> np.ndarray:
        """(kernels, points, changing sites, changing sites)"""
        phases = np.exp(2j * np.pi * points @ self._offsets.T)
        n = len(self.changing)
        forms = (phases @ self._tables.reshape(*self._tables.shape[:2], -1)).reshape(
            -1, len(points), *self._tables.shape[2:]
        )
        strain = _relaxed(forms, n)
        strain[:, np.abs(points).max(axis=1) < 1e-9] = self._uniform[:, None]

        waves = (points[:, None] + self._harmonics) @ (2 * np.pi * self.lattice.inverse_cell.T)
        squares = (waves**2).sum(axis=2)
        squares[squares < 1e-12] = np.inf
        weights = np.sqrt(
            4
            * np.pi
            / self.lattice.primitive.cell.volume
            * np.exp(-squares / (2 * self._sharpness) ** 2)
            / squares
        )
        shifts = weights[..., None] * np.exp(-1j * waves @ self.lattice.primitive.positions[self.changing].T)
        coulomb = shifts.conj().swapaxes(1, 2) @ shifts - 2 * self._sharpness / np.sqrt(np.pi) * np.eye(n)
        return np.stack([*strain, coulomb])

    def _set_springs(self) -> None:
        """Tabulate the springs' energy as a quadratic form in the sites' sizes and displacements."""
        lattice, n = self.lattice, len(self.changing)
        spacing = (lattice.primitive.cell.volume / len(lattice)) ** (1 / 3)
        nearest = np.array([self._nearest(site, spacing) for site in range(len(lattice))])
        around = [lattice.neighbours(site, SPRING_REACH * nearest.max())[0] for site in range(len(lattice))]
        first = np.repeat(np.arange(len(lattice)), [len(sites) for sites in around])
        offsets, second = np.concatenate(around)[:, :3], np.concatenate(around)[:, 3]
        vectors = (
            offsets @ lattice.cell + lattice.primitive.positions[second] - lattice.primitive.positions[first]
        )
        lengths = np.linalg.norm(vectors, axis=1)
        along = vectors / lengths[:, None]

        def stretch(sites: np.ndarray, sign: int) -> np.ndarray:
            """How each spring's misfit grows with the size and the displacement of one of its ends."""
            at = np.eye(len(lattice))[sites]
            sizes = -at[:, self.changing] * ((nearest[sites] / lengths) ** CONTACT_DECAY)[:, None]
            return np.hstack([sizes, sign * (at[:, :, None] * along[:, None]).reshape(len(sites), -1)])

        near, far = stretch(first, -1), stretch(second, 1)
        strained = np.hstack([near + far, (along[:, :, None] * vectors[:, None]).reshape(-1, 9) / spacing])
        # Every spring is listed from both ends, so each listing holds its own end's half of the form.
        self._offsets, group = np.unique(np.vstack([[0, 0, 0], offsets]), axis=0, return_inverse=True)
        self._tables = np.zeros((len(SPRING_DECAYS), len(self._offsets), near.shape[1], near.shape[1]))
        uniform = []
        for table, decay in zip(self._tables, SPRING_DECAYS, strict=True):
            stiffness = (nearest.min() / lengths[:, None]) ** decay
            table[group[0]] = near.T @ (stiffness * near)
            for index in range(len(self._offsets)):
                rows = group[1:] == index
                table[index] += near[rows].T @ (stiffness * far)[rows]
            uniform.append(strained.T @ (stiffness * strained) / 2)
        self._uniform = _relaxed(np.array(uniform), n)  # at zero wave vector the cell relaxes too

    def _nearest(self, site: int, reach: float) -> float:
        distances = self.lattice.neighbours(site, reach)[1]
        return float(distances[0]) if len(distances) else self._nearest(site, 1.5 * reach)

    def _set_waves(self) -> None:
        lattice = self.lattice
        self._sharpness = SMEARING / (lattice.primitive.cell.volume / len(self.changing)) ** (1 / 3)
        reciprocal = 2 * np.pi * lattice.inverse_cell.T
        longest = 7 * self._sharpness + np.linalg.norm(reciprocal, axis=1).sum() / 2
        reach = np.ceil(longest * np.linalg.norm(lattice.cell, axis=1) / (2 * np.pi)).astype(int)
        box = np.indices(2 * reach + 1).reshape(3, -1).T - reach
        self._harmonics = box[np.linalg.norm(box @ reciprocal, axis=1) <= longest]


def _relaxed(forms: np.ndarray, n: int) -> np.ndarray:
    """The quadratic forms in their first `n` variables, once the others have taken their best values."""
    stiff = forms[..., n:, n:] + 1e-8 * np.eye(forms.shape[-1] - n)
    return forms[..., :n, :n] - forms[..., :n, n:] @ np.linalg.solve(stiff, forms[..., n:, :n])
