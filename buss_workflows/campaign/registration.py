"""Storing a campaign's settings, and refusing changes that would mix energies of different meanings."""

import json
from typing import TYPE_CHECKING, Any

from buss_workflows import __version__
from buss_workflows.campaign.intake import add_requests
from buss_workflows.campaign.settings import Settings, digest
from buss_workflows.campaign.store import Store

if TYPE_CHECKING:
    from buss_workflows.lattice import Configuration

_WITH_ENERGY = ["running", "labelled", "off lattice"]
_REMEDY = "Put it back, or start another campaign under another name in a copy of this file."


def register(
    store: Store, settings: Settings, requests: list[tuple["Configuration", str]], owned: bool
) -> None:
    """Create the campaign or update it. Only the folder that `owned` it before may change its settings."""
    store.create_indexes()
    record = {
        "id": digest(settings.name),
        "version": __version__,
        "settings": settings.to_document(),
        "halt": None,
        "fingerprint": {},
    }
    if not store.insert(store.campaigns, [record]):
        stored = store.settings()
        if "scheme" not in settings.model_fields_set:
            settings.scheme = stored.scheme
        if settings.to_document() != stored.to_document():
            if not owned:
                raise settings.error(
                    ("name",),
                    f"a campaign named {settings.name}, with other settings, is on this LaunchPad already. "
                    "Choose another name, or change that one from its own folder.",
                )
            _update(store, stored, settings)
    add_requests(store, requests)


def check_matches_imports(store: Store, settings: Settings) -> None:
    """Refuse to compute with settings other than those of the imported runs."""
    from buss_workflows.relax import fingerprint

    stored = store.record()["fingerprint"]
    expected = fingerprint.of_settings(settings.relax, settings.domain().lattice.species)
    if conflict := fingerprint.conflicts(expected, stored):
        keys = json.dumps(fingerprint.settings_for(stored, expected))
        raise settings.error(("relax",), f"{conflict} as in the energies so far. To match them, set {keys}.")


def _follows_the_imports(store: Store, settings: Settings) -> bool:
    """Whether every energy was imported, and nothing known of them contradicts the new settings."""
    from buss_workflows.relax import fingerprint

    expected = fingerprint.of_settings(settings.relax, settings.domain().lattice.species)
    own = store.count(state=_WITH_ENERGY, joined={"$exists": False})
    return not own and not fingerprint.conflicts(expected, store.record()["fingerprint"])


def _update(store: Store, stored: Settings, settings: Settings) -> None:
    for key in ("seed", "scheme"):
        if getattr(stored, key) != getattr(settings, key):
            message = f"the campaign began with {getattr(stored, key)}, and this cannot change. {_REMEDY}"
            raise settings.error((key,), message)
    if stored.domain().lattice != settings.domain().lattice:
        same = stored.lattice.structure == settings.lattice.structure
        message = f"the parent and its species cannot change in mid-campaign. {_REMEDY}"
        raise settings.error(("lattice", "sites" if same else "structure"), message)
    changes: dict[str, Any] = {"settings": settings.to_document()}
    before, after = stored.relax.meaning(), settings.relax.meaning()
    if before != after:
        key = next(key for key in ("engine", *before, *after) if before.get(key) != after.get(key))
        # Until there is an energy there is nothing to mix, so a first mistake can be corrected.
        if not store.count(state=_WITH_ENERGY):
            changes["fingerprint"] = {}
        elif not _follows_the_imports(store, settings):
            raise settings.error(
                ("relax", key),
                f"the energies so far were computed with {before.get(key)!r}, and a change would mix "
                f"energies of different meanings. {_REMEDY}",
            )
    store.campaigns.update_one(store.mine, {"$set": changes})
