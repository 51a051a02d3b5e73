"""Give every calculation one verdict."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ase import Atoms

from buss_workflows.errors import MappingError
from buss_workflows.ingest.calculation import Calculation
from buss_workflows.lattice import Configuration, Lattice
from buss_workflows.lattice.ideal import read_ideal
from buss_workflows.lattice.mapping import map_structure
from buss_workflows.relax.fingerprint import Fingerprint, conflicts
from buss_workflows.relax.result import KBAR, residual_reason

VERDICTS = (
    "accepted",
    "duplicate",
    "unconverged",
    "other settings",
    "foreign species",
    "off lattice",
    "unreadable",
)
# Looser than a campaign's own, so that runs that ended on VASP's usual criteria pass.
FMAX, SMAX = 0.1, 10 * KBAR


@dataclass
class Record:
    """`configuration` is set if the input was mapped, and `energy` is that of its whole cell."""

    source: str
    verdict: str
    reason: str = ""
    name: str = ""
    energy: float | None = None
    configuration: Configuration | None = None
    relaxed: Atoms | None = None
    fingerprint: Fingerprint = field(default_factory=dict)


def _foreign(atoms: Atoms, lattice: Lattice) -> str:
    foreign = sorted(set(atoms.get_chemical_symbols()) - {*lattice.species, "X"})
    return f"the lattice has no site for {', '.join(foreign)}" if foreign else ""


def place(calculation: Calculation, lattice: Lattice, **tolerances: float) -> Record:
    """Map one input, whatever its energy and convergence."""
    atoms = calculation.atoms
    record = Record(calculation.source, "accepted", "", calculation.name, calculation.energy, None, atoms)
    if atoms is None:
        record.verdict, record.reason = "unreadable", calculation.problem
    elif atoms.cell.rank < 3:
        record.verdict, record.reason = "unreadable", 'it has no cell; extxyz gives one as Lattice="..."'
    elif reason := _foreign(atoms, lattice):
        record.verdict, record.reason = "foreign species", reason
    else:
        try:
            # Vacancies that are written out, on ideal sites, leave nothing to infer.
            ideal = None if atoms.numbers.all() else read_ideal(lattice, atoms)
            record.configuration = (
                ideal[0] if ideal else map_structure(lattice, atoms, hint=None, **tolerances).configuration
            )
        except MappingError as error:
            record.verdict, record.reason = "off lattice", str(error).rstrip(".")
    return record


def _examine(
    calculation: Calculation, lattice: Lattice, fmax: float, smax: float, tolerances: dict[str, float]
) -> Record:
    """The verdict that an input earns alone."""
    source, atoms = calculation.source, calculation.atoms
    if atoms is None or calculation.energy is None:
        hint = (
            "; `buss import --compute` adds structures to compute"
            if calculation.problem == "it has no energy"
            else ""
        )
        return Record(source, "unreadable", calculation.problem + hint, calculation.name)
    reason = calculation.unfinished or residual_reason(
        calculation.max_force, calculation.max_stress, fmax, smax
    )
    if reason and not _foreign(atoms, lattice):
        record = Record(source, "unconverged", reason, calculation.name, calculation.energy)
    else:
        record = place(calculation, lattice, **tolerances)
    record.fingerprint = calculation.fingerprint
    return record


def _agreed(reference: Fingerprint, votes: Counter) -> Fingerprint:
    """`reference`, with what it leaves open settled by the settings that most inputs are compatible with."""
    options = [
        (dict(items), count) for items, count in votes.items() if not conflicts(dict(items), reference)
    ]
    tally: Counter = Counter()
    for keys, count in options:
        tally.update(dict.fromkeys(keys.items(), count))
    rivals: Counter = Counter()
    for (key, _), count in tally.items():
        rivals[key] += count
    # The first to be adopted are those that the fewest inputs contradict.
    for keys, _ in sorted(
        options, key=lambda option: sum(rivals[item[0]] - tally[item] for item in option[0].items())
    ):
        if not conflicts(keys, reference):
            reference = reference | keys
    return reference


def judge(
    calculations: Iterable[Calculation],
    lattice: Lattice,
    reference: Fingerprint | None = None,
    fmax: float = FMAX,
    smax: float = SMAX,
    per_atom: bool = False,
    **tolerances: float,
) -> Iterator[Record]:
    """One record for each calculation, in order. All are read before the first record is given.

    Settings must agree with `reference`, and where that is silent with most of the inputs. Of several
    calculations of one structure the lowest is accepted, unless its basis is stale and another's is not.
    With `per_atom`, energies were read per lattice site.
    """
    votes: Counter = Counter()
    lowest: dict[tuple, dict[str, tuple[bool, float, int, str]]] = {}  # by fingerprint, then by structure
    # Records wait in a private file between the two passes, so memory holds only the distinct keys.
    with tempfile.TemporaryFile() as spool:
        count = 0
        for count, calculation in enumerate(calculations, 1):
            record = _examine(calculation, lattice, fmax, smax, tolerances)
            configuration, record.configuration = record.configuration, None
            if configuration and record.energy is not None:
                record.energy *= len(configuration) if per_atom else 1
                settings = tuple(sorted(record.fingerprint.items()))
                votes[settings] += 1
                rank = calculation.stale, round(record.energy / len(configuration), 7), count, record.source
                best = lowest.setdefault(settings, {})
                best[configuration.key] = min(best.get(configuration.key, rank), rank)
            pickle.dump((record, configuration and (configuration.to_dict(), configuration.key)), spool)

        agreed = _agreed(reference or {}, votes)
        usable = [best for settings, best in lowest.items() if not conflicts(dict(settings), agreed)]
        spool.seek(0)
        for number in range(1, count + 1):
            record, mapped = pickle.load(spool)
            if record.verdict != "foreign species" and (difference := conflicts(record.fingerprint, agreed)):
                record.verdict, record.reason = "other settings", difference
            elif mapped:
                record.configuration = Configuration.from_dict(lattice, mapped[0])
                record.configuration.key = mapped[1]
                _, energy, kept, source = min(best[mapped[1]] for best in usable if mapped[1] in best)
                if kept != number:
                    gap = round(1000 * (record.energy / len(record.configuration) - energy), 1) + 0.0  # no -0
                    record.verdict, record.reason = (
                        "duplicate",
                        f"the same structure as {source} ({gap:+.1f} meV/atom)",
                    )
            yield record
