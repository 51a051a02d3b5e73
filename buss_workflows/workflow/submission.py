"""Putting a campaign on a LaunchPad, or in a file for `lpad add`."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from fireworks import Firework, Workflow

from buss_workflows.campaign import steps
from buss_workflows.campaign.home import WRITTEN, Campaign, Home, Link
from buss_workflows.campaign.registration import check_matches_imports
from buss_workflows.campaign.settings import digest, load_settings
from buss_workflows.campaign.store import Store
from buss_workflows.errors import InputError
from buss_workflows.workflow.pad import Pad, launchpad_from, placement
from buss_workflows.workflow.recovery import PATIENCE_SECONDS, Recovery
from buss_workflows.workflow.tasks import End, Start


@contextlib.contextmanager
def open_pad(link: Link, store: Store) -> Iterator[Pad]:
    launchpad = launchpad_from(link.launchpad)
    with launchpad.connection:
        pad = Pad(launchpad, store)
        pad.prepare()
        yield pad


def submit(
    pad: Pad, campaign: Campaign, report: Callable[[str], None], patience: float = PATIENCE_SECONDS
) -> None:
    """Add the Fireworks that are due. Submitting twice adds nothing."""
    check_matches_imports(campaign.store, campaign.settings)
    steps.start(campaign.store)
    pad.place(campaign.settings.jobs)
    recovery = Recovery(pad, report, patience)
    recovery.resume()
    if not campaign.settings.jobs.hold:
        pad.unpause("hold")
    recovery.run()


def write_workflow(path: Path, target: Path) -> None:
    """A Workflow that creates the campaign on whichever LaunchPad it is added to."""
    settings, home = load_settings(path), Home(path)
    settings.space()
    if target.suffix not in (".yaml", ".json"):
        raise InputError(f"{target}: `lpad add` reads .yaml and .json files; use one of these endings.")
    if target.exists() and target.samefile(path):
        raise InputError(f"{target}: this is the campaign file itself; give --write another name.")
    if home.place not in (None, WRITTEN):
        raise InputError(
            f"{path}: {home.name} has started already, and a workflow file would not hold its results. "
            "Use `buss submit -l my_launchpad.yaml` instead."
        )
    campaign = {
        "settings": settings.to_document(),
        "requests": [(configuration.to_dict(), source) for configuration, source in settings.requested()],
    }
    ids = {"campaign_id": digest(settings.name), "stage": "start", "item": ""}

    def firework(task: Start | End, kind: str, parents: list[Firework]) -> Firework:
        spec = {
            "buss": {**ids, "kind": kind},
            "_add_launchpad_and_fw_id": True,
            **placement(settings.jobs, False),
        }
        return Firework([task], spec, f"{kind} ({settings.name})", parents=parents)

    # As text, because FireWorks turns strings into dates and classes wherever it can.
    start = firework(Start(campaign=json.dumps(campaign)), "start", [])
    fireworks = [start, firework(End(), "end", [start])]
    Workflow(fireworks, name=f"{settings.name}: start", metadata={"buss": ids}).to_file(str(target))
    home.remember(WRITTEN)
