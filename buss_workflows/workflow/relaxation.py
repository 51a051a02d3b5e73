"""One structure's Firework: collect what earlier tries left, and compute only if nothing did."""

import contextlib
import itertools
import os
import time
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from ase import Atoms

from buss_workflows.campaign import attempts
from buss_workflows.campaign.attempts import Outcome
from buss_workflows.campaign.settings import Settings
from buss_workflows.campaign.store import Document
from buss_workflows.errors import RelaxError, SetupError
from buss_workflows.relax import relax_with_ase
from buss_workflows.workflow.liveness import FOLDER_VARIABLE, Observer, last_sign, leftovers, this_process
from buss_workflows.workflow.pad import Pad


def collect(pad: Pad, settings: Settings, structure: Document, observer: Observer) -> str | None:
    """Close a structure's open try if it has ended, and say what became of it. None leaves it as it was."""
    index = len(structure["attempts"]) - 1
    for earlier, attempt in enumerate(structure["attempts"]):
        if attempt["outcome"] == "lost":
            outcome = Outcome.load(structure, earlier)
            if outcome and outcome.kind == "finished":
                _record(pad, settings, structure, earlier, outcome)
                return "finished"
    if structure["state"] != "running":
        return None
    attempt = structure["attempts"][index]
    folder = Path(attempt["folder"])
    launch = pad.launches.find_one({"launch_id": attempt["launch_id"]}, ["buss_beat", "action"])
    # In this order: a try that has died can write no outcome after it was looked for.
    if observer.alive(attempt, launch):
        return None
    outcome = Outcome.load(structure, index)
    if outcome is None:
        for process in leftovers(attempt):  # silent for too long to be computing
            with contextlib.suppress(psutil.Error):
                process.kill()
        outcome = _left_by_vasp(folder, settings) or Outcome("lost", "Its worker was killed or lost")
        seconds = (last_sign(attempt, launch) - attempt["started"]).total_seconds()
        outcome.core_hours = attempt["cores"] * seconds / 3600
    _record(pad, settings, structure, index, outcome)
    return outcome.kind


def attempt(
    pad: Pad, settings: Settings, structure: Document, env: dict[str, Any], **ids: int
) -> Outcome | None:
    """Try a waiting structure once. None if another process got to it first."""
    index, root = len(structure["attempts"]), Path(env.get("buss_runs", "."))
    folder = _folder_to_continue(structure, settings) or _new_folder(root, structure["name"])
    cores = int(env.get("cores") or _granted_cores())
    details = {
        "folder": str(folder),
        "process": this_process(),
        "cores": cores,
        "db_file": env.get("db_file"),
    }
    claimed = attempts.begin(
        pad.store, structure, **ids, **details, versions=_versions(settings.relax.engine)
    )
    if claimed is None:
        return None
    started = time.monotonic()
    os.environ[FOLDER_VARIABLE] = str(folder)
    try:
        outcome = _compute(pad, settings, structure, folder, env)
    except RelaxError as error:
        outcome = Outcome("failed", str(error))
    except SetupError as error:
        outcome = Outcome("setup", str(error))
    except OSError as error:
        outcome = Outcome("setup", f"{folder}: {error}")
    finally:
        del os.environ[FOLDER_VARIABLE]
    outcome.core_hours = cores * (time.monotonic() - started) / 3600
    with contextlib.suppress(OSError):  # with a full disk, the database is the only place left
        outcome.save(claimed, index)
    return _record(pad, settings, claimed, index, outcome)


@cache
def _versions(engine: str) -> dict[str, str]:
    """Of the packages that compute an energy on this machine."""
    own = {"vasp": ["pymatgen", "custodian", "atomate"], "sevennet": ["sevenn", "torch"], "emt": []}
    versions = {}
    for name in ("buss_workflows", "ase", *own.get(engine, [engine.split(".")[0]])):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _granted_cores() -> int:
    if "SLURM_JOB_ID" not in os.environ:
        return 1
    tasks = int(os.environ.get("SLURM_NTASKS", 0)) * int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    return tasks or int(os.environ.get("SLURM_CPUS_ON_NODE", 1)) * int(
        os.environ.get("SLURM_JOB_NUM_NODES", 1)
    )


def _new_folder(root: Path, name: str) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = root / (name if number == 1 else f"{name}.{number}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder.resolve()


def _folder_to_continue(structure: Document, settings: Settings) -> Path | None:
    if not settings.relax.is_vasp:
        return None
    from buss_workflows.workflow import vasp

    return vasp.folder_to_continue(structure, settings.relax)


def _compute(pad: Pad, settings: Settings, structure: Document, folder: Path, env: dict[str, Any]) -> Outcome:
    from buss_workflows.lattice import Configuration

    atoms = Configuration.from_dict(settings.domain().lattice, structure["configuration"]).atoms()
    if settings.relax.is_vasp and atoms.numbers.any():
        from buss_workflows.workflow import vasp

        return vasp.run(atoms, settings.relax, folder, env, pad.store.record()["fingerprint"])
    relaxation = relax_with_ase(_unconverged(structure) or atoms, settings.relax, folder)
    return Outcome("finished" if relaxation.converged else "failed", relaxation.reason, relaxation)


def _unconverged(structure: Document) -> Atoms | None:
    """Where the last try that ran out of steps stopped. The same start would only run out again."""
    failures = [i for i, attempt in enumerate(structure["attempts"]) if attempt["outcome"] == "failed"]
    outcome = Outcome.load(structure, failures[-1]) if failures else None
    return outcome.relaxation.atoms if outcome and outcome.relaxation else None


def _left_by_vasp(folder: Path, settings: Settings) -> Outcome | None:
    if not settings.relax.is_vasp:
        return None
    from buss_workflows.workflow import vasp

    return vasp.harvest(folder, settings.relax)


def _record(pad: Pad, settings: Settings, structure: Document, index: int, outcome: Outcome) -> Outcome:
    extra: Document = {}
    if (
        settings.relax.is_vasp
        and outcome.kind == "finished"
        and outcome.relaxation
        and outcome.relaxation.fingerprint
    ):
        from buss_workflows.workflow import vasp

        outcome, extra = vasp.admit(pad.store, structure, index, outcome, outcome.relaxation.fingerprint)
    if outcome.kind == "setup":
        pad.store.halt(outcome.reason)
    attempts.end(pad.store, settings, structure, index, outcome, **extra)
    return outcome
