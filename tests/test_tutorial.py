import pandas as pd
import pytest
from manual import ROOT, run_page


@pytest.mark.parametrize("brief", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_tutorial_finds_an_octet_ground_state_and_two_transitions(brief, tmp_path, monkeypatch):
    monkeypatch.setenv("CHECKOUT", str(ROOT))
    shorten = {"--highest 4000": "--highest 4000 --atoms 512 --points 20 --sweeps 400"} if brief else {}
    variables, _ = run_page("docs/tutorial.md", tmp_path, shorten)
    assert variables["obeys_octet_rule"](variables["lowest"][0])
    peaks = pd.read_csv(tmp_path / "thermo" / "transitions.csv").query("method == 'heating'")["temperature"]
    assert [peaks.min(), peaks.max()] == pytest.approx([285, 1970], rel=0.25 if brief else 0.1)
    assert len(list(tmp_path.glob("figure?.pdf"))) == 4
