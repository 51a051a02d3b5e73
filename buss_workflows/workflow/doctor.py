"""`buss doctor`: the faults of a cluster set-up that would otherwise show only in a job."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from fireworks import fw_config
from fireworks.utilities.fw_serializers import load_object
from pymongo.errors import PyMongoError

from buss_workflows.campaign import Home, Store, load_settings
from buss_workflows.campaign.home import PRIVATE, WRITTEN
from buss_workflows.campaign.mongod import find_mongod
from buss_workflows.campaign.yaml_file import YamlFile
from buss_workflows.errors import BussError, SetupError
from buss_workflows.workflow.checks import check_worker, find_file, worker_env, worker_file

_SECRET = re.compile(r"passw|secret|token|api_?key|://[^/\s]+:[^/\s]+@", re.IGNORECASE)
MIN_SERVER = [4, 2]  # updates with a pipeline


class Finding(NamedTuple):
    level: str  # ok, warn or FAIL
    topic: str
    text: str


Findings = Iterator[tuple[str, str]]


def examine(
    path: Path, launchpad: Path | None, fworker: Path | None, qadapter: Path | None
) -> Iterator[Finding]:
    """Every check runs, whatever the others find. None submits a job or stores a record."""
    doctor = Doctor(path, launchpad, fworker, qadapter)
    checks: dict[str, Callable[[], Findings]] = {
        "campaign": doctor.campaign,
        "database": doctor.database,
        "worker": doctor.worker,
        "calculator": doctor.calculator,
        "POTCARs": doctor.potcars,
        "tasks": doctor.tasks,
        "queue": doctor.queue,
        "FireWorks": doctor.configuration,
    }
    for topic, check in checks.items():
        try:
            for level, text in check():
                yield Finding(level, topic, text)
        except (BussError, OSError, subprocess.TimeoutExpired) as error:
            yield Finding("FAIL", topic, str(error))


class Doctor:
    def __init__(
        self, path: Path, launchpad: Path | None, fworker: Path | None, qadapter: Path | None
    ) -> None:
        self.settings, self.home, self.fworker = load_settings(path), Home(path), fworker
        if launchpad is None and self.home.place in (None, WRITTEN):
            launchpad = find_file(self.settings, None, "my_launchpad.yaml", None)
        self.launchpad = launchpad
        self.qadapter = find_file(self.settings, qadapter, "my_qadapter.yaml", fw_config.QUEUEADAPTER_LOC)
        self.fingerprint: dict[str, Any] = {}

    def campaign(self) -> Findings:
        self.settings.requested()
        yield "ok", f"{self.settings.name}, with {len(self.settings.space())} correlation functions."

    def database(self) -> Findings:
        place = self.home.choose(self.launchpad)
        if place == PRIVATE and self.home.place is None:
            yield (
                "ok",
                f"a private MongoDB {find_mongod()[1]}, which only this machine reaches; name a cluster's with -l.",
            )
            return
        with self.home.open(place) as link:
            store, server = Store(link.database, self.settings.name), link.database.client.server_info()
            # An update that matches nothing still needs the right to write.
            store.campaigns.update_one({"_id": None}, {"$set": {"halt": None}})
            if server["versionArray"] < MIN_SERVER:
                raise SetupError(f"MongoDB {server['version']} is too old; 4.2 or newer is needed.")
            yield "ok", f"MongoDB {server['version']} takes journaled writes to {link.database.name}."
            if store.exists():
                self.fingerprint = store.record()["fingerprint"]
                if self.home.place is None:
                    yield (
                        "warn",
                        f"a campaign named {store.name} is there already; choose another name unless it is this one.",
                    )
            if _SECRET.search(str(link.launchpad)) and Path(place).stat().st_mode & 0o077:
                yield "warn", f"others can read the password in {place}; run chmod 600 on it."

    def worker(self) -> Findings:
        file = worker_file(self.settings, self.fworker)
        if file is None:
            yield "ok", "there is no my_fworker.yaml, so a worker takes every category."
            return
        if missing := [key for key in ("name", "category", "query") if key not in file.data]:
            raise file.error(
                (), f"FireWorks needs the keys name, category and query; add {', '.join(missing)}."
            )
        for key, value in worker_env(self.settings, self.fworker).items():
            if _SECRET.search(f"{key} {value}"):
                raise file.error(
                    ("env", key),
                    "FireWorks copies env to FW.json, the database and its web pages; keep secrets out of it.",
                )
        taken, jobs = file.data["category"], self.settings.jobs
        taken = [taken] if taken and isinstance(taken, str) else taken
        left = [c for c in (jobs.relax_category, jobs.step_category) if taken and c not in taken]
        if jobs.relax_category in left:
            raise file.error(
                ("category",),
                f"this worker takes no relaxation; add {jobs.relax_category}, or set jobs.relax_category.",
            )
        if left:
            yield "warn", f"{file.path} takes no fits; another worker must take the category {left[0]}."
        else:
            yield "ok", f"{file.path} takes the relaxations and the cheap steps."

    def calculator(self) -> Findings:
        env = worker_env(self.settings, self.fworker)
        if not self.settings.relax.is_vasp:
            check_worker(self.settings, env)
            yield "ok", f"{self.settings.relax.engine} is installed."
            return
        from buss_workflows.relax.vasp_inputs import check_vasp_command

        try:
            words = check_vasp_command(env.get("vasp_cmd"))
        except SetupError:
            # A module that only the job loads may bring it.
            code = "import sys; from buss_workflows.relax.vasp_inputs import check_vasp_command as c; c(sys.argv[1])"
            if not (self.qadapter and isinstance(env.get("vasp_cmd"), str)) or self._as_job(
                ["python", "-c", code, env["vasp_cmd"]]
            ):
                raise
            words = [env["vasp_cmd"], "(after pre_rocket)"]
        yield "ok", f"vasp_cmd is {' '.join(words)}."

    def potcars(self) -> Findings:
        if self.settings.relax.is_vasp:
            from buss_workflows.workflow.vasp import check_same_meaning

            species = [symbol for symbol in self.settings.domain().lattice.species if symbol != "X"]
            check_same_meaning(self.settings.relax, species, self.fingerprint)
            yield "ok", f"{self.settings.relax.potcar_functional} has {', '.join(species)}."

    def tasks(self) -> Findings:
        if not self.settings.relax.is_vasp:
            return
        db_file = worker_env(self.settings, self.fworker).get("db_file")
        if not db_file:
            yield (
                "warn",
                "env has no db_file, so on a cluster each task document stays in its folder as task.json.",
            )
            return
        if not (Path(db_file).is_absolute() and Path(db_file).is_file()):
            raise SetupError(f"db_file: {db_file} is not the full path of a file; jobs run in other folders.")
        from atomate.vasp.database import VaspCalcDb

        try:
            collection = VaspCalcDb.from_db_file(db_file, admin=True).collection
            collection.update_one({"_id": None}, {"$set": {"state": None}})
        except Exception as error:  # atomate raises bare ones, and pymongo's may quote a URI
            cause = (
                "the server refused or did not answer"
                if isinstance(error, PyMongoError)
                else "a key is missing or wrong"
            )
            raise SetupError(
                f"{db_file}: atomate cannot write with this file; {cause} ({type(error).__name__})."
            ) from None
        yield "ok", f"atomate can write to {collection.full_name}."

    def queue(self) -> Findings:
        if self.qadapter is None:
            yield "ok", "there is no my_qadapter.yaml, so there is no queue to check."
            return
        file = YamlFile(self.qadapter)
        command = shlex.split(str(file.data.get("rocket_launch", "")))
        if "singleshot" not in command or "--offline" in command:
            raise file.error(
                ("rocket_launch",),
                "`qlaunch -r` needs `rlaunch ... singleshot`, and a campaign cannot run --offline.",
            )
        for flag, name in pairwise(command):
            if flag in ("-l", "-w", "-c") and not Path(os.path.expandvars(name)).expanduser().exists():
                raise file.error(("rocket_launch",), f"there is no {name}.")
        if error := self._as_job(["python", "-c", "import buss_workflows.workflow.tasks"]) or self._as_job(
            [command[0], "--version"]
        ):
            raise file.error(
                ("pre_rocket",),
                f"a job would not find rlaunch and this package, and would fizzle every Firework ({error}); "
                "activate their environment here.",
            )
        yield "ok", "a job's shell finds rlaunch and this package."
        if file.data.get("_fw_q_type") != "SLURM":
            yield "warn", "only SLURM can be asked about a job; `buss recover` will go by heartbeats."
            return
        if not shutil.which("sbatch"):
            raise SetupError("there is no sbatch here; run this on a login node.")
        for what, keys in (("a relaxation", {}), ("a cheap step", self.settings.jobs.step_resources)):
            if error := _test_submission(file, keys):
                raise SetupError(f"{file.path}: SLURM would refuse the job of {what}: {error}")
        yield "ok", "SLURM would accept the jobs of relaxations and of cheap steps."

    def configuration(self) -> Findings:
        local, named = Path("FW_config.yaml"), os.environ.get("FW_CONFIG_FILE")
        if named and local.exists() and local.resolve() != Path(named).resolve():
            yield "warn", f"{local.resolve()} overrides FW_CONFIG_FILE; remove one of them."
        if fw_config.MONGOMOCK_SERVERSTORE_FILE:
            raise SetupError(
                "MONGOMOCK_SERVERSTORE_FILE is set, and mongomock loses and repeats jobs; unset it."
            )

    def _as_job(self, command: list[str]) -> str:
        """The error of a command in a login shell after `pre_rocket`, as a job would run it; "" if none."""
        adapter = YamlFile(self.qadapter or "").data
        launcher = Path(shlex.split(str(adapter.get("rocket_launch") or "rlaunch"))[0])
        if command[0] == "python" and launcher.is_absolute():
            command = [str(launcher.with_name("python")), *command[1:]]
        return _error_of(
            ["bash", "-l", "-c", f"{adapter.get('pre_rocket') or ''}\n{shlex.join(command)}"], None
        )


def _test_submission(file: YamlFile, keys: dict[str, Any]) -> str:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            script = load_object({**file.data, **keys}).get_script_str(folder)
        except (KeyError, ValueError, TypeError) as error:
            raise file.error((), f"FireWorks cannot read this queue adapter ({error}).") from None
        return _error_of(["sbatch", "--test-only"], script)


def _error_of(command: list[str], given: str | None) -> str:
    done = subprocess.run(
        command, input=given or "", capture_output=True, text=True, timeout=120, cwd="/", check=False
    )
    return (
        " ".join(done.stderr.strip().splitlines()[-2:]) or f"exit status {done.returncode}"
        if done.returncode
        else ""
    )
