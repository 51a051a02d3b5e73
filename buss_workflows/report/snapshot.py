"""What the pages know about one campaign. Each part is read when it is first asked for, and nothing is written."""

from functools import cached_property
from typing import Any

import numpy as np

from buss_workflows.campaign import Settings, Store, status, stored_study
from buss_workflows.campaign.settings import digest
from buss_workflows.campaign.store import Document
from buss_workflows.clusters import ClusterExpansion
from buss_workflows.lattice import Lattice
from buss_workflows.report.energies import Energies
from buss_workflows.thermo.study import Study

_LISTED = [
    "key", "generation", "origin", "formula", "sites", "state", "reason", "prediction", "result.key",
    "result.energy_per_atom", "attempts.core_hours",
]  # fmt: skip
_LABEL = ["generation", "formula", "sites", "prediction", "result.configuration"]


def campaign_history(store: Store) -> dict[str, Any]:
    """One campaign as plain data, for `history_figures`."""
    return Snapshot(store).history


def revision(store: Store) -> tuple[str, str]:
    """Two short texts that change with the campaign: with anything in it, and with what its figures show."""
    sums = {"count": {"$sum": 1}, "tries": {"$sum": {"$size": "$attempts"}}}
    groups = store.structures.aggregate([{"$match": store.mine}, {"$group": {"_id": "$state", **sums}}])
    states = {group["_id"]: (group["count"], group["tries"]) for group in groups}
    record, last = store.record(), store.last_generation() or {}
    results = [
        str(record["created"]),
        record["settings"],
        record.get("closed"),
        [last.get("generation"), bool(last.get("selected"))],
        [states.get(state, [0])[0] for state in ("labelled", "off lattice")],
        [collection.count_documents(store.mine) for collection in (store.models, store.thermodynamics)],
    ]
    return digest([results, states, record["halt"], last.get("verdict")]), digest(results)


class Snapshot:
    def __init__(self, store: Store) -> None:
        self.store, self.name = store, store.name
        self.record = store.record()

    @cached_property
    def settings(self) -> Settings:
        return Settings.model_validate(self.record["settings"])

    @cached_property
    def lattice(self) -> Lattice:
        return self.settings.domain().lattice

    @cached_property
    def summary(self) -> dict[str, Any]:
        return status(self.store)

    @cached_property
    def structures(self) -> list[Document]:
        """Every structure, without its cells."""
        return self.store.find(_LISTED)

    @cached_property
    def model(self) -> ClusterExpansion | None:
        """The newest."""
        return self.store.model()

    @cached_property
    def energies(self) -> Energies | None:
        labels = self.store.labels(_LABEL)
        return Energies(self.lattice, labels) if labels else None

    @cached_property
    def fitted(self) -> np.ndarray | None:
        return self.energies.fitted(self.model) if self.energies and self.model else None

    @cached_property
    def study(self) -> Study | None:
        found = stored_study(self.store)
        return Study.from_dict(found) if found else None

    @cached_property
    def history(self) -> dict[str, Any]:
        """`buss status --json`, with the settings, the size of each function's cluster as `orders`, and for each
        generation its model's `coefficients` and `spreads` and its picks' `uncertainties`, in eV/atom."""
        fits = {
            m["generation"]: m
            for m in self.store.models.find(self.store.mine, ["generation", "mean", "spread"])
        }
        rows = {
            row["generation"]: {
                **row,
                "coefficients": fits.get(row["generation"], {}).get("mean"),
                "spreads": fits.get(row["generation"], {}).get("spread"),
                "uncertainties": [],
            }
            for row in self.summary["generations"]
        }
        for structure in self.structures:
            if structure["generation"] in rows and (structure["prediction"] or {}).get("uncertainty"):
                uncertainty = structure["prediction"]["uncertainty"] / structure["sites"]
                rows[structure["generation"]]["uncertainties"].append(uncertainty)
        return {
            **self.summary,
            "settings": self.record["settings"],
            "orders": self.model.space.orders.tolist() if self.model else [],
            "generations": list(rows.values()),
        }
