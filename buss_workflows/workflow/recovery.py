"""Repair of one campaign after kills and outages. Any pass may itself be killed, or run twice at once."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import Path

from fireworks.core.launchpad import LockedWorkflowError
from fireworks.fw_config import RESERVATION_EXPIRATION_SECS

from buss_workflows.campaign import attempts, steps
from buss_workflows.campaign.store import Document, now
from buss_workflows.workflow import dag, relaxation
from buss_workflows.workflow.liveness import SILENCE_SECONDS, Observer
from buss_workflows.workflow.pad import Pad

PATIENCE_SECONDS = 10.0  # for a state that a live process leaves within moments
SECONDS_PER_FIREWORK = 0.05  # more patience for the lock of a large Workflow
SUBMISSION_SECONDS = 300  # between a reservation and the queue's answer
MAX_FIZZLES = 20
_OUTCOMES = {
    "finished": "collected the result from its folder",
    "lost": "its worker is gone, so it will run again",
}


class Recovery:
    """FireWorks' locks and reservations name no owner, so one is stale once it has been seen not to move."""

    def __init__(
        self,
        pad: Pad,
        report: Callable[[str], None],
        patience: float = PATIENCE_SECONDS,
        silence: float = SILENCE_SECONDS,
    ) -> None:
        self.pad, self.store, self.report = pad, pad.store, report
        self.patience, self.silence = patience, silence
        self._watched: dict[Hashable, float] = {}
        self._seen: dict[Hashable, float] = {}
        self._fizzles: Counter[int] = Counter()

    def resume(self, retry_failed: bool = False) -> None:
        """Lift a halt. If the fault is still there, the next Firework to meet it halts again."""
        if retry_failed and (count := attempts.retry_failed(self.store)):
            steps.withdraw_verdict(self.store)
            self.report(f"{count} failed structures will be tried again.")
        if halt := self.store.record()["halt"]:
            self.store.clear_halt()
            self.report(f"Resumed after: {halt}")
        self.pad.unpause("halt")

    def run(self) -> None:
        """Repair what is broken now, watching for as long as it takes to tell the stale from the busy."""
        self.once()
        suspects = set(self._watched)
        while suspects := suspects & set(self._watched):
            time.sleep(0.25)
            self.once()

    def once(self) -> bool:
        """One pass. True if something is being watched, which a later pass will settle."""
        self._seen = {}
        self._locks()
        live = self._structures()
        if self.store.record()["halt"] is None:
            self._fireworks(live)
        self._workflows()
        self._watched = self._seen
        return bool(self._watched)

    def _stuck(self, what: Hashable, seconds: float) -> bool:
        since = self._watched.get(what, time.monotonic())
        if time.monotonic() - since >= seconds:
            return True
        self._seen[what] = since
        return False

    def _locks(self) -> None:
        for record in self.pad.workflows.find(
            {**self.pad.my_workflows, "locked": True}, ["name", "nodes", "updated_on"]
        ):
            patience = self.patience * (1 + SECONDS_PER_FIREWORK * len(record["nodes"]) / PATIENCE_SECONDS)
            if self._stuck((record["_id"], record["updated_on"]), patience):
                same = {"_id": record["_id"], "updated_on": record["updated_on"]}
                if self.pad.workflows.update_one(same, {"$unset": {"locked": ""}}).modified_count:
                    self.report(f"{record['name']}: released a stale lock.")

    def _structures(self) -> set[str]:
        """Close the tries that have ended, and name the structures that are still being computed."""
        structures = self.store.find(state="running") + self.store.find(
            None, state="waiting", **{"attempts.outcome": "lost"}
        )
        if not structures:
            return set()
        settings, observer, live = self.store.settings(), Observer(self.silence), set()
        for structure in structures:
            if kind := relaxation.collect(self.pad, settings, structure, observer):
                self.report(
                    f"{structure['name']}: {_OUTCOMES.get(kind, f'recorded the end of its try ({kind})')}."
                )
            elif structure["state"] == "running":
                live.add(structure["name"])
        return live

    def _fireworks(self, live: set[str]) -> None:
        query = {**self.pad.mine, "state": {"$in": ["RESERVED", "RUNNING", "FIZZLED"]}}
        records = list(
            self.pad.fireworks.find(query, ["fw_id", "name", "state", "launches", "updated_on", "spec.buss"])
        )
        ids = [launch_id for record in records for launch_id in record["launches"]]
        launches = {
            launch["launch_id"]: launch for launch in self.pad.launches.find({"launch_id": {"$in": ids}})
        }
        observer = Observer(self.silence)
        for record in records:
            launch = launches.get(record["launches"][-1]) if record["launches"] else None
            if record["spec"]["buss"]["item"] in live or not (
                why := self._why_dead(record, launch, observer)
            ):
                continue
            if self.pad.requeue(record):
                if launch and launch["state"] in ("RESERVED", "RUNNING"):
                    ended = {"state": "FIZZLED", "created_on": now().isoformat()}
                    same = {"_id": launch["_id"], "state": launch["state"]}
                    self.pad.launches.update_one(
                        same, {"$set": {"state": "FIZZLED"}, "$push": {"state_history": ended}}
                    )
                self.report(f"Firework {record['fw_id']}, {record['name']}: {why}; it is ready again.")

    def _why_dead(self, record: Document, launch: Document | None, observer: Observer) -> str | None:
        this = (record["fw_id"], record["updated_on"])
        if launch and launch["state"] == "COMPLETED":
            return None  # its Workflow has only missed the news
        if (
            record["spec"]["buss"]["kind"] == "start"
            and record["state"] == "FIZZLED"
            and self.store.last_generation()
        ):
            return None  # a workflow file whose name was taken
        if record["state"] == "FIZZLED" or (launch and launch["state"] == "FIZZLED"):
            return self._after_fizzle(record, launch)
        if launch is None or launch["state"] == "READY":
            return "it was reserved and never launched" if self._stuck(this, self.patience) else None
        job = next(
            (entry["reservation_id"] for entry in launch["state_history"] if "reservation_id" in entry), None
        )
        process = launch.get("buss_process") or launch["fworker"]["env"].get("buss_process")
        last = self.pad.launchpad.get_launch_by_id(launch["launch_id"]) if process is None else None
        if process:
            running = observer.running(process)
            silent = running is None and "buss_beat" in launch and observer.silent(launch["buss_beat"])
            unheard = running is None and "buss_beat" not in launch and self._stuck(this, 3 * self.patience)
            return "its worker is gone" if running is False or silent or unheard else None
        # Another cluster has other job ids, and other folders too.
        queued = observer.queued(job) if job and Path(launch["launch_dir"]).is_dir() else None
        if queued is not None:
            return None if queued else f"job {job} has left the queue"
        if launch["state"] == "RUNNING":
            return "its task never started" if self._stuck(this, 3 * self.patience) else None
        limit = RESERVATION_EXPIRATION_SECS if job else SUBMISSION_SECONDS
        return "its reservation has expired" if last and last.reservedtime_secs > limit else None

    def _after_fizzle(self, record: Document, launch: Document | None) -> str | None:
        self._fizzles[record["fw_id"]] += 1
        if self._fizzles[record["fw_id"]] <= MAX_FIZZLES:
            return "it fizzled"
        stored = ((launch or {}).get("action") or {}).get("stored_data", {})
        cause = stored.get("_exception", {}).get("_stacktrace", "no trace").strip().splitlines()[-1]
        self.store.halt(f"Firework {record['fw_id']}, {record['name']}, keeps fizzling: {cause}")
        return None

    def _workflows(self) -> None:
        unfinished = {"state": {"$nin": ["COMPLETED", "ARCHIVED"]}}
        stages = self.pad.workflows.distinct("metadata.buss.stage", {**self.pad.my_workflows, **unfinished})
        stages += self.pad.fireworks.distinct("spec.buss.stage", {**self.pad.mine, **unfinished})
        for stage in sorted({*stages, *dag.due_stages(self.store)}):
            with contextlib.suppress(LockedWorkflowError):
                if stage != "start":
                    self.pad.sync(stage, wait=0.1)
