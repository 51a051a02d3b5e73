"""Our descriptors against matminer's, in value and in speed on one core: python benchmarks/descriptors.py"""

import sys
import time
from pathlib import Path

import numpy as np
from materials_project import OTHERS, POOL, print_table, sample, structures

from buss_workflows.shift import featurize

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from matminer_oracle import matminer_descriptors, with_long_cutoff

SIZES = [(1, 4), (5, 16), (17, 56), (57, 500)]


def timed(function, atoms):
    function(atoms[:1])
    start = time.process_time()
    return function(atoms), 1000 * (time.process_time() - start) / len(atoms)


chosen, rows, odd = sample(structures(POOL), 130, 0) + sample(structures(OTHERS), 200, 0), [], []
for low, high in SIZES:
    atoms = [a for a in chosen if low <= len(a) <= high]
    (ours, fast), (theirs, slow) = timed(featurize, atoms), timed(matminer_descriptors, atoms)
    gaps = np.abs(ours - theirs).max(axis=1, skipna=False)
    odd += [a for a, gap in zip(atoms, gaps, strict=True) if not gap <= 1e-6]
    rows.append(
        [
            f"{low} to {max(map(len, atoms))}",
            len(atoms),
            f"{gaps[gaps <= 1e-6].max():.0e}",
            f"{slow:.0f}",
            f"{fast:.2f}",
        ]
    )
    rows[-1].append(f"{slow / fast:.0f}")
print_table(
    ["Atoms", "Structures", "Largest difference under 1e-6", "matminer, ms", "Ours, ms", "Ratio"], rows
)
gaps = np.abs(featurize(odd) - with_long_cutoff(odd)).max(axis=1, skipna=False) if odd else []
rows = [[a.info["material_id"], f"{gap:.0e}"] for a, gap in zip(odd, gaps, strict=True)]
print_table(["matminer differs or raises", "Difference once its cutoff is 30 Å"], rows)
