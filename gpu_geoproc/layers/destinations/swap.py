"""Exchanges a dataset's files for finished ones, and can put them back.

This module needs neither QGIS nor GDAL, so that it can be tested on Windows without them.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...runtime.errors import OutputError
from .commit import Cancelled, Change, ChangeOrder
from .write_errors import HalfDoneError

_SWAP_PREFIX = ".replacing-"
_SECONDS_FOR_A_SWAP = 5.0
_HEADER_BYTES = 512


class FileSwap(Change):
    """Replaces a dataset's old files by the `written` ones, and keeps backups until the end.

    `check_old_files` is called once no other run can change the old files. It lists them, or raises
    if they may not be replaced. The main file comes first in both lists.

    Windows neither moves nor deletes a file that QGIS has open, but lets it be written to. QGIS's
    own tools overwrite it then, and so does this.
    """

    order = ChangeOrder.FILES

    def __init__(
        self,
        written: Sequence[Path],
        destination: Path,
        check_old_files: Callable[[], Sequence[Path]],
    ) -> None:
        self.title = str(destination)
        self._written = written
        self._destination = destination
        self._check_old_files = check_old_files
        self._new_names = {file.name.lower() for file in written}
        self._backups = _swap_folder(destination)
        self._has_lock = False
        self._undoing: list[Callable[[], object]] = []

    def prepare(self, cancelled: Cancelled, is_alone: bool) -> None:
        _claim_swap_folder(self._destination)
        self._has_lock = True
        old = self._check_old_files()
        written = [file for file in self._written if file.exists()]
        places = [self._destination.with_name(file.name) for file in written]
        # One rename is atomic even if QGIS is killed, but it leaves nothing to put back.
        if is_alone and len(written) == 1 and set(old) <= set(places):
            with suppress(PermissionError):
                written[0].replace(places[0])
                return
        # The main file leaves first and arrives last, so that old and new parts never open as one.
        for file in old:
            self._set_aside(file, is_main=file == self._destination)
        for file, place in zip(reversed(written), reversed(places), strict=True):
            self._bring_in(file, place)

    def _set_aside(self, file: Path, is_main: bool) -> None:
        backup = self._backups / file.name
        try:
            file.replace(backup)
        except PermissionError:
            if is_main and file.name.lower() not in self._new_names:
                raise
            shutil.copyfile(file, backup)
            with file.open("r+b") as opened:
                self._undoing.append(partial(_overwrite, file, backup))
                opened.truncate()
        else:
            self._undoing.append(partial(backup.replace, file))

    def _bring_in(self, file: Path, place: Path) -> None:
        try:
            file.replace(place)
        except PermissionError:
            _overwrite(place, file)
        else:
            self._undoing.append(partial(place.replace, file))

    def undo(self) -> None:
        try:
            for step in reversed(self._undoing):
                step()
        except OSError as error:
            raise HalfDoneError(
                f"The old files could not be put back ({error}). They are in {self._backups}."
            ) from error
        self.finish()

    def finish(self) -> None:
        if self._has_lock:
            shutil.rmtree(self._backups, ignore_errors=True)


def require_no_swap(destination: Path) -> None:
    """Wait a few seconds for another run to finish moving its files in, and then refuse."""
    folder = _swap_folder(destination)
    deadline = time.monotonic() + _SECONDS_FOR_A_SWAP
    while folder.exists():
        if time.monotonic() > deadline:
            with suppress(OSError):
                folder.rmdir()  # It is empty, so its run was killed with nothing half done.
                return
            raise OutputError(
                f"Another run is replacing {destination}, or was killed while it did. The old "
                f"files are in {folder}. Move them back or delete them, and remove that folder."
            )
        time.sleep(0.02)


def _swap_folder(destination: Path) -> Path:
    return destination.with_name(_SWAP_PREFIX + destination.name)


def _claim_swap_folder(destination: Path) -> None:
    """Make the folder for the old files. Only one run can make it, so it is the lock too."""
    while True:
        require_no_swap(destination)
        with suppress(FileExistsError):
            _swap_folder(destination).mkdir()
            return


def _overwrite(file: Path, source: Path) -> None:
    """Copy `source` into an existing file, header last, so that a partial copy does not open."""
    with source.open("rb") as new, file.open("r+b") as old:
        header = new.read(_HEADER_BYTES)
        old.truncate()
        old.seek(len(header))
        shutil.copyfileobj(new, old)
        old.seek(0)
        old.write(header)


def move_if_absent(file: Path, destination: Path) -> bool:
    """Put a file at a destination that does not exist, atomically, and return whether it worked.

    Nothing changes if the name is taken, or if the file system cannot promise that it is free.
    Except on Windows this makes a hard link, so the old name stays too.
    """
    try:
        if os.name == "nt":
            file.rename(destination)
        else:  # On POSIX a rename would replace the destination.
            destination.hardlink_to(file)
    except OSError:
        return False
    return True
