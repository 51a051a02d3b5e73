"""The `mongod` program: from PATH, or installed once into the user's cache."""

import asyncio
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from buss_workflows.errors import SetupError

SERIES = "8.0"  # a long-term release


def find_mongod(series: str | None = None) -> tuple[Path, str]:
    """A `mongod` and its series. Data files belong to one series, so existing ones ask for theirs."""
    if found := shutil.which("mongod"):
        answer = subprocess.run([found, "--version"], capture_output=True, text=True, check=False)
        version = re.search(r"db version v(\d+\.\d+)", answer.stdout)
        if version and series in (None, version[1]):
            return Path(found), version[1]
    series = series or SERIES
    prefix = user_cache_path("buss_workflows") / f"mongodb-{series}"
    complete = prefix / ".installed"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not complete.exists():
                _install(series, prefix)
                complete.touch()
    return prefix / "bin" / "mongod", series


def _install(series: str, prefix: Path) -> None:
    print(f"Installing MongoDB {series} from conda-forge into {prefix}, once.", file=sys.stderr, flush=True)
    shutil.rmtree(prefix, ignore_errors=True)

    async def solve_and_install() -> None:
        from rattler import VirtualPackage, install, solve

        records = await solve(
            ["conda-forge"], [f"mongodb {series}.*"], virtual_packages=VirtualPackage.detect()
        )
        await install(records, prefix, show_progress=sys.stderr.isatty())

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        raise SetupError(
            f"MongoDB {series} could not be installed from conda-forge ({error}). "
            "Put a mongod on PATH, or use your own server with -l my_launchpad.yaml."
        ) from None
