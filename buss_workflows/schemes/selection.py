"""Choosing the structures to compute next."""

from collections.abc import Collection, Sequence
from itertools import chain, compress, islice, zip_longest
from typing import Any

import numpy as np
from ase import Atoms

from buss_workflows.clusters import ClusterSpace
from buss_workflows.clusters.expansion import ClusterExpansion, Design
from buss_workflows.errors import InputError
from buss_workflows.lattice import Configuration, Domain
from buss_workflows.learning.batch import most_informative
from buss_workflows.schemes.fitting import one_blas_thread
from buss_workflows.schemes.records import Pick, Selection, estimated_cost
from buss_workflows.schemes.search import (
    Anneal,
    anneal_cells,
    bulk_samples,
    is_new,
    random_structures,
    small_cells,
)
from buss_workflows.schemes.settings import SelectionSettings, resolve_scheme
from buss_workflows.schemes.stable import lowest_of_each_cell, predicted_ground_states
from buss_workflows.schemes.survival import Survival

# Gain is divided by cost to this power. A relaxation also costs a place in the queue and a share of the
# user's attention, so one of twice the atoms is worth taking if it teaches 40% more.
THRIFT = 0.25
CAUTION = 3  # gain counts with this power of the chance of an energy, since the gain of a doubtful region is inflated
GROUND_STATE_SHARE = 0.2  # of a `variance` batch
# The most informative cells are tiny or extreme, and err alike. Typical large ones tie the model to the bulk.
TYPICAL_SHARE = 0.4
SAFE = 0.7  # the least chance of an energy for a typical cell
SMALL_CELLS = 200
RANDOM_CELLS = 200
BULK_SHARE = 0.5  # of the relevance; the rest goes to the annealed cells

Choice = tuple[Configuration, str]  # with the reason


def first_batch(
    space: ClusterSpace,
    domain: Domain,
    known: Collection[str],
    count: int,
    seed: Any,
    scheme: str | None = None,
) -> list[Pick]:
    """Generation 0: random structures, fewer than `count` only if the domain has no more."""
    resolve_scheme(scheme)
    drawn = islice(random_structures(domain, set(known), np.random.default_rng(seed)), count)
    cells = [_smallest_cell(configuration, domain) for configuration in drawn]
    return [Pick(cell, None, None, "random", _cost(cell)) for cell in cells]


@one_blas_thread
def select(
    model: ClusterExpansion,
    domain: Domain,
    known: Collection[str],
    settings: SelectionSettings,
    seed: Any,
    pending: Sequence[Configuration] = (),
    count: int | None = None,
    labelled: Sequence[Configuration] = (),
    lost: Sequence[Configuration] = (),
) -> Selection:
    """The next batch, by the model's scheme, from Monte Carlo in `domain`.

    `known` holds the keys that must not be picked, `pending` the structures whose energies are on their way,
    `labelled` those that the model was fitted to, and `lost` those whose relaxation gave no energy to fit.
    """
    scheme, rng = resolve_scheme(model.scheme), np.random.default_rng(seed)
    count = settings.batch if count is None else count
    seen = {*known, *(c.key for c in chain(pending, labelled, lost))}
    survival = Survival(model, labelled, lost)
    keep, stages = (2 * count + 10, 1) if scheme == "buss" else (3, 8)
    anneals = anneal_cells(model, domain, settings, keep, rng, stages)
    small = small_cells(domain, SMALL_CELLS) if scheme == "variance" else []
    # A structure that has left its lattice sites, or is likely to, is no ground state.
    searched = [c for c in (*small, *(a.lowest for a in anneals)) if c.key not in seen and c.numbers.any()]
    searched = list(compress(searched, survival(model.space.feature_matrix(searched)) > 0.5))
    stable = predicted_ground_states(model, [c for c in labelled if domain.allows(c)], searched)

    choices: list[Choice] = []
    if scheme == "buss":
        choices = _largest_spreads(anneals, seen, count)
    elif scheme == "rgs":
        annealed = Design.of(model.space, [anneal.lowest for anneal in anneals])
        found = annealed.take(lowest_of_each_cell(model, annealed)).configurations
        choices = list(islice(((c, "ground state of its cell") for c in found if is_new(c, seen)), count))
    elif scheme == "variance":
        choices = [
            (c, f"predicted ground state, may lower the hull by {1000 * depth:.1f} meV/atom")
            for depth, c in stable.new[: int(np.ceil(GROUND_STATE_SHARE * count))]
        ]
        offered = seen | {c.key for c, _ in choices}
        visited = [c for anneal in anneals for c in (anneal.lowest, *anneal.thermal)]
        trials = [c for anneal in anneals for _, c in anneal.uncertain]
        candidates = [c for c in chain(small, visited, trials) if is_new(c, offered)]
        drawn = list(islice(random_structures(domain, offered, rng), RANDOM_CELLS + count))
        large = [c for c in drawn if c.supercell.n_cells > domain.sizes[-1] / 2]
        typical = list(compress(large, survival(model.space.feature_matrix(large)) > SAFE))[
            : int(TYPICAL_SHARE * count)
        ]
        choices += [(c, "typical large cell, drawn at random") for c in typical]
        candidates += [c for c in drawn if c not in typical]
        given = [*pending, *(c for c, _ in choices)]
        matter = [(BULK_SHARE, bulk_samples(model, domain, settings, rng)), (1 - BULK_SHARE, visited)]
        choices += _least_variance(model, domain, survival, given, candidates, matter, count - len(choices))
    seen.update(c.key for c, _ in choices)
    choices += [(c, "random") for c in islice(random_structures(domain, seen, rng), count - len(choices))]

    cells = [_smallest_cell(configuration, domain) for configuration, _ in choices]
    picks = [
        Pick(cell, float(energy), float(uncertainty), reason, _cost(cell))
        for cell, energy, uncertainty, (_, reason) in zip(cells, *model.predict(cells), choices, strict=True)
    ]
    tops = model.space.feature_matrix(anneal.uncertain[0][1] for anneal in anneals)
    gain = stable.new[0][0] if stable.new else 0.0
    return Selection(picks, float(model.spreads_per_atom(tops).max()), stable.keys, gain)


