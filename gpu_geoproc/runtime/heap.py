"""Gives freed memory back to the system."""

from __future__ import annotations

import ctypes
import platform


def trim() -> None:
    """Release glibc's free heap memory to the system.

    glibc keeps what a thread has freed for that thread alone, and the next run has another thread.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
