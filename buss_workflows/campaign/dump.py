"""A campaign's records as one file of MongoDB's extended JSON, for a backup or a move."""

import gzip
import zlib
from collections.abc import Iterable
from pathlib import Path

from bson import json_util
from bson.errors import BSONError

from buss_workflows.campaign.files import check_format
from buss_workflows.campaign.store import UNIQUE, Document, Store
from buss_workflows.errors import InputError

MAX_BYTES = 2**31  # once unpacked
Entry = tuple[str, Document]


def documents(store: Store) -> list[Entry]:
    """Every record with its collection. Reading the generations first keeps a live campaign consistent."""
    return [
        (name, document)
        for name in UNIQUE
        for document in store.database[f"buss_{name}"].find(store.mine, {"_id": False})
    ]


def restore(store: Store, entries: Iterable[Entry]) -> None:
    """Add what the store lacks. The Fireworks follow from the records when the campaign next runs."""
    grouped: dict[str, list[Document]] = {name: [] for name in UNIQUE}
    for name, document in entries:
        grouped[name].append(document)
    (campaign,) = grouped["campaigns"]
    if campaign["campaign"] != store.name:
        raise InputError(f"The dump holds the campaign {campaign['campaign']}, not {store.name}.")
    there = store.campaigns.find_one({**store.mine, "created": {"$ne": campaign["created"]}}, ["_id"])
    if there:
        raise InputError(f"Another campaign named {store.name} is on this LaunchPad; use another LaunchPad.")
    store.create_indexes()
    for name, records in grouped.items():
        store.insert(store.database[f"buss_{name}"], records)


def write(store: Store, path: Path) -> int:
    entries = documents(store)
    lines = (json_util.dumps({"collection": name, "document": document}) + "\n" for name, document in entries)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
    partial.replace(path)
    return len(entries)


def read(path: Path) -> list[Entry]:
    try:
        with gzip.open(path) as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path}: a dump has at most {MAX_BYTES // 2**30} GiB once unpacked.")
        entries = [(line["collection"], line["document"]) for line in map(json_util.loads, text.splitlines())]
        (campaign,) = (document for name, document in entries if name == "campaigns")
        for name, document in entries:
            check_format(document, path)
            if document["campaign"] != campaign["campaign"] or not {"created", *UNIQUE[name]} <= set(
                document
            ):
                raise KeyError(name)
    except InputError:
        raise
    except (
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
        BSONError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
    ):
        raise InputError(f"{path}: this is not a whole file from `buss dump`.") from None
    return entries
