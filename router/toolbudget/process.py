"""Settings of a server's whole process that keep routing quick and memory low."""

import ctypes
import gc
import os
import platform
import sys

# How long a busy thread may keep the interpreter from the others. At the default 5 ms a request would crawl
# whenever tools are being indexed or counted.
_SWITCH_SECONDS = 0.0002
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def tune_process() -> None:
    """Call it before any thread starts and, if possible, before numpy is imported."""
    # A request's matrices are small, and idle BLAS threads spin on the cores that other requests need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(20_000, 20, 20)  # schemas are many small objects, and hold no cycles
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # or what one thread frees, another cannot use


def release_memory() -> None:
    """Give back what an upload or an old version of a registry took, which glibc would keep."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
