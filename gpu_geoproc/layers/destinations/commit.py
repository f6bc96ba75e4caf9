"""Puts all of a run's outputs in their places together, or none of them.

Finished outputs wait until the run ends. Every change is then made in a way that can be undone: old
files are set aside, and a database holds its transaction open. Only when all have got that far are
the transactions committed and the old files removed. If one commit fails after another has
succeeded, the error names the outputs that were changed. This module needs neither QGIS nor GDAL.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from enum import IntEnum
from itertools import count
from pathlib import Path
from typing import TypeVar, cast

from ...runtime.errors import CancelledError, OutputError
from . import disk
from .write_errors import HalfDoneError, UnplacedError, explained

Cancelled = Callable[[], bool]
# How long another program's lock on a database is waited for, before any work and after it.
SECONDS_BEFORE_REFUSING = 2
SECONDS_TO_WAIT_WITH_A_RESULT = 60


class ChangeOrder(IntEnum):
    """The order in which changes are prepared. Waits for locks come before any file moves."""

    APPEND = 0
    OTHER_PROVIDER = 1
    SERVER = 2
    SQLITE = 3
    FILES = 4


class Change:
    """What one run does to one dataset or database, as a participant in a two-phase commit."""

    order: ChangeOrder
    title: str
    """The destination, as messages name it."""
    is_reversible = True
    """Whether `prepare` makes the whole change. If not, `commit` is called, and cannot be
    undone."""

    def prepare(self, cancelled: Cancelled, is_alone: bool) -> None:
        """Do all that can be undone.

        If this is the run's only change (`is_alone`), it need not be ready to undo a success.
        """

    def file_growth(self) -> tuple[Path, int, int] | None:
        """Say how a file will grow at `commit`, or return None if that writes to no file.

        The three values are the file, the most bytes of disk that it still needs, and its final
        size.
        """
        return None

    def commit(self) -> None:
        """Take the step that cannot be undone, which should be too small to fail."""

    def undo(self) -> None:
        """Put the destination back as it was, even if `prepare` failed halfway."""

    def finish(self) -> None:
        """Tidy up after every change is committed. This must not fail."""

    def keep(self) -> list[str]:
        """Save what waits outside a scratch folder and could not be placed, and say where."""
        return []

    def discard(self) -> None:
        """Remove what still waits outside a scratch folder."""


ChangeT = TypeVar("ChangeT", bound=Change)


class Commit:
    """The changes of one run, which `apply` makes together.

    As a context manager, it removes at the end whatever has not taken its place. After an
    `UnplacedError` it keeps the finished results instead, and says where they are.
    """

    def __init__(self, cancelled: Cancelled) -> None:
        self._cancelled = cancelled
        self._changes: dict[Hashable, Change] = {}
        self._waiting: dict[Path, Path] = {}

    def add(self, key: Hashable, change: ChangeT) -> ChangeT:
        """Return the change that this run makes to `key`, which is the given one if it is first."""
        return cast(ChangeT, self._changes.setdefault(key, change))

    def hold(self, folder: Path, destination: Path) -> None:
        """Take over a scratch folder with a finished result, to remove or keep it at the end."""
        self._waiting[folder] = destination

    def __enter__(self) -> Commit:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, UnplacedError) and (kept := self._keep()):
            raise OutputError(f"{error} The finished result is kept in {kept}.") from error
        for change in self._changes.values():
            change.discard()
        for folder in self._waiting:
            shutil.rmtree(folder, ignore_errors=True)

    def apply(self) -> None:
        """Prepare every change and then commit them, or undo them on a failure or a cancel.

        A failure is raised as `UnplacedError`, so that the finished results are kept.
        """
        # Runs that want the same locks take them in the same order, so none waits for ever.
        changes = sorted(self._changes.values(), key=lambda change: (change.order, change.title))
        committed: list[Change] = []
        try:
            with ExitStack() as undoing:
                for change in changes:
                    self._check_cancelled()
                    undoing.callback(_undo, change, committed)
                    with explained(change.title):
                        change.prepare(self._cancelled, is_alone=len(changes) == 1)
                # A lone change to files may be final already, and then a cancel has come too late.
                if len(changes) > 1 or any(not change.is_reversible for change in changes):
                    self._check_cancelled()
                for change in _irreversible_by_risk(changes):
                    with explained(change.title):
                        change.commit()
                    committed.append(change)
                undoing.pop_all()
        except HalfDoneError as error:
            raise UnplacedError(str(error)) from error
        except OutputError as error:
            raise UnplacedError(f"{error}{_outcome(changes, committed)}") from error
        for change in changes:
            change.finish()

    def _check_cancelled(self) -> None:
        if self._cancelled():
            raise CancelledError

    def _keep(self) -> str:
        """Give the waiting results visible names, and return where they are.

        Results for one folder are gathered in one subfolder, unless their files' names clash.
        """
        gathered: dict[Path, Path] = {}
        places = [place for change in self._changes.values() for place in change.keep()]
        for folder, destination in self._waiting.items():
            if folder.parent not in gathered or not _merged(folder, gathered[folder.parent]):
                gathered[folder.parent] = _made_visible(folder, destination)
                places.append(str(gathered[folder.parent]))
        return " and ".join(places)


def _undo(change: Change, committed: list[Change]) -> None:
    if change in committed and not change.is_reversible:
        change.finish()
    else:
        change.undo()


def _irreversible_by_risk(changes: list[Change]) -> list[Change]:
    """Return the changes that cannot be undone, with the likeliest to fail first.

    A failure of the first is harmless, so the disk space that the others need is checked now.
    """
    final = [change for change in changes if not change.is_reversible]
    if len(final) < 2:
        return final
    growths = {change: file_growth for change in final if (file_growth := change.file_growth())}
    needed = sum(unwritten for _, unwritten, _ in growths.values())
    for file, _, _ in growths.values():
        if disk.free_bytes(file) < needed:
            raise OutputError(f"Cannot write {file}: the disk is full. Make room on it.")
    # If the largest file stays within the file system's limit on sizes, so do the others.
    files = sorted(growths, key=lambda change: -growths[change][2])
    return [*(change for change in final if change not in growths), *files]


def _outcome(changes: list[Change], committed: list[Change]) -> str:
    """Return the sentence that tells the user which outputs a failed commit has changed."""
    if committed:
        return f" Only {' and '.join(change.title for change in committed)} took the new result."
    return " No output was changed." if len(changes) > 1 else ""


def _merged(folder: Path, other: Path) -> bool:
    """Move a folder's files into the other, and return whether the folder is now gone.

    Nothing moves if any of the names is taken there.
    """
    try:
        files = list(folder.iterdir())
        if any((other / file.name).exists() for file in files):
            return False
        for file in files:
            file.rename(other / file.name)
        folder.rmdir()
    except OSError:
        return False
    return True


def _made_visible(folder: Path, destination: Path) -> Path:
    """Rename a hidden scratch folder to NAME-result-N if possible, and return its path."""
    names = (destination.with_name(f"{destination.stem}-result-{n}") for n in count(1))
    try:
        return folder.rename(next(name for name in names if not name.exists()))
    except OSError:
        return folder
