"""One campaign's records in MongoDB. Each is written once, under a unique index."""

import json
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from bson.codec_options import CodecOptions
from pymongo import UpdateOne, WriteConcern
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import BulkWriteError

from buss_workflows.campaign.files import FORMAT, check_format
from buss_workflows.errors import InputError

if TYPE_CHECKING:
    from buss_workflows.campaign.settings import Settings
    from buss_workflows.clusters import ClusterExpansion
    from buss_workflows.lattice import Configuration

Document = dict[str, Any]
UNFINISHED = ["waiting", "running"]
STATES = ["requested", *UNFINISHED, "labelled", "off lattice", "failed"]
# What is unique within a campaign, by collection.
UNIQUE = {
    "campaigns": [],
    "generations": ["generation"],
    "structures": ["key"],
    "models": ["stage"],
    "thermodynamics": ["stage", "part"],
}
_DUPLICATE_KEY = 11000


def now() -> datetime:
    return datetime.now(UTC)


def campaign_names(database: Database) -> list[str]:
    return sorted(database["buss_campaigns"].distinct("campaign"))


class Store:
    """`mine` is the query for this campaign's documents, in any of the collections."""

    def __init__(self, database: Database, name: str) -> None:
        durable = WriteConcern(**{**database.write_concern.document, "j": True})
        self.database: Database = database.with_options(CodecOptions(tz_aware=True), write_concern=durable)
        self.name = name
        self.mine = {"campaign": name}
        self.campaigns = self.database["buss_campaigns"]
        self.generations = self.database["buss_generations"]
        self.structures = self.database["buss_structures"]
        self.models = self.database["buss_models"]
        self.thermodynamics = self.database["buss_thermodynamics"]

    @classmethod
    def with_id(cls, database: Database, campaign_id: str) -> "Store":
        """The campaign that a Firework belongs to."""
        record = database["buss_campaigns"].find_one({"id": campaign_id}, ["campaign"])
        if record is None:
            raise InputError("This Firework's campaign is no longer in the database; `buss submit` it again.")
        return cls(database, record["campaign"])

    def create_indexes(self) -> None:
        for name, keys in UNIQUE.items():
            self.database[f"buss_{name}"].create_index(["campaign", *keys], unique=True)
        for keys in (["generation", "state"], ["state"], ["name"], ["result.key"]):
            self.structures.create_index(["campaign", *keys])

    def insert(self, collection: Collection, documents: Iterable[Document]) -> int:
        """Add the documents that are not there yet, and count them."""
        keys = UNIQUE[collection.name.removeprefix("buss_")]
        writes = [
            UpdateOne(
                {**self.mine, **{key: document[key] for key in keys}},
                {"$setOnInsert": {"format": FORMAT, "created": now(), **document}},
                upsert=True,
            )
            for document in documents
        ]
        return write_once(collection, writes)

    # The campaign

    def exists(self) -> bool:
        return self.campaigns.find_one(self.mine, ["_id"]) is not None

    def record(self) -> Document:
        record = self.campaigns.find_one(self.mine)
        if record is None:
            raise InputError(f"The campaign {self.name} has not started; use `buss run` or `buss submit`.")
        check_format(record, f"The campaign {self.name}")
        return record

    def settings(self) -> "Settings":
        from buss_workflows.campaign.settings import Settings

        return Settings.model_validate(self.record()["settings"])

    def halt(self, reason: str) -> None:
        """Stop the campaign for a fault that is no structure's. The first reason stands."""
        self.campaigns.update_one({**self.mine, "halt": None}, {"$set": {"halt": reason}})

    def clear_halt(self) -> None:
        self.campaigns.update_one(self.mine, {"$set": {"halt": None}})

    def firework_states(self) -> dict[str, int]:
        """How many of the campaign's Fireworks are in each state."""
        mine = {"spec.buss.campaign_id": self.record()["id"]}
        counts = self.database["fireworks"].aggregate([{"$match": mine}, {"$sortByCount": "$state"}])
        return {row["_id"]: row["count"] for row in counts}

    # Generations

    def open_generation(self, generation: int, requested_only: bool = False) -> None:
        document = {"generation": generation, "requested_only": requested_only, "selected": None}
        self.insert(self.generations, [{**document, "verdict": None}])

    def generation(self, generation: int) -> Document | None:
        return self.generations.find_one({**self.mine, "generation": generation}, {"picks": False})

    def last_generation(self) -> Document | None:
        return self.generations.find_one(self.mine, {"picks": False}, sort=[("generation", -1)])

    # Structures

    def find(self, fields: list[str] | None = None, **query: Any) -> list[Document]:
        """Structures in the order of their names. A list in `query` means any of its values."""
        return sorted(self.structures.find(self._query(query), fields and ["name", *fields]), key=_by_name)

    def count(self, **query: Any) -> int:
        return self.structures.count_documents(self._query(query))

    def structure(self, name: str) -> Document:
        record = self.structures.find_one({**self.mine, "name": name})
        if record is None:
            raise InputError(f"The campaign {self.name} has no structure {name}.")
        return record

    def known_keys(self) -> set[str]:
        """Every structure that was picked or imported, and every one that a relaxation ended in."""
        records = self.find(["key", "result.key"])
        return {r["key"] for r in records} | {r["result"]["key"] for r in records if r.get("result")} - {None}

    def labels(self, fields: Iterable[str] = ()) -> list[Document]:
        """What a fit sees, sorted by key: where several cells ended in one configuration, the lowest."""
        lowest: dict[str, Document] = {}
        records = self.find(["key", "result.key", "result.energy_per_atom", *fields], state="labelled")
        for record in sorted(records, key=lambda r: (r["result"]["energy_per_atom"], r["key"])):
            lowest.setdefault(record["result"]["key"], record)
        return [lowest[key] for key in sorted(lowest)]

    def training_set(self) -> tuple[list["Configuration"], list[float]]:
        """The configurations to fit, and their energies per cell."""
        from buss_workflows.lattice import Configuration

        lattice = self.settings().domain().lattice
        results = [record["result"] for record in self.labels(["result.configuration", "result.energy"])]
        configurations = [Configuration.from_dict(lattice, result["configuration"]) for result in results]
        return configurations, [result["energy"] for result in results]

    def _query(self, query: Document) -> Document:
        return {**self.mine, **{k: {"$in": v} if isinstance(v, list) else v for k, v in query.items()}}

    # Models

    def add_model(
        self, stage: str, generation: int | None, model: "ClusterExpansion", keys: list[str]
    ) -> None:
        """Members are stored as bytes, which holds two million coefficients in one document."""
        document = {
            "stage": stage,
            "generation": generation,
            "cv_error": model.cv_error,
            "keys": keys,
            "mean": model.mean.tolist(),
            "spread": model.coefficients.std(axis=0).tolist(),
            "model": {**model.to_dict(), "coefficients": model.coefficients.astype("<f8").tobytes()},
        }
        self.insert(self.models, [document])

    def has_model(self, stage: str) -> bool:
        return self.models.find_one({**self.mine, "stage": stage}, ["_id"]) is not None

    def model(self, stage: str | None = None) -> "ClusterExpansion | None":
        """The model of a stage such as "g3", or the newest."""
        import numpy as np

        from buss_workflows.clusters import ClusterExpansion

        query = {**self.mine, "stage": stage} if stage else self.mine
        found = self.models.find_one(query, ["_id"], sort=[("created", -1)])
        record = found and self.models.find_one(found)
        if not record:
            return None
        members = np.frombuffer(record["model"]["coefficients"], "<f8").reshape(-1, len(record["mean"]))
        return ClusterExpansion.from_dict({**record["model"], "coefficients": members})

    # Thermodynamics

    def add_part(self, stage: str, part: str, content: Document, **fields: Any) -> None:
        """`part` is "plan", a job's number or "study". Compressed JSON keeps a large study in one document."""
        packed = zlib.compress(json.dumps(content).encode())
        self.insert(self.thermodynamics, [{"stage": stage, "part": part, "json_zlib": packed, **fields}])

    def part(self, stage: str, part: str) -> Document | None:
        record = self.thermodynamics.find_one({**self.mine, "stage": stage, "part": part})
        return record and json.loads(zlib.decompress(record["json_zlib"]))

    def parts(self, stage: str) -> dict[str, Document]:
        """The parts that are stored, without their content."""
        return {
            r["part"]: r
            for r in self.thermodynamics.find({**self.mine, "stage": stage}, {"json_zlib": False})
        }


def write_once(collection: Collection, upserts: list[UpdateOne]) -> int:
    """Run upserts that another process may be running too, and count the documents that these added."""
    try:
        return collection.bulk_write(upserts, ordered=False).upserted_count if upserts else 0
    except BulkWriteError as error:
        codes = {fault["code"] for fault in error.details["writeErrors"]}
        if error.details["writeConcernErrors"] or codes != {_DUPLICATE_KEY}:
            raise
        return error.details["nUpserted"]


def _by_name(record: Document) -> tuple[int, str]:
    return len(record["name"]), record["name"]
