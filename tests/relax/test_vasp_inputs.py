import numpy as np
import pytest
from ase.build import bulk
from pymatgen.io.vasp import Incar, Kpoints, Poscar

from buss_workflows.relax import RelaxSettings
from buss_workflows.relax.vasp_inputs import vasp_input_set


def written(folder, atoms, **keys):
    vasp_input_set(atoms, RelaxSettings(engine="vasp", **keys)).write_input(folder, potcar_spec=True)
    names = (folder / "POTCAR.spec").read_text().split()
    return Incar.from_file(folder / "INCAR"), Poscar.from_file(folder / "POSCAR"), names


def test_the_papers_settings(tmp_path):
    atoms = bulk("ZnS", "zincblende", a=5.43, cubic=True).repeat((1, 1, 2))
    atoms.symbols[::2] = ["Cu", "Zn", "Cu", "Sn"] * 2
    incar, poscar, names = written(tmp_path, atoms, hubbard_u={"Cu": 6}, incar={"encut": "400"})
    assert (poscar.site_symbols, names) == (["S", "Cu", "Zn", "Sn"], ["S", "Cu", "Zn", "Sn_d"])
    expected = {
        "ENCUT": 400,
        "EDIFFG": -0.02,
        "ISIF": 3,
        "LDAUU": [0, 6, 0, 0],
        "LDAUL": [-1, 2, -1, -1],
        "LMAXMIX": 4,
    }
    assert {tag: incar[tag] for tag in expected} == expected
    kpoints = Kpoints.from_file(tmp_path / "KPOINTS")
    assert (kpoints.style.name, tuple(kpoints.kpts[0])) == ("Gamma", (5, 5, 3))  # 4 × 2π / 5.43 = 4.6


@pytest.mark.parametrize(
    ("symbols", "moments", "us", "names"),
    [
        ("NiFeXNi", [4, 2, 2], [4, 0], ["Fe_pv", "Ni"]),
        ("NiNiNiNi", [2] * 4, None, ["Ni"]),
        ("CuCuCuX", None, None, ["Cu"]),
    ],
)
def test_tags_follow_the_species_present(tmp_path, symbols, moments, us, names):
    atoms = bulk("Ni", cubic=True)
    atoms.symbols = symbols
    keys = {"hubbard_u": {"Fe": 4}, "magmoms": {"Fe": 4}, "potcars": {"Fe": "Fe_pv"}}
    incar, poscar, potcars = written(tmp_path, atoms, **keys)
    assert (incar.get("MAGMOM"), incar.get("LDAUU"), potcars) == (moments, us, names)
    assert incar["ISPIN"] == (2 if moments else 1)
    assert len(poscar.structure) == 4 - symbols.count("X")


def test_overrides_and_a_left_handed_cell(tmp_path):
    atoms = bulk("CuAu", "cesiumchloride", a=3.0)
    atoms.cell[2] *= -1
    tags = {"LASPH": ".TRUE.", "SIGMA": None, "KSPACING": 0.2, "RWIGS": {"Au": 1.5, "Cu": 1.3}, "NEW_TAG": 3}
    incar, poscar, _ = written(tmp_path, atoms, incar=tags)
    assert (incar["LASPH"], "SIGMA" in incar, incar["NEW_TAG"]) == (True, False, 3)
    assert "RWIGS = 1.3 1.5" in (tmp_path / "INCAR").read_text()
    assert not (tmp_path / "KPOINTS").exists()
    assert np.linalg.det(poscar.structure.lattice.matrix) > 0
    assert poscar.structure.get_distance(0, 1) == pytest.approx(1.5 * 3**0.5)
