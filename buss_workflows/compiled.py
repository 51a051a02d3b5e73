"""The decorator of every numba kernel: cached on disk, and free of the GIL so that threads scale."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import platformdirs

_BORROWED = ("compiled.py", "lattice/hermite.py", "montecarlo/bits.py")


@cache
def _cache_folder() -> str:
    # One folder per processor: nodes that share a file system would race on numba's file names.
    processor = llvm.get_host_cpu_name() + llvm.get_host_cpu_features().flatten()
    # numba watches only a kernel's own file, not the files whose code it takes in.
    borrowed = b"".join((Path(__file__).parent / name).read_bytes() for name in _BORROWED)
    root = numba.config.CACHE_DIR or platformdirs.user_cache_path("buss_workflows") / "kernels"
    return os.path.join(root, hashlib.sha1(processor.encode() + borrowed).hexdigest()[:12])


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`@kernel`, or `@kernel(fastmath=True)` with any option of `numba.njit`."""
    if function is None:
        return lambda function: kernel(function, **options)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()
    try:
        return numba.njit(function, **{"cache": True, "nogil": True, "error_model": "numpy", **options})
    finally:
        numba.config.CACHE_DIR = users_folder
