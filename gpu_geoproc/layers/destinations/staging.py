"""Files are written beside their destination and moved into place only when whole.

This module needs neither QGIS nor GDAL, so that it can be tested on Windows without them.
"""

from __future__ import annotations

import os
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

from ...runtime.errors import OutputError
from .write_errors import SCRATCH_PREFIX, UnplacedError, explained

_SWAP_PREFIX = ".replacing-"
_SECONDS_FOR_A_SWAP = 5.0
_HEADER_BYTES = 512


@contextmanager
def scratch_folder(destination: Path) -> Iterator[Path]:
    """A fresh folder beside the destination. After an `UnplacedError` it stays, under a plain
    name that the error gives."""
    # Not mkdtemp: on Windows its folder is private, and files keep those rights when they move.
    folder = destination.with_name(SCRATCH_PREFIX + secrets.token_hex(4))
    with explained(destination):
        folder.mkdir(parents=True)
    is_kept = False
    try:
        yield folder
    except UnplacedError as error:
        is_kept = True
        kept = _made_visible(folder, destination)
        raise OutputError(f"{error} The finished result is kept in {kept}.") from error
    finally:
        if not is_kept:
            shutil.rmtree(folder, ignore_errors=True)


def _made_visible(folder: Path, destination: Path) -> Path:
    names = (destination.with_name(f"{destination.stem}-result-{n}") for n in count(1))
    with suppress(OSError):
        return folder.rename(next(name for name in names if not name.exists()))
    return folder


def require_writable_folder(destination: Path) -> None:
    """Only trying tells, on a network share or under Windows's access lists."""
    with scratch_folder(nearest_folder(destination) / destination.name):
        pass


def require_ordinary(file: Path) -> None:
    if file.is_dir():
        raise OutputError(f"{file} is a folder, and is not replaced. Give another name.")
    if file.exists() and not file.is_file():
        raise OutputError(f"{file} is not an ordinary file. Give another name.")
    if file.exists() and not file.stat().st_mode & stat.S_IWUSR:
        raise OutputError(f"{file} is read-only. Allow writing, or give another name.")


def require_replaceable(file: Path) -> None:
    """On Windows, a program such as Excel lets nobody else write to a file that it has open."""
    require_ordinary(file)
    if os.name == "nt" and file.exists():
        with explained(file):
            file.open("r+b").close()


def move_into_place(
    written: Sequence[Path], destination: Path, judge: Callable[[], Sequence[Path]]
) -> bool:
    """The `written` files go into the destination's folder, and the old ones there go away.
    `judge` lists those once no other run can change them, and may refuse. In both lists the main
    file is first. If a step fails, those before it are undone. Returns whether any was replaced."""
    backups = _claim_swap_folder(destination)
    swap = _Swap(backups, {file.name.lower() for file in written})
    try:
        old = judge()
        swap.exchange([file for file in written if file.exists()], destination, old)
    except BaseException:
        swap.undo()
        shutil.rmtree(backups, ignore_errors=True)
        raise
    shutil.rmtree(backups, ignore_errors=True)
    return bool(old)


def require_no_swap(destination: Path) -> None:
    """Waits for another run to finish moving its files in."""
    folder = _swap_folder(destination)
    deadline = time.monotonic() + _SECONDS_FOR_A_SWAP
    while folder.exists():
        if time.monotonic() > deadline:
            with suppress(OSError):
                return folder.rmdir()  # It is empty, so its run was killed with nothing half done.
            raise OutputError(
                f"Another run is replacing {destination}, or was killed while it did. The old "
                f"files are in {folder}. Move them back or delete them, and remove that folder."
            )
        time.sleep(0.02)
    return None


def _swap_folder(destination: Path) -> Path:
    return destination.with_name(_SWAP_PREFIX + destination.name)


def _claim_swap_folder(destination: Path) -> Path:
    """It holds the old files during a swap. Only one run can make it, so it is the lock too."""
    while True:
        require_no_swap(destination)
        with suppress(FileExistsError):
            _swap_folder(destination).mkdir()
            return _swap_folder(destination)


class _Swap:
    """Windows neither moves nor deletes a file that QGIS has open, but lets it be written to.
    QGIS's own tools overwrite it then, and so do these."""

    def __init__(self, backups: Path, new_names: set[str]) -> None:
        self._backups, self._new_names = backups, new_names
        self._undoing: list[Callable[[], object]] = []

    def exchange(self, written: Sequence[Path], destination: Path, old: Sequence[Path]) -> None:
        if len(written) == 1 and set(old) <= {destination.with_name(written[0].name)}:
            with suppress(PermissionError):
                written[0].replace(destination.with_name(written[0].name))
                return
        # The main file leaves first and arrives last, so that old and new parts never open as one.
        for file in old:
            self._set_aside(file, is_main=file == destination)
        for file in reversed(written):
            self._bring_in(file, destination.with_name(file.name))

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
            raise OutputError(
                f"The old files could not be put back ({error}). They are in {self._backups}."
            ) from error


def _overwrite(file: Path, source: Path) -> None:
    """The header goes last, so that a file that is cut short does not open."""
    with source.open("rb") as new, file.open("r+b") as old:
        header = new.read(_HEADER_BYTES)
        old.truncate()
        old.seek(len(header))
        shutil.copyfileobj(new, old)
        old.seek(0)
        old.write(header)


def move_if_absent(file: Path, destination: Path) -> bool:
    """False, with nothing changed, if the name is taken or the file system cannot promise that it
    is free."""
    try:
        if os.name == "nt":
            file.rename(destination)
        else:  # There a rename would replace the destination.
            destination.hardlink_to(file)
    except OSError:
        return False
    return True


def nearest_folder(destination: Path) -> Path:
    folders = destination.absolute().parents
    return next((folder for folder in folders if folder.exists()), folders[-1])


def free_bytes(destination: Path) -> int:
    with explained(destination):
        return shutil.disk_usage(nearest_folder(destination)).free


def readable_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
