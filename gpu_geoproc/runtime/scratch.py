"""Temporary files for what passes the memory budget."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRandom

from .errors import InputError, OutputError


def require_scratch(size: int, what: str, advice: str, margin: float = 1) -> None:
    """Refuse a size over `margin` times the temporary folder's free space."""
    with on_disk(what):
        if size / margin > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise InputError(
                f"{what} take about {size >> 20:,} MB, and the temporary folder has "
                f"{free >> 20:,} free. {advice}"
            )


def scratch_file(size: int, what: str, advice: str) -> BufferedRandom:
    """Of `size` zero bytes, and gone once it is closed. It is no memory map, on which a full disk
    would end the process.
    """
    require_scratch(size, what, advice)
    with on_disk(what):
        file = tempfile.TemporaryFile(prefix="gpu_geoproc-")  # noqa: SIM115
        file.truncate(size)
    return file


@contextmanager
def on_disk(what: str) -> Iterator[None]:
    """Goes round every use of such a file, since the disk may fill later."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{what} pass the memory budget, and cannot be kept in {tempfile.gettempdir()}: "
            f"{error.strerror}. Make room there, or raise GPU_GEOPROC_MEMORY_MB."
        ) from error
