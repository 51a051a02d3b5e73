"""Structures that come from the user: finished calculations, and structures to compute."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from buss_workflows.campaign.store import Document, Store

if TYPE_CHECKING:
    from ase import Atoms

    from buss_workflows.lattice import Configuration


def structure_document(configuration: "Configuration", name: str, origin: str, **fields: Any) -> Document:
    return {
        "key": configuration.key,
        "name": name,
        "origin": origin,
        "generation": None,
        "formula": configuration.formula,
        "sites": len(configuration),
        "configuration": configuration.to_dict(),
        "reason": "",
        "prediction": None,
        "state": "waiting",
        "problem": "",
        "attempts": [],
        "result": None,
        **fields,
    }


def result_document(configuration: "Configuration", energy: float, relaxed: "Atoms | None") -> Document:
    from buss_workflows.relax.result import atoms_to_dict

    return {
        "key": configuration.key,
        "configuration": configuration.to_dict(),
        "energy": float(energy),
        "energy_per_atom": float(energy) / len(configuration),
        "relaxed": None if relaxed is None else atoms_to_dict(relaxed),
    }


def request_name(configuration: "Configuration") -> str:
    return f"r-{configuration.key[:12]}"


def admit_fingerprint(store: Store, keys: Document) -> str:
    """How a result's settings and POTCARs differ from those of the energies so far. If "", they join them."""
    from buss_workflows.relax.fingerprint import conflicts

    while True:
        known = store.record()["fingerprint"]
        if (conflict := conflicts(keys, known)) or keys.keys() <= known.keys():
            return conflict
        store.campaigns.update_one(
            {**store.mine, "fingerprint": known}, {"$set": {"fingerprint": known | keys}}
        )


def add_requests(store: Store, requests: Iterable[tuple["Configuration", str]]) -> int:
    """Ask for (configuration, source) pairs to be computed in the next generation. Counts the new ones."""
    documents = [
        structure_document(
            configuration,
            request_name(configuration),
            "requested",
            state="requested",
            reason=f"requested: {source}",
        )
        for configuration, source in requests
    ]
    known = store.known_keys() if documents else set()
    return store.insert(
        store.structures, [document for document in documents if document["key"] not in known]
    )


def add_results(
    store: Store, results: Iterable[tuple["Configuration", float, "Atoms | None", str]]
) -> list[str | None]:
    """Add finished calculations: (configuration, energy of its cell, relaxed structure, source).

    Gives, for each, None if it was added, or the name of the structure that it duplicates. A result for a
    structure that is still to be computed, or that failed, takes its place.
    """
    last = store.last_generation()
    joined = last["generation"] if last else 0
    documents = [
        structure_document(
            configuration,
            f"i-{configuration.key[:12]}",
            "imported",
            state="labelled",
            joined=joined,
            result={**result_document(configuration, energy, relaxed), "source": source},
        )
        for configuration, energy, relaxed, source in results
    ]
    keys = [document["key"] for document in documents]
    owners = {r["key"]: r["name"] for r in store.find(["key"], key=keys)}
    labelled = {r["result"]["key"]: r["name"] for r in store.find(["result.key"], **{"result.key": keys})}
    answers, new = [], []
    for key, document in zip(keys, documents, strict=True):
        duplicate = labelled.get(key)
        if duplicate is None and key in owners:
            replaced = store.structures.update_one(
                {**store.mine, "key": key, "state": {"$in": ["requested", "waiting", "failed"]}},
                {
                    "$set": {
                        "state": "labelled",
                        "problem": "",
                        "joined": joined,
                        "result": document["result"],
                    }
                },
            )
            duplicate = None if replaced.modified_count else owners[key]
        elif duplicate is None:
            new.append(document)
        labelled.setdefault(key, owners.get(key, document["name"]))
        answers.append(duplicate)
    store.insert(store.structures, new)
    return answers
