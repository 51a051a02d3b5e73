"""A campaign's folder, which remembers the LaunchPad that the campaign is on."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pymongo.database import Database

from buss_workflows.campaign import dump
from buss_workflows.campaign.connection import connect, read_launchpad
from buss_workflows.campaign.files import read_record, write_record
from buss_workflows.campaign.registration import register
from buss_workflows.campaign.server import PrivateServer
from buss_workflows.campaign.settings import Settings, load_settings
from buss_workflows.campaign.store import Store
from buss_workflows.campaign.yaml_file import YamlFile
from buss_workflows.errors import InputError

PRIVATE = "private"
WRITTEN = "written"  # to a workflow file, for a LaunchPad that is not known yet


class NotStarted(InputError):
    """The campaign is on no LaunchPad that this folder knows."""


@dataclass
class Link:
    """An open LaunchPad. `launchpad` holds the keys of its file, password included."""

    database: Database
    launchpad: dict[str, Any]
    server: PrivateServer | None


@dataclass
class Campaign:
    home: "Home"
    settings: Settings
    store: Store
    link: Link


class Home:
    """`place` is PRIVATE, WRITTEN, the path of a LaunchPad file, or None before the campaign starts."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.folder = self.path.absolute().parent
        self.state = self.folder / ".buss"
        self._memory = self.state / "campaigns.json"
        file = YamlFile(path)
        name = file.data.get("name")
        self.name = name.strip() if isinstance(name, str) and name.strip() else file.validate(Settings).name
        memory = read_record(self._memory)
        self.place: str | None = memory.get("places", {}).get(self.name)
        before = memory.get("files", {}).get(self.path.name, self.name)
        if before != self.name:
            raise file.error(
                ("name",),
                f"this file's campaign is stored as {before}, and a new name would compute everything again. "
                "Put the name back, or copy the file to start another campaign.",
            )

    def remember(self, place: str) -> None:
        memory = read_record(self._memory)
        places = {**memory.get("places", {}), self.name: place}
        files = {**memory.get("files", {}), self.path.name: self.name}
        if (places, files) != (memory.get("places"), memory.get("files")):
            self.state.mkdir(exist_ok=True)
            write_record(self._memory, {"places": places, "files": files})
        self.place = place

    def choose(self, launchpad: str | Path | None) -> str:
        """The place that `-l` names, else the remembered one, else the private server."""
        if launchpad is not None:
            path = Path(launchpad).resolve()
            return PRIVATE if path == PrivateServer(self.state).launchpad_file else str(path)
        if self.place == WRITTEN:
            raise InputError(
                f"{self.path}: this campaign was written to a workflow file. Name the LaunchPad that it was "
                f"added to with -l, or use -l {self.state / 'my_launchpad.yaml'} for the private one."
            )
        return self.place or PRIVATE

    @contextlib.contextmanager
    def open(self, place: str) -> Iterator[Link]:
        with contextlib.ExitStack() as stack:
            if place == PRIVATE:
                server = stack.enter_context(PrivateServer(self.state))
                yield Link(
                    stack.enter_context(connect(server.launchpad, self.state)), server.launchpad, server
                )
            else:
                launchpad = read_launchpad(place)
                yield Link(stack.enter_context(connect(launchpad, place)), launchpad, None)


@contextlib.contextmanager
def open_store(path: str | Path, launchpad: str | Path | None = None) -> Iterator[Store]:
    """The store of a campaign that has started. The file gives only its name."""
    with open_started(Home(path), launchpad) as (store, _):
        yield store


@contextlib.contextmanager
def open_started(home: Home, launchpad: str | Path | None) -> Iterator[tuple[Store, Link]]:
    place = home.choose(launchpad)
    absent = NotStarted(f"{home.path}: {home.name} has not started; use `buss run` or `buss submit`.")
    if place == PRIVATE and not PrivateServer(home.state).data.is_dir():
        raise absent
    with home.open(place) as link:
        store = Store(link.database, home.name)
        if not store.exists():
            raise absent
        store.record()
        if home.place == WRITTEN:
            home.remember(place)
        yield store, link


@contextlib.contextmanager
def open_campaign(path: str | Path, launchpad: str | Path | None = None) -> Iterator[Campaign]:
    """Check the file, and bring the stored campaign up to date with it. The first call creates it."""
    settings = load_settings(path)
    home = Home(path)
    requests = settings.requested()
    settings.space()
    place = home.choose(launchpad)
    with home.open(place) as link:
        store = Store(link.database, settings.name)
        if home.place == PRIVATE != place:
            _move_out(home, store, place)
        elif home.place not in (None, WRITTEN, place) and (place == PRIVATE or not store.exists()):
            raise InputError(
                f"{path}: {home.name} is on the LaunchPad {home.place}, and would be computed again here. "
                "Leave out -l, or move it with `buss dump` and `buss restore`."
            )
        register(store, settings, requests, owned=home.place is not None)
        store.campaigns.update_one(store.mine, {"$set": {"file": str(home.path.resolve())}})
        home.remember(place)
        yield Campaign(home, settings, store, link)


def _move_out(home: Home, target: Store, place: str) -> None:
    """Take what was imported or computed on the private server along to the user's."""
    with home.open(PRIVATE) as link:
        source = Store(link.database, home.name)
        if not source.exists():
            return
        if source.count(state="running"):
            raise InputError(
                f"{home.path}: relaxations are running on the private server. Let them end, or run "
                f"`buss recover` without -l, before moving to {place}."
            )
        dump.restore(target, dump.documents(source))
