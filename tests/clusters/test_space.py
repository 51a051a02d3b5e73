import json
from itertools import product

import numpy as np
import pytest
from ase.build import bulk, make_supercell
from hypothesis import given
from hypothesis import strategies as st
from systems import SYSTEMS, data_set, random_configuration, workload

import buss_workflows as buss
from buss_workflows.clusters.counting import site_functions


@pytest.mark.parametrize(("name", "count"), [("A", 40), ("B", 82), ("C", 115), ("D", 69)])
def test_function_counts(name, count):
    assert len(workload(name)) == len(workload(name).describe()) == count


@pytest.mark.parametrize("name", ["A", "D", "hcp", "triclinic", "monoclinic"])
def test_features_are_averages_of_products_of_site_functions(name):
    space = workload(name)
    configuration = random_configuration(space.lattice, [[2, 1, 0], [0, 1, 1], [1, 0, 2]])
    supercell, expected = configuration.supercell, [1.0]
    for orbit in space.orbits:
        sites = supercell.site_index(
            supercell.offsets[:, None, None] + orbit.clusters[..., :3], orbit.clusters[..., 3]
        )
        species = configuration.occupation[sites].reshape(-1, orbit.order)
        for decoration in orbit.decorations:
            terms = [
                np.prod(
                    [site_functions(n)[i, s] for n, i, s in zip(orbit.shape, turned, species.T, strict=True)],
                    axis=0,
                )
                for turned in decoration[orbit.symmetries]
            ]
            expected.append(np.mean(terms))
    assert space.features(configuration.atoms()) == pytest.approx(expected, abs=1e-11)


@given(st.sampled_from(list(SYSTEMS)), st.integers(0, 9999))
def test_symmetry_order_and_repetition_change_nothing(name, seed):
    space, rng = workload(name), np.random.default_rng(seed)
    lattice = space.lattice
    original = random_configuration(lattice, np.triu(rng.integers(1, 3, (3, 3))), seed)
    atoms = original.atoms().repeat((1, 2, 1))
    k = rng.integers(len(lattice.rotations))
    turn = lattice.inverse_cell @ lattice.rotations[k].T @ lattice.cell
    atoms.positions = (
        atoms.positions @ turn + (lattice.translations[k] + rng.integers(-3, 3, 3)) @ lattice.cell
    )
    atoms.cell = atoms.cell @ turn
    atoms = atoms[rng.permutation(len(atoms))]
    assert space.features(atoms) == pytest.approx(space.features(original), abs=1e-10)
    assert lattice.locate(atoms).key == original.key == original.primitive().key


@pytest.mark.parametrize("name", ["A", "D", "wurtzite"])
def test_a_conventional_cell_gives_the_same_features(name):
    primitive, sites, cutoffs = SYSTEMS[name]
    larger = make_supercell(primitive, [[-1, 1, 1], [1, -1, 1], [1, 1, -1]])
    space = buss.ClusterSpace(buss.Lattice(larger, sites * 4), cutoffs)
    atoms = random_configuration(workload(name).lattice, np.diag([2, 3, 2])).atoms()
    assert len(space.lattice) == len(primitive)
    assert space.features(atoms) == pytest.approx(workload(name).features(atoms))


@pytest.mark.parametrize("name", ["A", "monoclinic"])
def test_a_stored_space_is_the_same_space(name):
    space = workload(name)
    atoms = random_configuration(space.lattice, 2 * np.eye(3)).atoms()
    stored = buss.ClusterSpace.from_dict(json.loads(json.dumps(space.to_dict())))
    assert np.array_equal(stored.features(atoms), space.features(atoms))


@pytest.mark.parametrize("name", list(SYSTEMS))
def test_default_cutoffs_give_a_usable_space(name):
    assert 20 <= len(buss.ClusterSpace(workload(name).lattice)) <= 80


def test_clusters_of_high_order_and_of_none():
    lattice = buss.Lattice(bulk("Cu", a=3.6), [["Cu", "Au"]])
    assert buss.ClusterSpace(lattice, [3.7] * 6).orders.max() == 6  # the octahedron
    assert len(buss.ClusterSpace(lattice, [])) == 2


@pytest.mark.parametrize("cutoffs", [[500.0], [20, 20, 20], [-1], 5.0, ["far"], [np.nan]])
def test_bad_cutoffs_are_refused(cutoffs):
    with pytest.raises(buss.InputError, match="cutoffs"):
        buss.ClusterSpace(workload("C").lattice, cutoffs)


def test_agpd_cross_validates_as_published(shared):
    lattice, structures = data_set(shared, "AgPd_fcc")
    features = buss.ClusterSpace(lattice, [13.5, 6.5, 6.0]).feature_matrix(structures)
    energies = np.array([atoms.get_potential_energy() / len(atoms) for atoms in structures])
    hat = features @ np.linalg.pinv(features)
    assert np.sqrt(np.mean(((energies - hat @ energies) / (1 - hat.diagonal())) ** 2)) == pytest.approx(
        0.0019, abs=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", list(SYSTEMS))
def test_features_span_the_same_space_as_icets(name):
    import icet

    primitive, sites, cutoffs = SYSTEMS[name]
    space, theirs = workload(name), icet.ClusterSpace(primitive, cutoffs, sites)
    shapes = [np.diag(d) + np.eye(3, k=1) for d in product((2, 3, 4), repeat=3)]
    cells = [
        random_configuration(space.lattice, shapes[k % 27], k).atoms() for k in range(2 * len(space) + 20)
    ]
    ours, icets = space.feature_matrix(cells), np.array([theirs.get_cluster_vector(atoms) for atoms in cells])
    ranks = [np.linalg.matrix_rank(matrix, 1e-8) for matrix in (ours, icets, np.hstack([ours, icets]))]
    assert ranks == [len(theirs)] * 3 == [len(space)] * 3
