"""The private MongoDB of a campaign folder. It runs while any command uses it."""

import contextlib
import fcntl
import json
import os
import shutil
import socket
import stat
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import psutil

from buss_workflows.campaign.files import read_record, write_record, write_whole
from buss_workflows.campaign.mongod import find_mongod
from buss_workflows.errors import SetupError

DATABASE = "buss"
START_SECONDS = 300  # replaying the journal of a large campaign on a slow disk
BIND_SECONDS = 20  # a server makes its socket before it replays anything
MAX_SOCKET_FOLDER = 60  # a socket's path has about 100 bytes


class PrivateServer:
    """`with PrivateServer(folder)` starts or joins it. The last user to leave stops it, unless it is kept.

    Users hold a shared lock, which the system releases even after `kill -9`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.data = self.folder / "db"
        self.launchpad_file = self.folder / "my_launchpad.yaml"
        self.db_file = self.folder / "db.json"
        self._record = self.folder / "server.json"
        self._kept = self.folder / "server.keep"
        self._found: psutil.Process | None = None
        self._child: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        self.folder.mkdir(exist_ok=True)
        self.data.mkdir(mode=0o700, exist_ok=True)
        with self._turn(), contextlib.ExitStack() as undo:
            self._use = undo.enter_context(open(self.folder / "server.users", "a+"))
            fcntl.flock(self._use, fcntl.LOCK_SH)
            self._start()
            undo.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        if not self.data.is_dir():  # the folder was deleted under us
            self._use.close()
            return
        with self._turn(), self._use, contextlib.suppress(BlockingIOError):
            fcntl.flock(self._use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not self._kept.exists():
                self._stop()

    @property
    def launchpad(self) -> dict[str, Any]:
        """The keys of a `my_launchpad.yaml` for this server."""
        path = read_record(self._record)["socket"]
        uri = f"mongodb://{quote(path, safe='')}/{DATABASE}?journal=true"
        return {"host": uri, "name": DATABASE, "uri_mode": True}

    def keep(self, running: bool) -> None:
        """Whether the server outlives its users."""
        if running:
            self._kept.touch()
        else:
            self._kept.unlink(missing_ok=True)

    def revive(self) -> bool:
        """Start the server again if it has died, and say whether it had."""
        if (process := self.process()) and not self._lost_its_socket(process):
            return False
        with self._turn():
            self._start()
        return True

    @contextlib.contextmanager
    def guarded(self, report: Callable[[str], None]) -> Iterator[None]:
        """Revive the server whenever it dies, even while the caller is waiting for its answer."""
        done = threading.Event()

        def guard() -> None:
            while not done.wait(0.2):
                try:
                    if self.revive():
                        report("The private MongoDB had stopped, and was started again.")
                except (SetupError, OSError) as error:
                    report(str(error))
                    done.wait(30)

        thread = threading.Thread(target=guard, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def process(self) -> psutil.Process | None:
        """The mongod of this folder. Its lock file names it too late to keep a rival from taking its socket."""
        if self._child:
            self._child.poll()
        for candidates in (filter(None, [self._found]), psutil.process_iter()):
            for process in candidates:
                with contextlib.suppress(psutil.Error):
                    if ("--dbpath", str(self.data)) in pairwise(process.cmdline()):
                        self._found = process
                        return process
        return None

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with open(self.folder / "server.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _start(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        starts = 0
        while True:
            record = read_record(self._record)
            if process := self.process():
                with socket.socket(socket.AF_UNIX) as probe:
                    if probe.connect_ex(record.get("socket", "")) == 0:
                        return
                if self._lost_its_socket(process):
                    self._stop()
            elif self._child is None or self._child.returncode is not None:
                # A start can lose to a server that is still dying.
                if starts == 3:
                    raise SetupError(self._failure(record))
                time.sleep(0.3 * starts)
                starts += 1
                self._spawn(record)
            if time.monotonic() > deadline:
                raise SetupError(self._failure(record))
            time.sleep(0.02)

    def _spawn(self, record: dict[str, Any]) -> None:
        here = socket.gethostname()
        if record.get("host", here) != here and self._is_open_elsewhere():
            raise SetupError(
                f"The database in {self.data} is open on {record['host']}; run this command there. "
                f"If no server runs there any more, delete {self.data / 'mongod.lock'}."
            )
        program, series = find_mongod(record.get("series") if any(self.data.iterdir()) else None)
        sockets = Path(record.get("socket", "")).parent
        if record.get("data") == str(self.data):
            with contextlib.suppress(OSError):  # the same address again, for the clients that hold it
                sockets.mkdir(mode=0o700)
        if record.get("data") != str(self.data) or not _is_private(sockets):
            short = len(os.fsencode(tempfile.gettempdir())) < MAX_SOCKET_FOLDER
            sockets = Path(tempfile.mkdtemp(prefix="buss-", dir=None if short else "/tmp"))
        path = sockets / "db.sock"
        write_record(
            self._record, {"series": series, "socket": str(path), "data": str(self.data), "host": here}
        )
        write_whole(self.launchpad_file, json.dumps(self.launchpad, indent=1) + "\n", 0o600)
        tasks = {"host_uri": self.launchpad["host"], "database": DATABASE, "collection": "tasks"}
        write_whole(self.db_file, json.dumps(tasks, indent=1) + "\n", 0o600)
        options = {
            "dbpath": self.data,
            "bind_ip": path,
            "unixSocketPrefix": sockets,
            "wiredTigerCacheSizeGB": 0.25,
            "wiredTigerEngineConfigString": "log=(prealloc=false,file_max=10MB)",
            "setParameter": "diagnosticDataCollectionEnabled=false",
        }
        command = [
            str(program),
            "--quiet",
            *(word for key, v in options.items() for word in (f"--{key}", str(v))),
        ]
        with open(self.folder / "mongod.log", "wb") as log:
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", start_new_session=True
            )

    def _lost_its_socket(self, process: psutil.Process) -> bool:
        """A cleaner of /tmp removes it in the course of a long campaign."""
        gone = not os.path.exists(read_record(self._record).get("socket", ""))
        try:
            return gone and time.time() - process.create_time() > BIND_SECONDS
        except psutil.Error:
            return False

    def _is_open_elsewhere(self) -> bool:
        lock = self.data / "mongod.lock"
        return lock.exists() and lock.stat().st_size > 0

    def _stop(self) -> None:
        if process := self.process():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
                while process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)
            if self._child and self._child.pid == process.pid:
                self._child.wait()
        record = read_record(self._record)
        sockets = Path(record.get("socket", "")).parent
        if record.get("data") == str(self.data) and _is_private(sockets):
            shutil.rmtree(sockets)

    def _failure(self, record: dict[str, Any]) -> str:
        log = self.folder / "mongod.log"
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        severe = [line for line in lines if '"s":"E"' in line or '"s":"F"' in line] or lines[-1:]
        return f"The private MongoDB {record.get('series')} did not start; see {log}. {''.join(severe[:1])[:500]}"


def _is_private(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except OSError:
        return False
    ours = folder.name.startswith("buss-") and status.st_uid == os.getuid()
    return ours and status.st_mode == stat.S_IFDIR | 0o700
