import numpy as np
import pytest
import spglib
from ase import Atoms

from buss_workflows.lattice import Lattice


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("digits", [3, 4, 5])
def test_rounded_thirds_keep_the_whole_space_group(digits):
    fractions = np.round([[1 / 3, 2 / 3, 0.25], [2 / 3, 1 / 3, 0.75]], digits)
    parent = Atoms("Au2", scaled_positions=fractions, cell=[2.85, 2.85, 4.66, 90, 90, 120], pbc=True)
    lattice = Lattice(parent, [["Cu", "Au"]] * 2)
    assert spglib.get_spacegroup((lattice.cell, lattice.fractions, [1, 1]), 1e-6) == "P6_3/mmc (194)"
    assert Lattice.from_dict(lattice.to_dict()) == lattice
    assert lattice.locate(parent.repeat((2, 1, 1))).formula == "Au4"
