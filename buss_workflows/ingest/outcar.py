"""The last ionic step of an OUTCAR, for runs that kept no vasprun.xml."""

import io
import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.io.formats import open_with_compression

from buss_workflows.errors import InputError
from buss_workflows.relax.fingerprint import element_of
from buss_workflows.relax.incar_tags import typed
from buss_workflows.relax.vasprun import VaspOutput

_TAG = re.compile(
    r"\b(ENCUT|GGA|METAGGA|XC|LASPH|LSORBIT|LNONCOLLINEAR|LUSE_VDW|LHFCALC|AEXX|HFSCREEN|IVDW|ISPIN|PSTRESS|NELM|"
    r"EDIFF|LDAUTYPE)\s*=\s*([^\s;]+)"
)
_NUMBER = re.compile(r"-?\d+\.?\d*(?:E[-+]\d+)?")  # wide numbers run into each other


def _numbers(line: str) -> list[float]:
    return [float(word) for word in _NUMBER.findall(line)]


def read_outcar(path: Path) -> VaspOutput:
    tags: dict[str, Any] = {}
    titles: list[str] = []
    cells: list[Any] = []
    counts: list[int] = []
    rows = stress = energy = None
    steps, electronic, change, finished = 0, 0, np.inf, False
    with io.TextIOWrapper(open_with_compression(str(path), "rb"), "latin-1") as file:
        for line in file:
            start = line.lstrip()[:8]
            if start == "--------" and (iteration := re.search(r"Iteration\s*\d+\(\s*(\d+)", line)):
                electronic = int(iteration[1])
            elif start == "total en" and "energy-change" in line:
                change = abs(_numbers(line.partition(":")[2])[0])
            elif start == "direct l":
                cell = [_numbers(row)[:3] for row in islice(file, 3)]
                cells = [*cells[:1], cell] if electronic else [cell]  # the primitive cell may come first
            elif start.startswith("in kB"):
                xx, yy, zz, xy, yz, zx = _numbers(line)
                stress = np.array([[xx, xy, zx], [xy, yy, yz], [zx, yz, zz]])
            elif start == "POSITION":
                rows = np.array([_numbers(row) for row in islice(file, 1, sum(counts) + 1)])
            elif start == "energy  " and "sigma->0" in line:  # two spaces mark an ionic step's energy
                energy, steps = float(line.rpartition("=")[2]), steps + 1
            elif start == "General " and "timing" in line:
                finished = True
            elif start.startswith("IVDW") or not electronic:
                if start.startswith("TITEL"):
                    titles.append(line.partition("=")[2].strip())
                elif start == "ions per":
                    counts = [int(word) for word in line.partition("=")[2].split()]
                elif hubbard := re.search(r"\b(LDAU[LUJ])\s*=([-\d.\s]+)$", line):
                    tags |= {"LDAU": True, hubbard[1]: _numbers(hubbard[2])}
                for tag, value in _TAG.findall(line):
                    if not (tag == "METAGGA" and value in "TF"):
                        tags[tag] = typed(value)
    if not finished:
        raise InputError(
            f"the OUTCAR ends early, after {steps} ionic steps: the run was killed or is still going"
        )
    if energy is None or rows is None or len(titles) != len(counts):
        raise InputError("the OUTCAR holds no complete ionic step")
    symbols = [element_of(title) for title, count in zip(titles, counts, strict=True) for _ in range(count)]
    atoms = Atoms(symbols, rows[:, :3], cell=cells[-1], pbc=True)
    return VaspOutput(
        atoms, energy, rows[:, 3:], stress, tags, titles, electronic, change, steps, np.array(cells[0])
    )
