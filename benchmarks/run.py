"""Runs benchmarks and writes their tables into docs/benchmarks.md.

`python benchmarks/run.py` runs those of that page; names, such as `monte_carlo`, select among them. The other
scripts here print their tables, which stand on the page of their topic.
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"


def main():
    names = re.findall(r"<!-- (\w+)\.py -->", PAGE.read_text(encoding="utf-8"))
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"{', '.join(unknown)}: choose from {', '.join(names)}.")
    for name in sys.argv[1:] or names:
        tables = subprocess.check_output([sys.executable, HERE / f"{name}.py"], text=True).strip()
        print(tables, flush=True)
        before, marker, rest = PAGE.read_text(encoding="utf-8").partition(f"<!-- {name}.py -->")
        PAGE.write_text(
            f"{before}{marker}\n\n{tables}\n\n{rest[rest.index('<!-- end -->') :]}", encoding="utf-8"
        )


if __name__ == "__main__":
    main()
