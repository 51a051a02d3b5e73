"""The 273 descriptors as matminer computes them, and a varied sample of structures to compare on."""

from functools import partialmethod
from unittest import mock

import numpy as np
import pandas as pd


def featurizer():
    from matminer.featurizers import composition, structure
    from matminer.featurizers.base import MultipleFeaturizer

    compositional = [
        composition.Stoichiometry(),
        composition.ElementProperty.from_preset("magpie"),
        composition.ValenceOrbital(props=["frac"]),
        composition.IonProperty(fast=True),
    ]
    return MultipleFeaturizer(
        [
            structure.SiteStatsFingerprint.from_preset("CoordinationNumber_ward-prb-2017"),
            structure.StructuralHeterogeneity(),
            structure.ChemicalOrdering(),
            structure.MaximumPackingEfficiency(),
            structure.SiteStatsFingerprint.from_preset("LocalPropertyDifference_ward-prb-2017"),
            *map(structure.StructureComposition, compositional),
        ]
    )


def matminer_descriptors(structures):
    """One row for each of the ASE structures; NaN where matminer raises."""
    from pymatgen.io.ase import AseAtomsAdaptor

    ward = featurizer()
    ward.set_n_jobs(1)
    rows = ward.featurize_many(
        list(map(AseAtomsAdaptor.get_structure, structures)), ignore_errors=True, pbar=False
    )
    return pd.DataFrame(np.array(rows, dtype=float), columns=ward.feature_labels())


def with_long_cutoff(structures, cutoff=30.0):
    """matminer tessellates only the atoms within 13 Å, which is too few where a crystal is very open."""
    from pymatgen.analysis.local_env import VoronoiNN

    with mock.patch.object(VoronoiNN, "__init__", partialmethod(VoronoiNN.__init__, cutoff=cutoff)):
        return matminer_descriptors(structures)
