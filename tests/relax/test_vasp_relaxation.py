"""Whole relaxations under custodian, with the stand-in for VASP."""

import subprocess
import time

import fake_vasp
import numpy as np
import pytest
from ase.build import bulk
from pymatgen.core import SETTINGS
from pymatgen.io.vasp import Incar, Outcar, Poscar, Vasprun

from buss_workflows.errors import RelaxError, SetupError
from buss_workflows.relax import RelaxSettings, relax_with_ase
from buss_workflows.relax.vasp_inputs import vasp_input_set
from buss_workflows.relax.vasp_relaxation import OutOfTime, finished_result, relax_with_vasp, runs

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def potcars(tmp_path, monkeypatch):
    monkeypatch.setitem(SETTINGS, "PMG_VASP_PSP_DIR", str(fake_vasp.write_potcars(tmp_path / "potcars")))


def alloy():
    atoms = bulk("Cu", a=3.95).repeat((3, 1, 1))
    atoms.symbols[1] = "Au"
    return atoms


def relax(folder, *arguments, deadline=None, **settings):
    settings = RelaxSettings(engine="vasp", **settings)
    return relax_with_vasp(
        alloy(), settings, folder, fake_vasp.command(*arguments), deadline=deadline, monitor=False
    )


def assert_at_minimum(result):
    exact = relax_with_ase(alloy(), RelaxSettings(fmax=1e-4, smax=1e-6)).energy - 3.0 * 3
    assert result.converged
    assert result.energy == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("version", ["5.4.4", "6.4.2"])
def test_restarts_until_the_basis_is_fresh_and_never_repeats(tmp_path, version):
    result = relax(tmp_path / "run", "--version", version, hubbard_u={"Cu": 6})
    assert_at_minimum(result)
    first, *_, last = runs(tmp_path / "run")
    assert Vasprun(first / "vasprun.xml").final_energy > result.energy + 0.02
    assert Vasprun(last / "vasprun.xml").final_energy == pytest.approx(result.energy, abs=1e-7)
    assert Outcar(last / "OUTCAR").final_energy == pytest.approx(result.energy, abs=1e-7)
    assert result.fingerprint["U of Cu"] == 6
    again = relax_with_vasp(alloy(), RelaxSettings(engine="vasp"), tmp_path / "run", "no-such-vasp")
    assert again.to_dict() == result.to_dict()


def test_atomate_writes_runs_and_parses(tmp_path):
    from atomate.vasp.drones import VaspDrone
    from atomate.vasp.firetasks import RunVaspCustodian, WriteVaspFromIOSet

    def runner(inputs, command, handlers):
        WriteVaspFromIOSet(structure=inputs.structure, vasp_input_set=inputs).run_task({})
        RunVaspCustodian(vasp_cmd=command, handler_group=handlers, gzip_output=False).run_task({})

    settings = RelaxSettings(engine="vasp", magmoms={"Cu": 1})
    result = relax_with_vasp(alloy(), settings, tmp_path / "run", fake_vasp.command(), runner, monitor=False)
    document = VaspDrone(parse_bader=False).assimilate(str(runs(tmp_path / "run")[-1]))
    assert document["state"] == "successful"
    assert document["output"]["energy"] == pytest.approx(result.energy, abs=1e-7)


@pytest.mark.parametrize(("fault", "tag", "value"), [("zbrent", "NELMIN", 8), ("scf", "ALGO", "All")])
def test_a_correction_carries_into_later_runs(tmp_path, fault, tag, value):
    assert_at_minimum(relax(tmp_path / "run", "--fault", fault))
    assert Incar.from_file(runs(tmp_path / "run")[-1] / "INCAR.orig")[tag] == value


def test_walltime_continues_from_the_last_geometry(tmp_path):
    with pytest.raises(OutOfTime):
        relax(tmp_path / "run", "--step-seconds", 1, deadline=time.time() + 23)
    assert finished_result(tmp_path / "run", RelaxSettings(engine="vasp")) is None
    assert_at_minimum(relax(tmp_path / "run"))
    first, second, *_ = runs(tmp_path / "run")
    reached, resumed = (Poscar.from_file(path).structure for path in (first / "CONTCAR", second / "POSCAR"))
    assert np.allclose(reached.cart_coords, resumed.cart_coords)


def test_a_vasp_that_outlived_its_worker_is_awaited(tmp_path):
    run = tmp_path / "run" / "relax1"
    vasp_input_set(alloy(), RelaxSettings(engine="vasp")).write_input(run)
    with open(run / "vasp.out", "w") as output:
        orphan = subprocess.Popen(
            "exec " + fake_vasp.command("--step-seconds", 0.1), shell=True, cwd=run, stdout=output
        )
    assert_at_minimum(relax(tmp_path / "run"))
    orphan.wait()
    reached = Vasprun(run / "vasprun.xml").final_structure
    assert Poscar.from_file(run.with_name("relax2") / "POSCAR").structure.volume == pytest.approx(
        reached.volume
    )


def test_a_half_written_contcar_is_not_used(tmp_path):
    run = tmp_path / "run" / "relax1"
    vasp_input_set(alloy(), RelaxSettings(engine="vasp")).write_input(run)
    (run / "CONTCAR").write_text((run / "POSCAR").read_text()[:-25])
    assert_at_minimum(relax(tmp_path / "run"))


def test_fire_needs_a_vtst_build(tmp_path):
    with pytest.raises(SetupError, match="without the VTST tools"):
        relax(tmp_path / "run", "--step-seconds", 0.1, optimizer="fire")
    assert len(Vasprun(tmp_path / "run/relax1/vasprun.xml").ionic_steps) < 50
    assert_at_minimum(relax(tmp_path / "run", "--vtst", "--vtst-fixed-cell", optimizer="fire"))


def test_a_crash_blames_the_structure_and_steps_are_bounded(tmp_path):
    with pytest.raises(RelaxError, match="segmentation fault"):
        relax(tmp_path / "crash", "--fault", "crash")
    result = relax(tmp_path / "stuck", "--fault", "stuck", max_steps=3)
    assert not result.converged
    assert "after 3 steps" in result.reason


@pytest.mark.parametrize(
    ("command", "settings", "message"),
    [
        ("no-such-vasp", {}, "not an executable"),
        (None, {}, "no VASP command"),
        ("sh -c 'echo libmkl.so is missing >&2; exit 127'", {}, "libmkl"),
        (fake_vasp.command(), {"potcars": {"Au": "Au_xx"}}, "Au_xx"),
    ],
)
def test_faults_of_the_set_up_blame_no_structure(tmp_path, command, settings, message):
    with pytest.raises(SetupError, match=message):
        relax_with_vasp(
            alloy(), RelaxSettings(engine="vasp", **settings), tmp_path / "run", command, monitor=False
        )
