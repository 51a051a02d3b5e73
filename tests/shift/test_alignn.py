import json
import subprocess
import sys

import ase.io
import numpy as np
import pandas as pd
import pytest
from ase.build import bulk
from campaigns import buss

pytestmark = pytest.mark.slow
MODEL = {
    "name": "alignn_atomwise_pure",
    **{"alignn_layers": 1, "gcn_layers": 1, "hidden_features": 16, "embedding_features": 16},
    **{
        "atom_input_features": 92,
        "calculate_gradient": False,
        "gradwise_weight": 0,
        "energy_mult_natoms": False,
    },
}
CONFIG = {
    **{"dataset": "user_data", "target": "target", "neighbor_strategy": "pure_torch", "model": MODEL},
    **{"epochs": 6, "batch_size": 4, "num_workers": 0, "n_train": 20, "n_val": 4, "n_test": 4},
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A small model that ALIGNN's own script trains, and the files of its 28 structures."""
    pytest.importorskip("alignn")
    folder, rng = tmp_path_factory.mktemp("alignn"), np.random.default_rng(0)
    structures = [
        bulk(rng.choice(["NiAl", "CuZn", "FeTi"]), "cesiumchloride", a=a) for a in rng.uniform(2.8, 3.4, 28)
    ]
    for i, atoms in enumerate(structures):
        atoms.info |= {"name": f"{i}.vasp", "y": float(atoms.cell[0, 0])}
        ase.io.write(folder / f"{i}.vasp", atoms)
    ase.io.write(folder / "all.extxyz", structures)
    (folder / "id_prop.csv").write_text("".join(f"{a.info['name']},{a.info['y']}\n" for a in structures))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    words = ["--root_dir", ".", "--config_name", "config.json", "--output_dir", "model"]
    done = subprocess.run(
        [sys.executable, "-m", "alignn.train_alignn", *words], cwd=folder, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return folder


def test_a_checkpoint_joins_the_committee_with_alignns_own_predictions(trained):
    sets = [trained / "all.extxyz"] * 2
    buss("audit", *sets, "--target", "y", "--alignn", trained / "model", "-o", trained / "audit")
    ours = pd.read_csv(trained / "audit/pool.csv").set_index("name")["prediction by ALIGNN"]
    theirs = json.loads((trained / "model/Test_results.json").read_text())
    assert len(theirs) == 4
    for record in theirs:
        assert ours[record["id"][0] if isinstance(record["id"], list) else record["id"]] == pytest.approx(
            np.ravel(record["pred_out"])[0], abs=1e-4
        )


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_checkpoint_that_holds_code_is_refused_unrun(trained):
    import torch

    torch.save({"model": Trap(trained / "sprung")}, trained / "model/bad.pt")
    words = ["--target", "y", "--alignn", trained / "model/bad.pt", "-o", trained / "picks.csv"]
    assert "more than tensors" in buss("acquire", *[trained / "all.extxyz"] * 2, *words, fails=True)
    assert not (trained / "sprung").exists()
