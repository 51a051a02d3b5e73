"""The database behind a `my_launchpad.yaml`, opened without FireWorks and without showing its password."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pymongo import MongoClient
from pymongo.database import Database
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure

from buss_workflows.campaign.yaml_file import YamlFile
from buss_workflows.errors import InputError, SetupError

_KEYS = (
    "host", "port", "name", "username", "password", "authsource", "uri_mode", "mongoclient_kwargs",
    "logdir", "strm_lvl", "user_indices", "wf_user_indices",
)  # fmt: skip
_REFUSED = (13, 18)  # MongoDB's codes for "unauthorized" and "authentication failed"
TIMEOUT_MS = 10_000


class DatabaseAway(SetupError):
    """The server does not answer."""


def read_launchpad(path: str | Path) -> dict[str, Any]:
    """The file's keys, with FireWorks' defaults. Like FireWorks, this ignores keys that it does not know."""
    file = YamlFile(path)
    keys = {key: value for key, value in file.data.items() if key in _KEYS and value is not None}
    if not isinstance(keys.get("host"), str):
        raise file.error(("host",), "a LaunchPad file names its server; see my_launchpad.yaml.example.")
    if not isinstance(keys.get("mongoclient_kwargs", {}), dict):
        raise file.error(("mongoclient_kwargs",), "expected a block of `key: value` settings.")
    if keys.get("uri_mode"):
        if "name" not in keys:
            raise file.error(("uri_mode",), "FireWorks also needs the database's name; add `name:`.")
        return keys
    if not isinstance(keys.get("port", 27017), int):
        raise file.error(("port",), "should be a whole number.")
    for key in ("name", "username", "password"):
        if not isinstance(keys.get(key, ""), str):
            raise file.error((key,), "should be text; put it in quotes.")
    return {"port": 27017, "name": "fireworks", **keys}


def client_options(launchpad: dict[str, Any]) -> dict[str, Any]:
    """The user's own, on top of journaled writes and a quick answer when the server is away."""
    options = {"journal": True, "serverSelectionTimeoutMS": TIMEOUT_MS}
    return {**options, **launchpad.get("mongoclient_kwargs", {})}


@contextlib.contextmanager
def connect(launchpad: dict[str, Any], place: object) -> Iterator[Database]:
    """The database. Losing it inside the block is an error that names `place`."""
    options = client_options(launchpad)
    if not launchpad.get("uri_mode"):
        options |= {key: launchpad.get(key) for key in ("port", "username", "password")}
        options["authSource"] = launchpad.get("authsource") or launchpad["name"]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            client: MongoClient = MongoClient(launchpad["host"], **options)
        database = client[launchpad["name"]]
    except OSError as error:
        raise InputError(f"{place}: a TLS file cannot be read ({error.strerror}).") from None
    except Exception:  # pymongo's message may quote the URI
        raise InputError(
            f"{place}: MongoDB's client refuses the host, the name or mongoclient_kwargs; check them. "
            "In a URI, special characters of a password need percent-encoding."
        ) from None
    with client:
        try:
            yield database
        except (ConnectionFailure, ConfigurationError) as error:
            cause = str(error).split(" (configured")[0].split(", Timeout")[0]
            raise DatabaseAway(
                f"{place}: the database does not answer ({cause}); check host, port and TLS. "
                "Finished calculations stay on disk until `buss recover` collects them."
            ) from None
        except OperationFailure as error:
            if error.code not in _REFUSED:
                raise
            raise SetupError(
                f"{place}: the database refused this user; check username, password and authsource, "
                f"and that the user has the readWrite role on {launchpad['name']}."
            ) from None
