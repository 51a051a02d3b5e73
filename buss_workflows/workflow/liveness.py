"""Whether a job is still alive. The answer is "no" only on evidence, or after a long silence."""

import contextlib
import getpass
import os
import re
import socket
import subprocess
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import psutil

from buss_workflows.campaign.store import Document, now

BEAT_SECONDS = 60
SILENCE_SECONDS = 3600
FOLDER_VARIABLE = "BUSS_RUN_FOLDER"  # marks the programs that a relaxation starts


def this_process() -> Document:
    return {
        "host": socket.gethostname(),
        "user": getpass.getuser(),
        "pid": os.getpid(),
        "born": _born(psutil.Process()),
        "job": os.environ.get("SLURM_JOB_ID"),
        "cluster": os.environ.get("SLURM_CLUSTER_NAME"),
    }


def _born(process: psutil.Process) -> float:
    """Seconds after boot, which tell two processes of one id apart even if the clock is set."""
    return process.create_time() - psutil.boot_time()


def _ask(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def _last_write(folder: str) -> datetime | None:
    times = []
    with contextlib.suppress(OSError):
        for path in Path(folder).rglob("*"):
            with contextlib.suppress(OSError):
                times.append(path.stat().st_mtime)
    return datetime.fromtimestamp(max(times), UTC) if times else None


def last_sign(attempt: Document, launch: Document | None) -> datetime:
    """When a try at a structure last showed life, in the database or in its folder."""
    beat = (launch or {}).get("buss_beat")
    signs = [attempt["started"], beat and beat.replace(tzinfo=UTC), _last_write(attempt["folder"])]
    return max(sign for sign in signs if sign)


def leftovers(attempt: Document) -> list[psutil.Process]:
    """The programs of a try that have outlived their rocket on this machine."""
    if attempt["process"]["host"] != socket.gethostname():
        return []
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(FOLDER_VARIABLE) == attempt["folder"]:
                found.append(process)
    return found


class Observer:
    """One look at the machine and the queue. Make it after reading the jobs that it is asked about."""

    def __init__(self, silence: float = SILENCE_SECONDS) -> None:
        self.silence = silence

    @cached_property
    def _queue(self) -> dict[str, str] | None:
        answer = _ask("squeue", "--all", "--noheader", "--format=%A %T")
        return None if answer is None else dict(re.findall(r"^(\d+) (\S+)", answer, re.MULTILINE))

    @cached_property
    def _cluster(self) -> str | None:
        match = re.search(r"^ClusterName\s*=\s*(\S+)", _ask("scontrol", "show", "config") or "", re.MULTILINE)
        return match[1] if match else None

    def queued(self, job: str) -> bool | None:
        """Whether SLURM has this job; None where it cannot be asked."""
        return None if self._queue is None else job in self._queue

    def running(self, process: Document) -> bool | None:
        """None where neither this machine nor its queue can tell."""
        if process["host"] == socket.gethostname():
            try:
                found = psutil.Process(process["pid"])
                return abs(_born(found) - process["born"]) < 2 and found.status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                # Other users' processes can be hidden.
                return False if process["user"] == getpass.getuser() else None
            except psutil.AccessDenied:
                return None
        ours = process["job"] and process["user"] == getpass.getuser() and process["cluster"] == self._cluster
        if ours and self._queue is not None:
            return self._queue.get(process["job"], "PENDING") != "PENDING"  # a requeued job starts afresh
        return None

    def silent(self, since: datetime) -> bool:
        return (now() - since.replace(tzinfo=UTC)).total_seconds() > self.silence

    def alive(self, attempt: Document, launch: Document | None) -> bool:
        """Whether a try at a structure is still computing."""
        # Only the rocket itself ends a launch with an action; `lpad detect_lostruns` does not.
        running = False if launch and launch.get("action") else self.running(attempt["process"])
        if running or (running is False and not leftovers(attempt)):
            return running
        return not self.silent(last_sign(attempt, launch))
