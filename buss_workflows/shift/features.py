"""Descriptors and space groups of many materials, on all cores."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from buss_workflows.cores import available_cores
from buss_workflows.errors import InputError
from buss_workflows.progress import tracked
from buss_workflows.shift.descriptors import (
    COMPOSITIONAL,
    DESCRIPTORS,
    describe_composition,
    describe_structure,
)
from buss_workflows.shift.elements import element_data
from buss_workflows.shift.materials import Materials, as_materials, parse_formula
from buss_workflows.shift.pruning import uncorrelated
from buss_workflows.shift.tables import find_column, is_numeric, numbers

SYMMETRY_TOLERANCE = 0.1  # Å, as in the Materials Project
SPACE_GROUP_COLUMNS = ("space_group", "space_group_number", "spg_number")
WORTH_PROCESSES = 8.0  # seconds of work; a worker takes about two to start
MOST_ATOMS = 200_000


def featurize(materials: Any, prune: float | None = None, progress: bool = False) -> pd.DataFrame:
    """The 273 descriptors of each structure, or the 145 compositional ones of each formula.

    `materials` is a path, a list of ASE or pymatgen structures or of formulas, or a data frame with a column
    of them. A material that fails keeps its row, filled with NaN, and a warning names it. `prune=0.7` drops
    correlated columns.
    """
    found = as_materials(materials, "materials")
    table = describe(found, progress)
    if found.failures:
        warnings.warn("\n".join(failure_lines(found)), stacklevel=2)
    if isinstance(materials, pd.DataFrame | pd.Series):
        table.index = materials.index
    return table if prune is None else pruned(table, prune)


def labelled_table(
    materials: Materials, prune: float | None, symmetry: bool, progress: bool = False
) -> tuple[pd.DataFrame, int]:
    """Names, formulas and the user's own columns, then the descriptors; and how many those are."""
    descriptors = describe(materials, progress)
    own = materials.table.drop(columns=descriptors.columns, errors="ignore")
    added = {"name": materials.names, "formula": materials.formulas}
    if symmetry and materials.structures is not None:
        rows = np.flatnonzero(descriptors.notna().all(axis=1))
        own = own.drop(columns=[name for name in own if find_column([name], *SPACE_GROUP_COLUMNS)])
        own["space_group"] = pd.Series(space_groups(materials, rows, progress), rows, "Int64")
    first = pd.DataFrame({name: values for name, values in added.items() if materials.column(name) is None})
    descriptors = descriptors if prune is None else pruned(descriptors, prune)
    return pd.concat([first, own, descriptors], axis=1), descriptors.shape[1]


def pruned(table: pd.DataFrame, threshold: float) -> pd.DataFrame:
    if not 0 < threshold <= 1:
        raise InputError(f"prune: {threshold} is not a correlation. Give one between 0 and 1, such as 0.7.")
    return table.iloc[:, sorted(uncorrelated(table.dropna().to_numpy(), threshold=threshold))]


def failure_lines(materials: Materials, most: int = 20) -> list[str]:
    failures = sorted(materials.failures.items())
    lines = [
        f"{materials.source}: {materials.names[row]} (row {row}) failed: {why}." for row, why in failures
    ]
    return lines[:most] + [f"{materials.source}: {len(lines) - most} more failed."] * (len(lines) > most)


def describe(materials: Materials, progress: bool = False) -> pd.DataFrame:
    """The descriptors. Rows that fail are NaN, and are added to `materials.failures`."""
    element_data()  # a missing library is no fault of a structure
    rows = [row for row in range(len(materials)) if row not in materials.failures]
    function: Callable[..., Any]
    if materials.structures is not None:
        function, columns, items = _structure, DESCRIPTORS, _arrays(materials, rows)
        seconds = sum(2e-4 + 3e-5 * len(item[2]) for item in items)
    elif materials.formulas is not None:
        function, columns, items = _formula, COMPOSITIONAL, [(materials.formulas[row],) for row in rows]
        seconds = 1e-4 * len(items)
    else:
        raise InputError(f"{materials.source}: it has no column named formula, and none named file.")
    values = np.full((len(materials), len(columns)), np.nan)
    for row, result in zip(rows, _map(function, items, seconds, "Describing", progress), strict=True):
        if isinstance(result, str):
            materials.failures[row] = result
        else:
            values[row] = result
    if len(materials.failures) == len(materials):
        raise InputError("\n".join(failure_lines(materials, 5)))
    return pd.DataFrame(values, columns=list(columns))


def space_groups(materials: Materials, rows: np.ndarray, progress: bool = False) -> np.ndarray | None:
    """The rows' space-group numbers, 0 where unknown: found by spglib, or else from the user's column."""
    if materials.structures is not None:
        items = _arrays(materials, rows.tolist())
        return np.array(_map(_space_group, items, 3e-3 * len(items), "Finding space groups", progress), int)
    column = materials.column(*SPACE_GROUP_COLUMNS)
    if column is None or not is_numeric(column):
        return None
    given = numbers(column, materials.source)[rows]
    return np.where(np.isin(given, np.arange(231)), given, 0).astype(int)


def _arrays(materials: Materials, rows: list[int]) -> list[tuple]:
    structures: Any = materials.structures
    return [(structures[row].cell.array, structures[row].positions, structures[row].numbers) for row in rows]


def _structure(cell: np.ndarray, positions: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    if len(numbers) > MOST_ATOMS:
        raise InputError(f"it has {len(numbers)} atoms, and the limit is {MOST_ATOMS}")
    return describe_structure(cell, positions, numbers)


def _formula(formula: str) -> np.ndarray:
    return describe_composition(*parse_formula(formula))


def _space_group(cell: np.ndarray, positions: np.ndarray, numbers: np.ndarray) -> int:
    import spglib

    os.environ.setdefault("SPGLIB_WARNING", "OFF")  # it prints each tolerance that it retries
    try:
        found = spglib.get_symmetry_dataset(
            (cell, positions @ np.linalg.inv(cell), numbers), SYMMETRY_TOLERANCE
        )
    except spglib.SpglibError:
        return 0
    return found.number if found else 0


def _each(function: Callable[..., Any], items: list[tuple]) -> list[Any]:
    results = []
    with warnings.catch_warnings(action="ignore"):
        for item in items:
            try:
                results.append(function(*item))
            except InputError as error:
                results.append(str(error))
    return results


def _map(
    function: Callable[..., Any], items: list[tuple], seconds: float, label: str, progress: bool
) -> list:
    """Each item's result, or the text of its InputError. `seconds` is an estimate for one core."""
    workers = max(1, min(available_cores(), int(2 * seconds / WORTH_PROCESSES)))
    size = max(1, min(200, int(0.3 * len(items) / max(seconds, 0.3))))
    chunks = [items[start : start + size] for start in range(0, len(items), size)]
    done = Parallel(workers, return_as="generator")(delayed(_each)(function, chunk) for chunk in chunks)
    return [result for chunk in tracked(done, label, len(chunks), progress) for result in chunk]