@one_blas_thread
def propose(
    model: ClusterExpansion, candidates: Sequence[Atoms | Configuration] | Design, count: int = 10
) -> list[int]:
    """The indices of the `count` candidates to compute next, best first, by the model's scheme.

    Of candidates that are the same structure only the first is proposed, so there may be fewer.
    """
    if count < 0:
        raise InputError(f"count: {count} is negative.")
    scheme, rows = resolve_scheme(model.scheme), Design.of(model.space, candidates)
    if not count or not len(rows.sizes):
        return []
    # The model's own numbers seed the choice, so that the same call always gives the same answer.
    rng = np.random.default_rng([len(rows.sizes), *model.mean[:4].view(np.uint32).tolist()])
    distinct = distinct_rows(rows)
    pool = rows.take(distinct)
    if scheme == "buss":
        order = np.argsort(-model.spreads_per_atom(pool.features), kind="stable").tolist()
    elif scheme == "variance":
        order = _informative(model, pool, [(1.0, rows.features)], count)[0]
    else:
        lowest = lowest_of_each_cell(model, pool) if scheme == "rgs" else []
        order = list(dict.fromkeys([*lowest, *rng.permutation(len(distinct)).tolist()]))
    return [distinct[index] for index in order[:count]]


def distinct_rows(rows: Design) -> list[int]:
    """The first row of each structure. Keys are dear, so they only separate rows whose features agree."""
    _, group, sizes = np.unique(rows.features.round(8) + 0.0, axis=0, return_inverse=True, return_counts=True)
    seen: set[str] = set()
    return [i for i, c in enumerate(rows.configurations) if sizes[group[i]] == 1 or is_new(c, seen)]


def _largest_spreads(anneals: list[Anneal], seen: set[str], count: int) -> list[Choice]:
    """The trials of one anneal are near-copies, so each anneal gives its best before any gives a second."""
    offered = set(seen)
    fresh = [(entry for entry in anneal.uncertain if is_new(entry[1], offered)) for anneal in anneals]
    rounds = (sorted(filter(None, entries), key=lambda entry: -entry[0]) for entries in zip_longest(*fresh))
    best = list(islice(chain.from_iterable(rounds), count))
    return [
        (configuration, f"large spread, scored {1000 * score:.3g} meV/atom") for score, configuration in best
    ]


def _least_variance(
    model: ClusterExpansion,
    domain: Domain,
    survival: Survival,
    given: list[Configuration],
    candidates: list[Configuration],
    matter: list[tuple[float, list[Configuration]]],
    count: int,
) -> list[Choice]:
    rows = Design.of(model.space, [*given, *candidates])
    computed = np.where(rows.periods >= domain.min_atoms, rows.periods, rows.sizes)
    filled = np.array([np.mean(c.numbers > 0) for c in rows.configurations])
    costs = np.array([estimated_cost(atoms) for atoms in computed * filled]) ** THRIFT
    costs /= np.maximum(survival(rows.features), 1e-3) ** CAUTION
    features = [model.space.feature_matrix(group) for _, group in matter]
    groups = [
        (share, block * survival(block)[:, None]) for (share, _), block in zip(matter, features, strict=True)
    ]
    picks, shares = _informative(model, rows, groups, count, costs, len(given))
    return [
        (candidates[i], f"removes {share:.1%} of the variance that matters")
        for i, share in zip(picks, shares, strict=True)
    ]


def _informative(
    model: ClusterExpansion,
    rows: Design,
    matter: list[tuple[float, np.ndarray]],
    count: int,
    costs: np.ndarray | None = None,
    given: int = 0,
) -> tuple[list[int], list[float]]:
    root = np.asarray(np.linalg.qr(model.deviations, mode="r")).T
    relevance = sum(share * (z := features @ root).T @ z / len(features) for share, features in matter)
    noise = model.noise.sigma(rows.features, rows.periods)
    return most_informative(rows.features @ root, noise, np.asarray(relevance), count, costs, given)


def _smallest_cell(configuration: Configuration, domain: Domain) -> Configuration:
    primitive = configuration.primitive()
    return primitive if len(primitive) >= domain.min_atoms else configuration


def _cost(configuration: Configuration) -> float:
    return estimated_cost(int(np.count_nonzero(configuration.numbers)))
