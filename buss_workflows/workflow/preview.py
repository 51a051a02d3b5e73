"""The inputs of the next relaxations, written without running anything."""

from pathlib import Path

import ase.io

from buss_workflows.campaign import load_settings, open_store, steps
from buss_workflows.campaign.home import WRITTEN, Home, NotStarted
from buss_workflows.campaign.intake import request_name
from buss_workflows.campaign.settings import Settings
from buss_workflows.errors import SetupError
from buss_workflows.lattice import Configuration
from buss_workflows.relax.result import without_vacancies


def next_batch(path: Path, launchpad: Path | None) -> tuple[Settings, dict[str, Configuration]]:
    """The waiting structures under the stored settings, or generation 0 as the file would choose it."""
    settings = load_settings(path)
    requests = {request_name(configuration): configuration for configuration, _ in settings.requested()}
    known, labels = set(), 0
    try:
        if launchpad is None and Home(path).place == WRITTEN:
            raise NotStarted
        with open_store(path, launchpad) as store:
            first = store.generation(0)
            begun = bool(first and first["selected"])
            settings = store.settings() if begun else settings
            stored = {
                structure["name"]: Configuration.from_dict(
                    settings.domain().lattice, structure["configuration"]
                )
                for structure in store.find(["configuration"], state="waiting" if begun else "requested")
            }
            if begun:
                return settings, stored
            known, labels = store.known_keys(), len(store.labels())
            requests = {name: c for name, c in requests.items() if c.key not in known} | stored
    except NotStarted:
        pass
    known |= {configuration.key for configuration in requests.values()}
    picks = steps.first_picks(settings, known, len(requests) + labels)
    return settings, {steps.pick_name(0, i): pick.configuration for i, pick in enumerate(picks)} | requests


def write_inputs(path: Path, launchpad: Path | None, folder: Path) -> list[str]:
    settings, batch = next_batch(path, launchpad)
    for name, configuration in batch.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        atoms = configuration.atoms()
        if settings.relax.is_vasp and atoms.numbers.any():
            from buss_workflows.relax.vasp_inputs import vasp_input_set

            inputs = vasp_input_set(atoms, settings.relax)
            try:
                inputs.write_input(folder / name)
            except SetupError:  # no POTCARs on this machine
                inputs.write_input(folder / name, potcar_spec=True)
        else:
            ase.io.write(folder / name / "structure.extxyz", without_vacancies(atoms))
    return list(batch)
