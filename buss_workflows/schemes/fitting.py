"""Fitting a cluster expansion by any scheme."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from numpy.typing import ArrayLike
from pydantic import ValidationError
from threadpoolctl import ThreadpoolController

from buss_workflows import __version__
from buss_workflows.clusters import ClusterSpace
from buss_workflows.clusters.expansion import ClusterExpansion, Design
from buss_workflows.errors import InputError
from buss_workflows.lattice import Configuration
from buss_workflows.learning.bootstrap import bootstrap_committee, single_lasso
from buss_workflows.schemes.bayesian import bayesian_committee
from buss_workflows.schemes.physics import physics_of
from buss_workflows.schemes.settings import BAYESIAN, SelectionSettings, resolve_scheme

# Matrices here are small, so threads only slow BLAS down; and one thread rounds alike on any number of cores.
one_blas_thread = ThreadpoolController().wrap(limits=1, user_api="blas")
FIT_OPTIONS = ("members", "regressor")


def fit(
    space: ClusterSpace,
    structures: Sequence[Atoms | Configuration],
    energies: ArrayLike,
    seed: int = 0,
    scheme: str | None = None,
    prior: ClusterExpansion | None = None,
    **options: Any,
) -> ClusterExpansion:
    """Fit a committee to energies in eV per cell. The options are `members` and, for `buss`, `regressor`.

    `prior` is a model of the same lattice fitted to a cheaper method, which these energies then correct.
    """
    if unknown := [name for name in options if name not in FIT_OPTIONS]:
        raise InputError(f"{unknown[0]}: fit has no such option; it has {', '.join(FIT_OPTIONS)}.")
    try:
        settings = SelectionSettings(**options)
    except ValidationError as error:
        raise InputError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
    if "regressor" in options and scheme != "buss":
        raise InputError("regressor: only scheme='buss' has a choice of regressor.")
    return fit_generation(space, structures, energies, scheme, settings, seed, prior)


@one_blas_thread
def fit_generation(
    space: ClusterSpace,
    configurations: Sequence[Atoms | Configuration],
    energies: ArrayLike,
    scheme: str | None,
    settings: SelectionSettings,
    seed: Any,
    prior: ClusterExpansion | None = None,
) -> ClusterExpansion:
    """`fit` with a campaign's settings. The order of the structures changes nothing."""
    scheme = resolve_scheme(scheme)
    if prior is not None:
        check_prior(prior, space, scheme)
    rows, targets = labelled_rows(space, configurations, energies)
    rng, points = np.random.default_rng(seed), np.flatnonzero(space.orders == 1)
    if scheme == "buss":
        committee = bootstrap_committee(
            rows.features, targets, points, rng, settings.members, settings.regressor
        )
    elif scheme == "rgs":
        committee = single_lasso(rows.features, targets, points, rng, settings.members)
    else:
        committee = bayesian_committee(physics_of(space), rows, targets, rng, settings.members, prior)
    compositions = np.unique([c.counts / c.supercell.n_cells for c in rows.configurations], axis=0)
    provenance = {
        "version": __version__,
        "structures": len(targets),
        "regressor": {"buss": settings.regressor, "rgs": "lasso"}.get(scheme, "bayesian"),
        "seed": np.asarray(seed).tolist() if isinstance(seed, int | np.integer | list | tuple) else None,
        "cheap_prior": prior is not None,
        "compositions": compositions.tolist(),
    }
    return ClusterExpansion(
        space,
        committee.members,
        scheme=scheme,
        noise=committee.noise,
        cv_error=committee.cv_error,
        provenance=provenance,
    )


def check_prior(prior: ClusterExpansion, space: ClusterSpace, scheme: str | None) -> None:
    if not isinstance(prior, ClusterExpansion):
        raise InputError("prior: give a model, such as ClusterExpansion.load('model.json').")
    if resolve_scheme(scheme) not in BAYESIAN:
        raise InputError(f"prior: the scheme {scheme} runs as published, without one; use variance.")
    if prior.space.lattice != space.lattice:
        raise InputError(
            "prior: its lattice differs from this one; fit it with the same parent cell and sites."
        )


def labelled_rows(
    space: ClusterSpace, structures: Sequence[Atoms | Configuration], energies: ArrayLike
) -> tuple[Design, np.ndarray]:
    """The structures and their energies per atom, checked and in a standard order."""
    try:
        totals = np.array(energies, float)
    except (TypeError, ValueError):
        raise InputError("energies: give one number for each structure, in eV per cell.") from None
    if totals.shape != (len(structures),):
        raise InputError(
            f"energies: there are {totals.size} for {len(structures)} structures; give one each."
        )
    if len(totals) < 2:
        raise InputError(f"structures: a fit needs at least 2, and there are {len(totals)}.")
    if not np.isfinite(totals).all():
        raise InputError(f"energies: number {np.argmin(np.isfinite(totals))} (from 0) is not finite.")
    rows = Design.of(space, structures)
    order = np.lexsort([totals / rows.sizes, *rows.features.T.round(8)])
    return rows.take(order), (totals / rows.sizes)[order]
