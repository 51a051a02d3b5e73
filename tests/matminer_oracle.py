"""The 273 descriptors as matminer computes them, and a varied sample of structures to compare on."""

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
