"""Keeps the bot's process from growing with each large file."""

import ctypes
import sys
from contextlib import suppress

LARGE_BYTES = 2**20
M_MMAP_THRESHOLD = -3


def expect_blocks_of(size: int) -> None:
    """Unless it is told otherwise, glibc keeps a freed large block for each thread that had one."""
    if size > LARGE_BYTES and sys.platform == "linux":
        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
