"""Temporary files for data that exceeds the memory budget."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRandom

from .errors import InputError, OutputError


def require_scratch(size: int, what: str, advice: str, margin: float = 1) -> None:
    """Refuse `size` bytes if that is over `margin` times the temporary folder's free space.

    `what` names the data in the plural, and `advice` ends the message.
    """
    with explaining_disk_errors(what):
        if size / margin > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise InputError(
                f"{what} take about {size >> 20:,} MB, and the temporary folder has "
                f"{free >> 20:,} free. {advice}"
            )


def scratch_file(size: int, what: str, advice: str) -> BufferedRandom:
    """Open a temporary file of `size` zero bytes, which is deleted when it is closed.

    It is not a memory map, because a full disk would then end the process.
    """
    require_scratch(size, what, advice)
    with explaining_disk_errors(what):
        file = tempfile.TemporaryFile(prefix="gpu_geoproc-")  # noqa: SIM115
        file.truncate(size)
    return file


@contextmanager
def explaining_disk_errors(what: str) -> Iterator[None]:
    """Turn an OSError from a scratch file into advice. Wrap every use: the disk may fill later."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{what} pass the memory budget, and cannot be kept in {tempfile.gettempdir()}: "
            f"{error.strerror}. Make room there, or raise GPU_GEOPROC_MEMORY_MB."
        ) from error
