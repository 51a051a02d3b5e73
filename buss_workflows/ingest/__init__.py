"""Users' finished calculations in, one verdict each out."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from buss_workflows.ingest.calculation import Calculation
from buss_workflows.ingest.documents import read_tasks
from buss_workflows.ingest.sources import read_paths
from buss_workflows.ingest.verdicts import VERDICTS, Record, judge, place
from buss_workflows.lattice import Lattice

__all__ = [
    "VERDICTS",
    "Calculation",
    "Record",
    "judge",
    "place",
    "read_calculations",
    "read_paths",
    "read_tasks",
]


def read_calculations(
    paths: str | Path | Iterable[str | Path], lattice: Lattice, energy_key: str | None = None, **options: Any
) -> Iterator[Record]:
    """One record for each calculation in these files and folder trees. `options` are those of `judge`."""
    return judge(
        read_paths([paths] if isinstance(paths, str | Path) else paths, energy_key), lattice, **options
    )
