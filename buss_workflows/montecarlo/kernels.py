"""The Metropolis kernel. `masks` and `layout` explain its tables.

Indices are unsigned, which spares numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64

from buss_workflows.compiled import kernel
from buss_workflows.montecarlo.bits import LANES, both, load, store_counts

# Nothing here allocates, so reference counting is off.
inner = kernel(_nrt=False, forceinline=True, fastmath={"reassoc", "contract", "nsz"})
SAME_SCORE = 1e-9  # symmetry-equivalent trials differ by rounding alone


class Tables(NamedTuple):
    centre_blocks: np.ndarray
    centre_groups: np.ndarray
    block_entries: np.ndarray  # (blocks + 1,)
    steps: np.ndarray  # (entries,) from a site to its neighbour in the grid
    full: np.ndarray
    keep: np.ndarray
    weights: np.ndarray  # (species, lanes) eV a set bit, by the centre's species
    group_end: np.ndarray
    group_targets: np.ndarray


class Chain(NamedTuple):
    species: np.ndarray  # (sites,)
    centre: np.ndarray  # (sites,)
    images: np.ndarray  # (sites, 8)
    grid: np.ndarray
    slots: np.ndarray  # sites, sorted by sublattice and then species
    slot_run: np.ndarray  # a run is the slots of one species, or of a whole open sublattice
    runs: np.ndarray  # (runs, 5) start, length, sublattice's start, unlike slots, species if open
    column: np.ndarray  # (centres,) where a centre's species start in `composition`
    potentials: np.ndarray  # (columns,) eV
    composition: np.ndarray  # (columns,)
    energy: np.ndarray  # (2,) now, and lowest recorded less the chemical work
    lowest: np.ndarray  # (sites,)
    seed: np.ndarray  # (1,)
    lanes: np.ndarray  # (2, lanes) scratch: set bits around the two sites of a move


class Scoring(NamedTuple):
    factor: np.ndarray  # (counts, rank), lower triangular: the spread is |counts @ factor|
    deviation: np.ndarray  # (2, rank) counts @ factor, now and for the trial
    change: np.ndarray  # (counts,) scratch
    changed: np.ndarray  # (counts + 3,) scratch
    running: np.ndarray  # (lanes + 1,) scratch
    scores: np.ndarray  # (keep,) log spread - tilt * energy, highest first
    rows: np.ndarray  # (keep,) each score's row of `kept`
    kept: np.ndarray  # (keep, sites)
    tilt: float


@inner
def _random(seed: u64) -> tuple[u64, u64]:
    """SplitMix64: the next state and 64 random bits."""
    seed += u64(0x9E3779B97F4A7C15)
    bits = (seed ^ (seed >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return seed, bits ^ (bits >> u64(31))


@inner
def _below(bits: u64, limit: int) -> u64:
    return ((bits & u64(0xFFFFFFFF)) * u64(limit)) >> u64(32)


@inner
def _place(chain: Chain, site: int, species: int) -> None:
    chain.species[site] = species
    for copy in range(8):
        chain.grid[chain.images[site, copy]] = species


@inner
def _flip_energy(tables: Tables, chain: Chain, site: int, old: int, new: int, row: int) -> float:
    """The energy of changing one site. Leaves its bit counts in `lanes[row]`, and `new` in its second copy."""
    centre, home, lanes = chain.centre[site], chain.images[site, 0], chain.lanes[row]
    chain.grid[chain.images[site, 1]] = new
    first, last = tables.centre_blocks[centre], tables.centre_blocks[centre + u64(1)]
    width = u64(tables.keep.shape[1])
    for block in range(first, last):
        alive = load(tables.full, block)
        for entry in range(tables.block_entries[block], tables.block_entries[block + u64(1)]):
            alive = both(
                alive, load(tables.keep, entry * width + chain.grid[u64(home + tables.steps[entry])])
            )
        store_counts(lanes, block - first, alive)
    change, start = 0.0, first * u64(LANES)
    for lane in range((last - first) * u64(LANES)):
        change += lanes[lane] * (tables.weights[new, start + lane] - tables.weights[old, start + lane])
    return change


@inner
def _add_counts(tables: Tables, scoring: Scoring, lanes: np.ndarray, centre: int, old: int, new: int) -> None:
    total = np.uint32(0)
    for lane in range((tables.centre_blocks[centre + u64(1)] - tables.centre_blocks[centre]) * u64(LANES)):
        total += lanes[lane]
        scoring.running[lane + u64(1)] = total
    before = 0
    for group in range(tables.centre_groups[centre], tables.centre_groups[centre + u64(1)]):
        upto = scoring.running[tables.group_end[group]]
        if new:
            scoring.change[tables.group_targets[group, new]] += upto - before
        if old:
            scoring.change[tables.group_targets[group, old]] -= upto - before
        before = upto


@inner
def _trial_variance(scoring: Scoring) -> float:
    now, trial = scoring.deviation[0], scoring.deviation[1]
    _copy(now, trial)
    changed, found = scoring.changed, u64(0)
    for count in range(1, len(scoring.change)):
        changed[found] = count
        found += u64(scoring.change[count] != 0)
    for spare in range(u64(3)):
        changed[found + spare] = 0  # the number of cells, which no move changes
    scoring.change[0] = 0
    # Four rows at a time, and only as far as the triangular factor is filled.
    factor, change = scoring.factor, scoring.change
    for first in range(u64(0), found, u64(4)):
        a, b, c, d = changed[first], changed[first + u64(1)], changed[first + u64(2)], changed[first + u64(3)]
        p, q, r, s = float(change[a]), float(change[b]), float(change[c]), float(change[d])
        change[a] = change[b] = change[c] = change[d] = 0
        for k in range(min(u64(len(trial)), (u64(max(a, b, c, d)) | u64(31)) + u64(1))):
            trial[k] += p * factor[a, k] + q * factor[b, k] + r * factor[c, k] + s * factor[d, k]
    variance = 0.0
    for k in range(len(trial)):
        variance += trial[k] * trial[k]
    return variance


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inner
def _rank(scoring: Scoring, score: float) -> int:
    """Enter a score that beats the last. Returns its row of `kept`, or -1 if it is there already."""
    scores, rows = scoring.scores, scoring.rows
    for k in range(len(scores)):
        if abs(scores[k] - score) < SAME_SCORE:
            return -1
    place, row = len(scores) - 1, rows[-1]
    while place and scores[place - 1] < score:
        scores[place], rows[place] = scores[place - 1], rows[place - 1]
        place -= 1
    scores[place], rows[place] = score, row
    return row


@kernel(_nrt=False)
def walk(
    tables: Tables,
    chain: Chain,
    scoring: Scoring,
    betas: np.ndarray,
    steps: int,
    record_lowest: bool,
    energies: np.ndarray,
    compositions: np.ndarray,
) -> int:
    """Make `steps` trials at each beta, noting the energy and composition after each. Returns the moves accepted."""
    seed, energy, accepted = chain.seed[0], chain.energy[0], 0
    work = 0.0
    for column in range(len(chain.composition)):
        work += chain.potentials[column] * chain.composition[column]
    for stage in range(len(betas)):
        for _ in range(steps if len(chain.slots) else 0):
            # Slots are drawn without regard to the state, and a move undoes itself: detailed balance holds.
            seed, bits = _random(seed)
            slot = _below(bits >> u64(32), len(chain.slots))
            run = chain.runs[chain.slot_run[slot]]
            site = other = chain.slots[slot]
            old, partner, gain, swap = u64(chain.species[site]), slot, 0.0, run[4] == 0
            if swap:
                partner = run[2] + _below(bits, run[3])
                partner += run[1] * u64(partner >= run[0])
                other = chain.slots[partner]
                new = u64(chain.species[other])
            else:
                new = _below(bits, run[4] - u64(1))
                new += u64(new >= old)
                column = chain.column[chain.centre[site]]
                gain = chain.potentials[column + new] - chain.potentials[column + old]
            change = _flip_energy(tables, chain, site, old, new, 0)
            _place(chain, site, new)
            if swap:
                change += _flip_energy(tables, chain, other, new, old, 1)

            if len(scoring.scores):
                _add_counts(tables, scoring, chain.lanes[0], chain.centre[site], old, new)
                if swap:
                    _add_counts(tables, scoring, chain.lanes[1], chain.centre[other], new, old)
                score = 0.5 * np.log(_trial_variance(scoring) + 1e-300) - scoring.tilt * (energy + change)
                row = _rank(scoring, score) if score > scoring.scores[-1] else -1
                if row >= 0:
                    _copy(chain.species, scoring.kept[row])
                    scoring.kept[row, other] = old if swap else new

            seed, bits = _random(seed)
            cost = betas[stage] * (change - gain)
            if cost > 0 and (cost > 40 or (bits >> u64(11)) * 2.0**-53 >= np.exp(-cost)):
                _place(chain, site, old)
                chain.grid[chain.images[other, 1]] = chain.species[other]
                continue
            if record_lowest and cost > 0 and energy - work < chain.energy[1] - 1e-9:
                _copy(chain.species, chain.lowest)
                chain.lowest[site], chain.energy[1] = old, energy - work
            if swap:
                _place(chain, other, old)
                chain.slots[slot], chain.slots[partner] = other, site
            else:
                column = chain.column[chain.centre[site]]
                chain.composition[column + new] += 1
                chain.composition[column + old] -= 1
            if len(scoring.scores):
                _copy(scoring.deviation[1], scoring.deviation[0])
            energy, work, accepted = energy + change, work + gain, accepted + 1
        energies[stage] = energy
        _copy(chain.composition, compositions[stage])
    if record_lowest and energy - work < chain.energy[1] - 1e-9:
        _copy(chain.species, chain.lowest)
        chain.energy[1] = energy - work
    chain.seed[0], chain.energy[0] = seed, energy
    return accepted
