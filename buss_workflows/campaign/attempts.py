"""The tries at one structure. Only one is open at a time, and its outcome goes to disk before the database."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pymongo import ReturnDocument

from buss_workflows.campaign.files import read_record, write_record
from buss_workflows.campaign.intake import result_document
from buss_workflows.campaign.settings import Settings
from buss_workflows.campaign.store import UNFINISHED, Document, Store, now
from buss_workflows.errors import MappingError
from buss_workflows.relax.result import Relaxation

MAX_LOST = 50  # past this, the structure itself is what kills its workers


@dataclass
class Outcome:
    """Only "failed" uses up a retry. "refused" is final, "setup" the machine's fault, and "lost" a kill."""

    kind: Literal["finished", "failed", "refused", "walltime", "lost", "setup"]
    reason: str = ""
    relaxation: Relaxation | None = None
    core_hours: float = 0.0

    def save(self, structure: Document, index: int) -> None:
        relaxation = self.relaxation and self.relaxation.to_dict()
        write_record(
            _outcome_file(structure, index), {"key": structure["key"], **vars(self), "relaxation": relaxation}
        )

    @classmethod
    def load(cls, structure: Document, index: int) -> "Outcome | None":
        try:
            record = read_record(_outcome_file(structure, index))
        except OSError:
            return None
        if record.get("key") != structure["key"]:
            return None
        relaxation = Relaxation.from_dict(record["relaxation"]) if record["relaxation"] else None
        return cls(record["kind"], record["reason"], relaxation, record["core_hours"])


def _outcome_file(structure: Document, index: int) -> Path:
    return Path(structure["attempts"][index]["folder"], f"buss_try{index + 1}.json")


def begin(store: Store, structure: Document, **details: Any) -> Document | None:
    """Open a try, and give the structure with it. None if another process was first."""
    attempt = {"started": now(), "ended": None, "outcome": None, "reason": "", "core_hours": 0.0, **details}
    return store.structures.find_one_and_update(
        {"_id": structure["_id"], "state": "waiting", "attempts": {"$size": len(structure["attempts"])}},
        {"$set": {"state": "running"}, "$push": {"attempts": attempt}},
        return_document=ReturnDocument.AFTER,
    )


def end(
    store: Store, settings: Settings, structure: Document, index: int, outcome: Outcome, **extra: Any
) -> None:
    """Record a try's outcome, once. A result is welcome even from a try that was given up for lost."""
    prefix = f"attempts.{index}"
    finished = outcome.kind == "finished"
    this = {"_id": structure["_id"], f"{prefix}.outcome": {"$in": [None, "lost"] if finished else [None]}}
    closing = {
        f"{prefix}.outcome": outcome.kind,
        f"{prefix}.reason": outcome.reason,
        f"{prefix}.core_hours": outcome.core_hours,
        f"{prefix}.ended": now(),
    }
    if finished and outcome.relaxation:
        extra["source"] = structure["attempts"][index]["folder"]
        changes = _label(settings, structure, outcome.relaxation, extra)
    else:
        changes = _after_mishap(settings, structure, index, outcome)
    written = store.structures.update_one({**this, "state": {"$in": UNFINISHED}}, {"$set": closing | changes})
    if not written.matched_count:
        store.structures.update_one(this, {"$set": closing})


def retry_failed(store: Store) -> int:
    """Give the structures that were set aside a fresh set of tries."""
    fresh = {"state": "waiting", "problem": "", "forgiven": {"$size": "$attempts"}}
    return store.structures.update_many({**store.mine, "state": "failed"}, [{"$set": fresh}]).modified_count


def _label(settings: Settings, structure: Document, relaxation: Relaxation, extra: Document) -> Document:
    from buss_workflows.lattice import Configuration
    from buss_workflows.lattice.mapping import Mapping, map_structure

    lattice = settings.domain().lattice
    start = Configuration.from_dict(lattice, structure["configuration"])
    details = {
        key: getattr(relaxation, key) for key in ("max_force", "max_stress", "force_calls", "fingerprint")
    }
    details |= extra
    try:
        mapping = (
            map_structure(lattice, relaxation.atoms, hint=start, **settings.mapping.tolerances())
            if len(relaxation.atoms)
            else Mapping(start, 0.0, 0.0)
        )
    except MappingError as error:
        result = result_document(start, relaxation.energy, relaxation.atoms) | details
        result |= {
            "key": None,
            "configuration": None,
            "strain": error.strain,
            "displacement": error.displacement,
        }
        return {"state": "off lattice", "problem": str(error), "result": result}
    same = mapping.configuration.key == start.key and len(mapping.configuration) == len(start)
    result = result_document(start if same else mapping.configuration, relaxation.energy, relaxation.atoms)
    result |= {**details, "strain": mapping.strain, "displacement": mapping.displacement}
    return {"state": "labelled", "problem": "", "result": result}


def _after_mishap(settings: Settings, structure: Document, index: int, outcome: Outcome) -> Document:
    if outcome.kind == "refused":
        return {"state": "failed", "problem": f"{outcome.reason.rstrip('.')}."}
    earlier = structure["attempts"][structure.get("forgiven", 0) : index]
    times = 1 + sum(attempt["outcome"] == outcome.kind for attempt in earlier)
    limits = {"failed": settings.jobs.retries, "walltime": settings.jobs.continuations, "lost": MAX_LOST}
    if times <= limits.get(outcome.kind, times):
        return {"state": "waiting"}
    return {
        "state": "failed",
        "problem": f"{outcome.reason.rstrip('.')}. Set aside after {times} such tries.",
    }
