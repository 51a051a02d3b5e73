"""The verbs for users' own calculations: import, fit and predict."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from buss_workflows.cli.campaign import FILE, campaign_argument, launchpad_option
from buss_workflows.errors import InputError

if TYPE_CHECKING:
    from buss_workflows.campaign import Settings, Store
    from buss_workflows.ingest import Calculation, Record

POSITIVE = click.FloatRange(0, min_open=True)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
_BATCH = 500
paths_argument = click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)


def reading_options(verb: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--report", type=OUTPUT, help="Write every input's verdict to this CSV file."),
        click.option("--query", help="A MongoDB query, in JSON, that selects among the tasks of a db.json."),
        click.option("--per-atom", is_flag=True, help="The energies are per lattice site, not per cell."),
        click.option("--energy-key", help="Where a file keeps its energy, if not under `energy`."),
        click.option(
            "--smax", type=POSITIVE, default=10.0, help="Largest stress of a converged run, in kbar."
        ),
        click.option("--fmax", type=POSITIVE, default=0.1, help="Largest force of a converged run, in eV/Å."),
    ):
        verb = option(verb)
    return verb


def check_output(output: Path | None, *inputs: Path) -> None:
    """Fail before the work, not after it."""
    if output and not output.absolute().parent.is_dir():
        raise InputError(f"{output}: there is no folder {output.parent}; make it first.")
    if output and not os.access(output if output.exists() else output.absolute().parent, os.W_OK):
        raise InputError(f"{output}: you may not write there; choose another place for the output.")
    if output and output.exists() and any(output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input; choose another name for the output.")


def _calculations(
    paths: tuple[Path, ...], energy_key: str | None = None, query: str | None = None, structures: bool = False
) -> Iterator["Calculation"]:
    from buss_workflows.cli.data_text import counted
    from buss_workflows.ingest import read_paths, read_tasks
    from buss_workflows.ingest.atomate_db import read_db_file, task_query

    selection = task_query(query)

    def read() -> Iterator["Calculation"]:
        for path in paths:
            if server := read_db_file(path):
                from buss_workflows.campaign.connection import connect

                with connect(server, path) as database:
                    yield from read_tasks(database[server["collection"]], selection)
            else:
                yield from read_paths([path], energy_key, structures)

    return counted(read(), "Reading")


def _judged(
    settings: "Settings", paths: tuple[Path, ...], reference: dict[str, Any], options: dict[str, Any]
) -> Iterator["Record"]:
    from buss_workflows.ingest import judge
    from buss_workflows.relax.result import KBAR

    return judge(
        _calculations(paths, options["energy_key"], options["query"]),
        settings.domain().lattice,
        reference,
        options["fmax"],
        options["smax"] * KBAR,
        options["per_atom"],
        **settings.mapping.tolerances(),
    )


def read_labels(
    settings: "Settings", paths: tuple[Path, ...], options: dict[str, Any]
) -> tuple[list[Any], list[Any], dict[str, Any]]:
    """The accepted configurations, sorted by key, their energies, and where they came from. Shows the rest."""
    from buss_workflows.cli.data_text import show_verdicts
    from buss_workflows.relax.fingerprint import of_settings

    labels: dict[str, tuple[Any, Any]] = {}
    fingerprint: dict[str, Any] = {}

    def kept(records: Iterator["Record"]) -> Iterator["Record"]:
        for record in records:
            if record.verdict == "accepted" and record.configuration:
                labels[record.configuration.key] = record.configuration, record.energy
                fingerprint.update(record.fingerprint)
            yield record

    reference = of_settings(settings.relax, settings.domain().lattice.species, stated_only=True)
    counts = show_verdicts(kept(_judged(settings, paths, reference, options)), options["report"], quiet=True)
    if len(labels) < 2:
        raise InputError(
            f"A fit needs at least 2 accepted structures, and there are {len(labels)}; see the reasons above."
        )
    configurations, energies = map(list, zip(*(labels[key] for key in sorted(labels)), strict=True))
    origin = {"campaign": settings.name, "inputs": [str(path) for path in paths]}
    return configurations, energies, origin | {"verdicts": dict(counts), "energy_settings": fingerprint}


def _stored(store: "Store", records: Iterator["Record"]) -> Iterator["Record"]:
    """Add the accepted records to the campaign. One that it holds already becomes a duplicate."""
    from buss_workflows.campaign.intake import add_results, admit_fingerprint

    while batch := list(islice(records, _BATCH)):
        accepted = [record for record in batch if record.verdict == "accepted"]
        keys = {key: value for record in accepted for key, value in record.fingerprint.items()}
        if keys and (conflict := admit_fingerprint(store, keys)):
            raise InputError(
                f"The campaign gained energies of other settings meanwhile ({conflict}); import again."
            )
        results: list[Any] = [(r.configuration, r.energy, r.relaxed, r.source) for r in accepted]
        for record, twin in zip(accepted, add_results(store, results), strict=True):
            if twin:
                record.verdict, record.reason = "duplicate", f"the campaign has this structure, as {twin}"
        yield from batch


def _requested(
    settings: "Settings", store: "Store", paths: tuple[Path, ...], query: str | None
) -> Iterator["Record"]:
    from buss_workflows.campaign import add_requests
    from buss_workflows.ingest import place

    for calculation in _calculations(paths, query=query, structures=True):
        record = place(calculation, settings.domain().lattice, **settings.mapping.tolerances())
        record.energy = None
        if record.configuration and not add_requests(
            store, [(record.configuration.primitive(), record.source)]
        ):
            record.verdict, record.reason = "duplicate", "the campaign has this structure"
        yield record


@click.command("import")
@campaign_argument
@paths_argument
@launchpad_option
@click.option("--compute", is_flag=True, help="Add the structures to be computed, and ignore any energies.")
@reading_options
def import_(
    campaign: Path, paths: tuple[Path, ...], launchpad: Path | None, compute: bool, **options: Any
) -> None:
    """Add finished calculations to a campaign, with one verdict for each.

    A PATH is a tree of VASP runs, an extxyz file, an ASE database or trajectory, JSON of pymatgen entries,
    or the db.json of an atomate database.
    """
    from buss_workflows.campaign import open_campaign
    from buss_workflows.cli.data_text import show_settings_to_match, show_verdicts
    from buss_workflows.relax.fingerprint import of_settings

    check_output(options["report"], campaign, *paths)
    with open_campaign(campaign, launchpad) as opened:
        settings, store = opened.settings, opened.store
        if compute:
            records = _requested(settings, store, paths, options["query"])
            if show_verdicts(records, options["report"])["accepted"]:
                click.echo("They are computed in the next generation of `buss run` or `buss submit`.")
            return
        species = settings.domain().lattice.species
        expected = of_settings(settings.relax, species)
        # Until the campaign has picked structures of its own, the data may settle what its file leaves open.
        is_open = settings.relax.is_vasp and store.last_generation() is None
        reference = of_settings(settings.relax, species, stated_only=is_open) | store.record()["fingerprint"]
        show_verdicts(_stored(store, _judged(settings, paths, reference, options)), options["report"])
        show_settings_to_match(campaign, store.record()["fingerprint"], expected)


@click.command()
@campaign_argument
@paths_argument
@click.option("-o", "--output", type=OUTPUT, default="model.json", help="The model file to write.")
@click.option("--choose-cutoffs", "choose", is_flag=True, help="Choose the cutoffs by cross-validation.")
@reading_options
def fit(campaign: Path, paths: tuple[Path, ...], output: Path, choose: bool, **options: Any) -> None:
    """Fit a model to finished calculations, with no database. PATH is as for `buss import`."""
    from buss_workflows import schemes
    from buss_workflows.campaign import load_settings
    from buss_workflows.cli.data_text import show_model, working
    from buss_workflows.clusters import ClusterSpace

    for target in (output, options["report"]):
        check_output(target, campaign, *paths)
    if options["report"] and options["report"].resolve() == output.resolve():
        raise InputError(f"{output} is named for both the model and --report; give them different names.")
    settings = load_settings(campaign, need_relax=False)
    space, prior = settings.space(), settings.prior_model()
    configurations, energies, provenance = read_labels(settings, paths, options)
    if choose:
        cutoffs = schemes.choose_cutoffs(space.lattice, configurations, energies, progress=True)
        space = ClusterSpace(space.lattice, cutoffs)
    with working(f"Fitting {len(space)} functions to {len(energies)} structures"):
        model = schemes.fit_generation(
            space, configurations, energies, settings.scheme, settings.selection, settings.seed, prior
        )
    model.provenance |= provenance | {"cutoffs_chosen_by": "cross-validation" if choose else "campaign file"}
    model.save(output)
    show_model(model, output)


@click.command()
@click.argument("model_file", metavar="MODEL", type=FILE)
@paths_argument
@click.option("-o", "--output", type=OUTPUT, help="The CSV file to write.  [default: standard output]")
@click.option(
    "--max-strain", type=click.FloatRange(0, 0.3, min_open=True), help="As in a campaign's `mapping:`."
)
@click.option("--max-displacement", type=POSITIVE, help="As in a campaign's `mapping:`, in Å.")
def predict(
    model_file: Path, paths: tuple[Path, ...], output: Path | None, **tolerances: float | None
) -> None:
    """Predict the energy and uncertainty of every structure, ideal or relaxed, in eV per cell."""
    from buss_workflows.cli.data_text import prediction_rows, write_table
    from buss_workflows.clusters import ClusterExpansion
    from buss_workflows.ingest import place

    check_output(output, model_file, *paths)
    model = ClusterExpansion.load(model_file)
    given = {key: value for key, value in tolerances.items() if value is not None}
    records = (place(found, model.space.lattice, **given) for found in _calculations(paths, structures=True))
    rows: list[dict[str, Any]] = []
    while batch := list(islice(records, _BATCH)):
        rows += prediction_rows(model, batch)
    write_table(output, rows)
    refused = [row for row in rows if row["problem"]]
    if refused and len(refused) == len(rows):
        raise InputError(f"No structure could be predicted. {refused[0]['source']}: {refused[0]['problem']}.")
    note = f"; {len(refused)} have no energy, and their `problem` column says why" if refused else ""
    click.echo(f"Predicted {len(rows) - len(refused)} of {len(rows)} structures{note}.", err=True)


VERBS = [import_, fit, predict]
