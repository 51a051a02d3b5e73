"""The Firetasks. Each carries ids, calls one step of the campaign, and brings the LaunchPad up to date."""

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from typing import Any, ClassVar

from fireworks import FiretaskBase, FWAction, explicit_serialize
from fireworks.core.launchpad import LockedWorkflowError
from fireworks.fw_config import FWData
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from buss_workflows.campaign import closing, steps
from buss_workflows.campaign.registration import register
from buss_workflows.campaign.settings import Settings
from buss_workflows.campaign.store import UNFINISHED, Document, Store, now
from buss_workflows.errors import BussError, RelaxError, SetupError
from buss_workflows.workflow import dag, relaxation
from buss_workflows.workflow.liveness import BEAT_SECONDS, Observer, this_process
from buss_workflows.workflow.pad import Pad


class Step(FiretaskBase):
    """An error that is no structure's fault halts the campaign, so that nothing more is spent on it."""

    def run_task(self, fw_spec: dict[str, Any]) -> FWAction:
        self.stage, self.item = fw_spec["buss"]["stage"], fw_spec["buss"]["item"]
        self.env = fw_spec.get("_fw_env", {})
        # FireWorks does not tell a task its launch, but the rocket has just noted it.
        shared = FWData()
        launches = (
            [shared.Running_IDs[os.getpid()]] if shared.MULTIPROCESSING else self.launchpad.backup_launch_data
        )
        self.launch_id = next(reversed(launches))
        with self._heartbeat():
            self.store = self.open_store(fw_spec["buss"]["campaign_id"])
            self.pad = Pad(self.launchpad, self.store)
            try:
                if self.store.record()["halt"] is None:
                    return FWAction(stored_data=self.run() or {})
            except (RelaxError, LockedWorkflowError, ConnectionFailure, OperationFailure):
                raise  # tried again as it is
            except BussError as error:
                self.store.halt(str(error))
            except Exception as error:
                self.store.halt(
                    f"{fw_spec['buss']['kind']} {self.stage} raised {type(error).__name__}: {error}"
                )
                self.pad.pause("halt")
                raise
            self.pad.pause("halt")
            raise SetupError(f"The campaign is halted until `buss recover`: {self.store.record()['halt']}")

    def open_store(self, campaign_id: str) -> Store:
        return Store.with_id(self.launchpad.db, campaign_id)

    def run(self) -> Document | None:
        raise NotImplementedError

    @property
    def generation(self) -> int:
        return dag.generation_of(self.stage) or 0

    def step_aside(self, state: str, launches: list[int] | None = None) -> None:
        """Give the Firework back, so that the end of this launch does not complete it."""
        self.pad.requeue(
            {"fw_id": self.fw_id, "state": "RUNNING", "launches": [self.launch_id]}, state, launches
        )
        self.pad.sync(self.stage)

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        this, stop = {"launch_id": self.launch_id}, threading.Event()
        self.launchpad.launches.update_one(
            this, {"$set": {"buss_process": this_process(), "buss_beat": now()}}
        )

        def beat() -> None:
            while not stop.wait(BEAT_SECONDS):
                with contextlib.suppress(PyMongoError):
                    self.launchpad.launches.update_one(this, {"$set": {"buss_beat": now()}})

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            stop.set()


@explicit_serialize
class Start(Step):
    """Creates the campaign of a workflow file. The one task that carries data, for nothing is stored yet."""

    required_params: ClassVar[list[str]] = ["campaign"]

    def open_store(self, campaign_id: str) -> Store:
        from buss_workflows.lattice import Configuration

        campaign = json.loads(self["campaign"])
        settings = Settings.model_validate(campaign["settings"])
        lattice = settings.domain().lattice
        requests = [
            (Configuration.from_dict(lattice, record), source) for record, source in campaign["requests"]
        ]
        store = Store(self.launchpad.db, settings.name)
        # On a rerun, the stored settings may be newer than the file's.
        if not (
            store.exists() and self.launchpad.fireworks.find_one({"fw_id": self.fw_id})["archived_launches"]
        ):
            register(store, settings, requests, owned=False)
        return store

    def run(self) -> None:
        steps.start(self.store)
        self.pad.prepare()
        self.pad.advance()


@explicit_serialize
class Fit(Step):
    def run(self) -> None:
        steps.fit(self.store, self.generation)


@explicit_serialize
class Select(Step):
    def run(self) -> None:
        if self.generation:
            steps.fit(self.store, self.generation)
        steps.select(self.store, self.generation)
        self.pad.sync(self.stage)


@explicit_serialize
class Relax(Step):
    """Completes once its structure is labelled, off its lattice or set aside. A retry is this Firework again."""

    def run(self) -> Document:
        settings, structure = self.store.settings(), self.store.structure(self.item)
        if structure["state"] in UNFINISHED and relaxation.collect(self.pad, settings, structure, Observer()):
            structure = self.store.structure(self.item)
        outcome = None
        if structure["state"] == "waiting" and self.store.record()["halt"] is None:
            outcome = relaxation.attempt(
                self.pad, settings, structure, self.env, launch_id=self.launch_id, fw_id=self.fw_id
            )
            structure = self.store.structure(self.item)
        if outcome and outcome.kind == "setup":
            raise SetupError(outcome.reason)
        if outcome and outcome.kind == "walltime":
            # A rapidfire launcher would take it again at once, and use up its continuations.
            self.fworker._query = {"fw_id": None}
        if structure["state"] == "running":  # rerun while an earlier launch is still at work
            holder = structure["attempts"][-1]["launch_id"]
            self.step_aside("RUNNING", [holder])
        elif structure["state"] == "waiting":
            self.step_aside("READY")
            if outcome and outcome.kind == "failed":
                raise RelaxError(f"{self.item} will be tried again: {outcome.reason}")
        else:
            self._after(settings)
        energy = (structure["result"] or {}).get("energy")
        return {
            "structure": self.item,
            "state": structure["state"],
            "energy": energy,
            "problem": structure["problem"],
        }

    def _after(self, settings: Settings) -> None:
        stragglers = settings.jobs.stragglers
        if stragglers and steps.can_go_on(self.store, self.generation, stragglers):
            self.pad.sync(self.stage)
        if (self.store.last_generation() or {}).get(
            "verdict"
        ):  # the closing fit waits for the last straggler
            self.pad.advance()


@explicit_serialize
class Check(Step):
    def run(self) -> None:
        if steps.check(self.store, self.generation):
            self.pad.advance()
        else:
            self.step_aside("WAITING")


@explicit_serialize
class Close(Step):
    def run(self) -> None:
        closing.close(self.store, self.stage)
        self.pad.sync(self.stage)


@explicit_serialize
class Thermo(Step):
    def run(self) -> None:
        closing.run_job(self.store, self.stage, self.item)


@explicit_serialize
class Study(Step):
    def run(self) -> None:
        closing.finish(self.store, self.stage)


@explicit_serialize
class End(FiretaskBase):
    """Keeps `rapidfire` launchers waiting while its parent adds the next Fireworks."""

    def run_task(self, fw_spec: dict[str, Any]) -> None:
        return None


TASKS = {
    "fit": Fit,
    "select": Select,
    "relax": Relax,
    "check": Check,
    "close": Close,
    "thermo": Thermo,
    "study": Study,
    "end": End,
}
