"""A VASP relaxation through atomate's Firetasks, so that a group's worker file and `db.json` work as they are."""

import contextlib
import warnings
from pathlib import Path
from typing import Any

from ase import Atoms

from buss_workflows.campaign.attempts import Outcome
from buss_workflows.campaign.intake import admit_fingerprint
from buss_workflows.campaign.store import Document, Store
from buss_workflows.errors import SetupError
from buss_workflows.relax import Relaxation, RelaxSettings, fingerprint
from buss_workflows.relax.vasp_inputs import VaspInputs, check_potcars
from buss_workflows.relax.vasp_relaxation import (
    MAX_CORRECTIONS,
    OutOfTime,
    finished_result,
    relax_with_vasp,
    runs,
)
from buss_workflows.relax.vasp_watch import job_deadline


def folder_to_continue(structure: Document, settings: RelaxSettings) -> Path | None:
    """The last try's folder, if this machine sees it and the runs in it can still lead to a result."""
    if not structure["attempts"]:
        return None
    last = structure["attempts"][-1]
    folder = Path(last["folder"])
    if not folder.is_dir() or (last["outcome"] == "refused" and finished_result(folder, settings)):
        return None
    return folder


def check_same_meaning(settings: RelaxSettings, species: list[str], reference: Document) -> None:
    """Refuse, before it costs anything, a machine whose POTCARs are not those of the energies so far."""
    if conflict := fingerprint.conflicts(check_potcars(settings, species), reference):
        raise SetupError(
            f"On this machine {conflict} as in the campaign's energies so far; "
            "point PMG_VASP_PSP_DIR at the same POTCARs."
        )


def run(
    atoms: Atoms, settings: RelaxSettings, folder: Path, env: dict[str, Any], reference: Document
) -> Outcome:
    def through_atomate(inputs: VaspInputs, command: list[str], handlers: list[Any]) -> None:
        from atomate.vasp.firetasks.run_calc import RunVaspCustodian
        from atomate.vasp.firetasks.write_inputs import WriteVaspFromIOSet

        spec = {"_fw_env": env}
        WriteVaspFromIOSet(structure=inputs.structure, vasp_input_set=inputs).run_task(spec)
        RunVaspCustodian(
            vasp_cmd=command,
            handler_group=handlers,
            max_errors=MAX_CORRECTIONS,
            gzip_output=False,
            gamma_vasp_cmd=">>gamma_vasp_cmd<<",
            auto_npar=">>auto_npar<<",
        ).run_task(spec)

    check_same_meaning(settings, sorted(set(atoms.get_chemical_symbols())), reference)
    monitor = bool(env.get("custodian_monitor", True))
    try:
        return _judged(
            relax_with_vasp(
                atoms, settings, folder, env.get("vasp_cmd"), through_atomate, job_deadline(), monitor
            )
        )
    except OutOfTime:
        return Outcome("walltime", "It reached the walltime of its job")


def harvest(folder: Path, settings: RelaxSettings) -> Outcome | None:
    """The result of a try whose rocket died after VASP had finished."""
    relaxation = finished_result(folder, settings)
    return _judged(relaxation) if relaxation else None


def _judged(relaxation: Relaxation) -> Outcome:
    # VASP has had all its steps and restarts, so another try would only spend them again.
    return Outcome("finished" if relaxation.converged else "refused", relaxation.reason, relaxation)


def admit(
    store: Store, structure: Document, index: int, outcome: Outcome, keys: Document
) -> tuple[Outcome, Document]:
    """Let a result in if it means the same as the others, and store its task document."""
    expected = fingerprint.of_settings(store.settings().relax, store.settings().domain().lattice.species)
    if conflict := fingerprint.conflicts(keys, expected) or admit_fingerprint(store, keys):
        reason = f"Its energy cannot share a fit with the others: {conflict}"
        store.halt(f"{structure['name']}: {conflict}, so its energy was set aside. Check the VASP set-up.")
        return Outcome("refused", reason, outcome.relaxation, outcome.core_hours), {}
    attempt = structure["attempts"][index]
    fields = {
        "task_label": "buss relaxation",
        "buss": {"campaign": store.name, "structure": structure["name"]},
    }
    # The energy is paid for, so a task document that cannot be stored is noted and loses nothing.
    for db_file in dict.fromkeys([attempt["db_file"], None]):
        with contextlib.suppress(Exception):
            task_id = _to_tasks(runs(attempt["folder"])[-1], db_file, fields)
            missed = "db_file could not be written to; the document is task.json in the last run's folder"
            return outcome, {
                "task_id": task_id,
                "task_problem": "" if db_file == attempt["db_file"] else missed,
            }
    return outcome, {"task_id": None, "task_problem": "atomate could not parse the run"}


def _to_tasks(folder: Path, db_file: str | None, fields: Document) -> int | None:
    from atomate.vasp.firetasks.parse_outputs import VaspToDb

    task = VaspToDb(
        calc_dir=str(folder),
        db_file=db_file,
        additional_fields=fields,
        defuse_unsuccessful=False,
        parse_bader=False,
    )
    with contextlib.chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return task.run_task({"_fw_env": {}}).stored_data["task_id"]
