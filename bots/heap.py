"""Keeps the process from holding on to memory that it has freed."""

import ctypes
import sys
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
GLIBC_OPTIONS = {
    M_ARENA_MAX: 1,  # By default each thread gets a heap of its own, and cannot reuse what another has freed.
    M_MMAP_THRESHOLD: 2**20,  # A block of this size goes back to the system as soon as it is freed.
    M_TRIM_THRESHOLD: 2**22,  # With less to spare, the heap would shrink and grow again in every turn.
}


def keep_heap_small() -> None:
    """Call it before any thread starts."""
    for option, value in GLIBC_OPTIONS.items():
        _call_glibc("mallopt", option, value)


def return_freed_memory() -> None:
    """By itself, glibc returns only the heap's end, so one small block there keeps all that lies below."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries may lack the function.
            getattr(ctypes.CDLL(None), function)(*arguments)
