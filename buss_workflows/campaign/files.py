"""Small JSON files that are whole or absent, whenever the process or the machine dies."""

import json
import os
from pathlib import Path
from typing import Any

from buss_workflows.errors import InputError

FORMAT = 1


def check_format(record: dict[str, Any], place: object) -> None:
    if record.get("format") != FORMAT:
        raise InputError(
            f"{place} has format {record.get('format')}, and this version reads format {FORMAT}; "
            "upgrade buss_workflows."
        )


def write_whole(path: Path, text: str, mode: int = 0o666) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    with open(partial, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format": FORMAT, **record}, indent=1) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    """The record, or an empty one if there is no such file."""
    try:
        record = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged; restore it from a backup, or delete it.") from None
    check_format(record, path)
    return record
