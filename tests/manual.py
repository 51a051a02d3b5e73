"""Runs the commands and code of a manual page, as a reader would.

Blocks fenced as `bash` or `python` run in order, in one folder, and the Python blocks share their variables.
Commands that need an install, a cluster or hours are fenced as `sh`; they are checked against `--help` instead.
"""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def blocks(page, *languages):
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


def run_page(page, folder, shorten=None, variables=None):
    """`shorten` maps text of the page to what makes its runs brief. Returns the variables and the commands' output."""
    variables, output = dict(variables or {}), ""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in blocks(page, "bash", "python"):
        for old, new in (shorten or {}).items():
            code = code.replace(old, new)
        if language == "python":
            with contextlib.chdir(folder):
                exec(compile(code, page, "exec"), variables)
        else:
            done = subprocess.run(
                ["bash", "-ec", code], cwd=folder, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
            output += done.stdout
    return variables, output
