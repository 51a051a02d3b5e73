"""How far a campaign has come, read from its store."""

from collections import Counter, defaultdict
from dataclasses import asdict, fields
from typing import Any

from buss_workflows.campaign.settings import digest
from buss_workflows.campaign.store import STATES, UNFINISHED, Document, Store
from buss_workflows.schemes import GenerationSummary, prospective_error

_FIELDS = [
    "key", "generation", "joined", "state", "sites", "formula", "problem", "prediction", "result.key",
    "result.energy", "attempts.core_hours", "attempts.folder",
]  # fmt: skip


def generation_stage(generation: int) -> str:
    return f"g{generation}"


def closing_stage(store: Store) -> str | None:
    """The name of the closing work, once it is due. New labels or settings give it a new name."""
    last = store.last_generation()
    if not (last and last["verdict"]) or store.count(state=UNFINISHED):
        return None
    settings = store.record()["settings"]
    labels = [(record["result"]["key"], record["result"]["energy_per_atom"]) for record in store.labels()]
    inputs = [labels, settings["clusters"], settings["selection"], settings.get("thermo")]
    if settings.get("prior"):
        inputs.append(settings["prior"])
    return f"closing-{digest(inputs)}"


def is_finished(store: Store) -> bool:
    stage = closing_stage(store)
    return stage is not None and stage in store.record().get("closed", ())


def stored_study(store: Store) -> Document | None:
    """The thermodynamics of the present labels, for `Study.from_dict`."""
    stage = closing_stage(store)
    return store.part(stage, "study") if stage else None


def history(store: Store) -> list[GenerationSummary]:
    """The generations whose batch has been chosen, as the stopping rule sees them."""
    names = [field.name for field in fields(GenerationSummary)]
    rows = _generations(store, store.find(_FIELDS))
    return [GenerationSummary(**{name: row[name] for name in names}) for row in rows if row["selected"]]


def status(store: Store) -> dict[str, Any]:
    """Plain values, fit for JSON. Errors and spreads are in eV/atom."""
    record, last = store.record(), store.last_generation()
    structures = store.find(_FIELDS)
    verdict = (last and last["verdict"]) or {}
    closing = closing_stage(store)
    model = closing and store.models.find_one({**store.mine, "stage": closing}, ["cv_error"])
    return {
        **empty_status(store.name),
        "scheme": record["settings"]["scheme"],
        "engine": record["settings"]["relax"]["engine"],
        "verdict": verdict.get("name"),
        "reason": verdict.get("reason"),
        "finished": closing in record.get("closed", ()),
        "halt": record["halt"],
        "cv_error": model["cv_error"] if model else None,
        **_counts(structures),
        "imported": sum("joined" in structure for structure in structures),
        "generations": _generations(store, structures),
        "problems": [
            {
                **{key: structure[key] for key in ("name", "formula", "state", "problem")},
                "folder": structure["attempts"][-1]["folder"] if structure["attempts"] else None,
            }
            for structure in structures
            if structure["problem"]
        ],
    }


def empty_status(name: str) -> dict[str, Any]:
    unknown = dict.fromkeys(["scheme", "engine", "verdict", "reason", "halt", "cv_error"])
    return {
        "format": 1,
        "name": name,
        **unknown,
        "finished": False,
        **_counts([]),
        "imported": 0,
        "generations": [],
        "problems": [],
    }


def core_hours(structure: Document) -> float:
    return sum(attempt.get("core_hours") or 0.0 for attempt in structure["attempts"])


def _counts(structures: list[Document]) -> dict[str, Any]:
    states = Counter(structure["state"] for structure in structures)
    counts = {state.replace(" ", "_"): states[state] for state in STATES}
    return {**counts, "core_hours": sum(map(core_hours, structures))}


def _generations(store: Store, structures: list[Document]) -> list[Document]:
    batches = defaultdict(list)
    for structure in structures:
        batches[structure["generation"]].append(structure)
    imported = Counter(structure.get("joined") for structure in batches[None])
    scores = {
        m["generation"]: m["cv_error"] for m in store.models.find(store.mine, ["generation", "cv_error"])
    }
    rows = []
    for record in store.generations.find(store.mine, {"picks": False}, sort=[("generation", 1)]):
        generation = record["generation"]
        batch = batches[generation]
        # A cell that relaxed into another configuration is not the one that was predicted.
        tested = [s for s in batch if s["prediction"] and s.get("result") and s["result"]["key"] == s["key"]]
        counts = _counts(batch)
        summary = GenerationSummary(
            generation,
            len(batch),
            counts["labelled"],
            cv_error=scores.get(generation),
            max_spread=record.get("max_spread"),
            prospective_error=prospective_error(
                [s["prediction"]["energy"] for s in tested],
                [s["result"]["energy"] for s in tested],
                [s["sites"] for s in tested],
            ),
            ground_states=tuple(record.get("ground_states", ())),
            ground_state_gain=record.get("ground_state_gain", 0.0),
            imported=imported[generation],
        )
        del counts["requested"]
        rows.append({**asdict(summary), **counts, "selected": record["selected"] is not None})
    return rows
