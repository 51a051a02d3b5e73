"""Watch over a running VASP: stop it in time for the walltime, and find one that outlived its worker."""

import contextlib
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

STOPPED = "stopped-for-walltime"
_POLL = 0.25


def job_deadline() -> float | None:
    """When the SLURM job that this process is in will be killed, in seconds since the epoch."""
    job = os.environ.get("SLURM_JOB_ID")
    if job and shutil.which("squeue"):
        with contextlib.suppress(subprocess.TimeoutExpired):
            left = subprocess.run(
                ["squeue", "-h", "-j", job, "-o", "%L"], capture_output=True, text=True, timeout=60
            )
            if parts := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", left.stdout.strip()):
                days, hours, minutes, seconds = (int(part or 0) for part in parts.groups())
                return time.time() + ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    return float(end) if end.isdigit() and int(end) > 0 else None


def lacks_vtst(run: Path) -> bool:
    """Whether VASP got through an ionic step without printing the banner of the VTST tools."""
    if not (run / "OUTCAR").is_file():
        return False
    with open(run / "OUTCAR", "rb") as outcar:
        for line in outcar:
            if b"VTST" in line or b"LOOP+" in line:
                return b"VTST" not in line
    return False


def _written(path: Path) -> float:
    try:
        status = path.stat()
    except FileNotFoundError:
        return 0.0
    return status.st_mtime if status.st_size else 0.0


@contextlib.contextmanager
def watching(run: Path, stop_at: float | None, needs_vtst: bool = False) -> Iterator[None]:
    """Write a STOPCAR while two more ionic steps still fit before `stop_at`, or if FIRE cannot move the ions.

    custodian's WalltimeHandler looks only every five minutes, and counts from its own start, not the job's.
    """
    done = threading.Event()

    def watch() -> None:
        last, written, longest, unmoved = time.time(), _written(run / "CONTCAR"), 0.0, False
        while not done.wait(_POLL):
            now = time.time()
            if (stamp := _written(run / "CONTCAR")) > written:
                last, written, longest = now, stamp, max(longest, now - last)
                unmoved = needs_vtst and lacks_vtst(run)
            late = stop_at is not None and now + 2 * longest > stop_at
            if late:
                (run / STOPPED).touch()
            if (late or unmoved) and not (run / "STOPCAR").exists():
                (run / "STOPCAR").write_text("LSTOP = .TRUE.\n")

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def writers(run: Path) -> list[psutil.Process]:
    """This machine's processes that are running VASP in `run`. They outlive a worker that is killed."""
    folder, found = run.resolve(), []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.cwd() == str(folder) and any(
                file.path == str(folder / "vasp.out") and file.fd == 1 for file in process.open_files()
            ):
                found.append(process)
    return found


def await_orphans(run: Path, frozen_after: float) -> None:
    """Let a VASP that lost its worker finish, since its result is paid for. One that has frozen is killed."""
    while orphans := writers(run):
        if time.time() - (run / "vasp.out").stat().st_mtime > frozen_after:
            for process in orphans:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        psutil.wait_procs(orphans, timeout=2)
