"""What a user takes away from a campaign: structures, the model and tables."""

import json
from pathlib import Path
from typing import Any

import ase.io
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from buss_workflows.campaign.steps import current_model
from buss_workflows.campaign.store import Document, Store
from buss_workflows.campaign.summary import core_hours, status
from buss_workflows.clusters import ClusterExpansion
from buss_workflows.lattice import Configuration

Table = list[dict[str, Any]]


def export(store: Store, folder: Path) -> dict[str, Table]:
    """Write the structure files, `model.json` and `history.json`, and give the tables by name."""
    folder.mkdir(parents=True, exist_ok=True)
    settings, structures = store.settings(), store.find()
    by_name = {structure["name"]: structure for structure in structures}
    fitted = [by_name[label["name"]] for label in store.labels() if label["name"] in by_name]
    lattice = settings.domain().lattice
    configurations = [Configuration.from_dict(lattice, s["result"]["configuration"]) for s in fitted]

    def write(name: str, frames: list[Atoms], records: list[Document]) -> None:
        labelled = [_labelled(atoms, record) for atoms, record in zip(frames, records, strict=True)]
        if labelled:
            ase.io.write(folder / name, labelled, format="extxyz")
        else:  # ASE cannot read an empty file
            (folder / name).unlink(missing_ok=True)

    write("structures.extxyz", [configuration.atoms() for configuration in configurations], fitted)
    astray = [structure for structure in structures if structure["state"] == "off lattice"]
    for name, records in (("relaxed.extxyz", fitted), ("off_lattice.extxyz", astray)):
        records = [record for record in records if record["result"]["relaxed"]]
        write(name, [Atoms(**record["result"]["relaxed"], pbc=True) for record in records], records)
    history = {**status(store), "settings": settings.to_document()}
    (folder / "history.json").write_text(json.dumps(history, indent=1) + "\n", encoding="utf-8")
    names = {structure["name"] for structure in fitted}
    tables = {
        "structures": [
            structure_row(structure) | {"fitted": structure["name"] in names} for structure in structures
        ],
        "history": [
            row | {"ground_states": " ".join(row["ground_states"])} for row in history["generations"]
        ],
    }
    if len(fitted) >= 2:
        model = current_model(store)
        model.save(folder / "model.json")
        features = model.space.feature_matrix(configurations)
        tables["coefficients"] = coefficient_rows(model)
        tables["features"] = [
            {"name": s["name"], "energy_per_atom": s["result"]["energy_per_atom"]}
            | {f"f{index}": value for index, value in enumerate(row.tolist())}
            for s, row in zip(fitted, features, strict=True)
        ]
    return tables


def structure_row(structure: Document) -> dict[str, Any]:
    result, prediction = structure["result"] or {}, structure["prediction"] or {}
    attempts = structure["attempts"]
    return {
        **{key: structure[key] for key in ("name", "generation", "origin", "formula", "sites", "state")},
        **{key: result.get(key) for key in ("energy", "energy_per_atom")},
        "predicted_energy": prediction.get("energy"),
        "predicted_uncertainty": prediction.get("uncertainty"),
        "reason": structure["reason"],
        "problem": structure["problem"],
        "key": structure["key"],
        "relaxed_key": result.get("key"),
        **{key: result.get(key) for key in ("strain", "displacement", "max_force", "max_stress", "task_id")},
        "tries": len(attempts),
        "core_hours": core_hours(structure),
        "folder": result.get("source") or (attempts[-1]["folder"] if attempts else None),
    }


def coefficient_rows(model: ClusterExpansion) -> Table:
    spreads = model.coefficients.std(axis=0).tolist()
    return [
        {**cluster, "coefficient": mean, "spread": spread, "eci": mean / cluster["multiplicity"]}
        for cluster, mean, spread in zip(model.space.describe(), model.mean.tolist(), spreads, strict=True)
    ]


def _labelled(atoms: Atoms, structure: Document) -> Atoms:
    atoms.info = {"name": structure["name"], "origin": structure["origin"]}
    if structure["generation"] is not None:
        atoms.info["generation"] = structure["generation"]
    atoms.calc = SinglePointCalculator(atoms, energy=structure["result"]["energy"])
    return atoms
