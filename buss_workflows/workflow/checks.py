"""The worker's file, and whether this machine can run the campaign's relaxations."""

import sys
from pathlib import Path
from typing import Any

from buss_workflows.campaign.settings import Settings
from buss_workflows.campaign.yaml_file import YamlFile
from buss_workflows.relax import check_engine


def find_file(settings: Settings, given: Path | None, name: str, default: str | None) -> Path | None:
    """The given file, else the one beside the campaign file, else FireWorks' own default."""
    beside = settings.folder / name
    return given or (beside if beside.is_file() else Path(default) if default else None)


def worker_file(settings: Settings, given: Path | None) -> YamlFile | None:
    from fireworks.fw_config import FWORKER_LOC

    path = find_file(settings, given, "my_fworker.yaml", FWORKER_LOC)
    return YamlFile(path) if path else None


def worker_env(settings: Settings, given: Path | None) -> dict[str, Any]:
    """The `env` of the worker's file, which holds the facts of this machine."""
    file = worker_file(settings, given)
    env = (file.data.get("env") or {}) if file else {}
    if file and not isinstance(env, dict):
        raise file.error(("env",), "expected a block of `key: value` settings.")
    if file and not (isinstance(env.get("cores", 1), int) and env.get("cores", 1) > 0):
        raise file.error(("env", "cores"), "should be a whole number of cores.")
    return env


def check_worker(settings: Settings, env: dict[str, Any]) -> None:
    """Raise SetupError if a relaxation could not start here."""
    species = settings.domain().lattice.species
    if settings.relax.is_vasp:
        from buss_workflows.relax.vasp_inputs import check_potcars, check_vasp_command

        check_vasp_command(env.get("vasp_cmd"))
        check_potcars(settings.relax, species)
    else:
        sys.path.append(str(settings.folder))  # as in the workers of `buss run`
        try:
            check_engine(settings.relax, species)
        finally:
            sys.path.pop()
