"""One transaction on a SQLite file, which copies from finished GeoPackages attached to it.

It respects other programs' locks, works while QGIS has the file open, and is rolled back after a
crash. This module needs neither QGIS nor GDAL.
"""

from __future__ import annotations

import sqlite3
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from ...runtime.errors import CancelledError
from . import disk
from .commit import (
    SECONDS_BEFORE_REFUSING,
    SECONDS_TO_WAIT_WITH_A_RESULT,
    Cancelled,
    Change,
    ChangeOrder,
)

_STEPS_BETWEEN_CHECKS = 20_000

Connect = Callable[..., sqlite3.Connection]
Copy = Callable[[sqlite3.Connection, str], None]
"""A function that copies a layer in, from the database that is attached under the given name."""


def _alias(number: int) -> str:
    """Return the name under which the finished file of this number is attached."""
    return f"new_{number}"


class SqliteChange(Change):
    """A change that holds an exclusive transaction open from `prepare` until `commit`."""

    order = ChangeOrder.SQLITE
    is_reversible = False

    def __init__(self, file: Path, connect: Connect = sqlite3.connect) -> None:
        self.file = file
        self.title = str(file)
        self._connect = connect
        self._finished: list[Path] = []
        self._copies: list[Copy] = []
        self._lock = ExitStack()
        self._database: sqlite3.Connection | None = None

    def attach(self, finished: Path, copy: Copy) -> None:
        """Have the transaction attach a finished GeoPackage, and `copy` its layer in."""
        self._finished.append(finished)
        self._copies.append(copy)

    def change(self, database: sqlite3.Connection) -> None:
        """Copy every layer in. This runs inside the transaction."""
        for number, copy in enumerate(self._copies):
            copy(database, _alias(number))

    def prepare(self, cancelled: Cancelled, is_alone: bool) -> None:
        disk.require_writable_file(self.file)
        waiting = SECONDS_TO_WAIT_WITH_A_RESULT, cancelled
        try:
            self._database = database = self._lock.enter_context(
                _locked(self.file, self._connect, "EXCLUSIVE", *waiting, self._finished)
            )
            database.set_progress_handler(cancelled, _STEPS_BETWEEN_CHECKS)
            self.change(database)
            database.set_progress_handler(None, 0)
        except sqlite3.Error:
            if cancelled():
                raise CancelledError from None
            raise

    def file_growth(self) -> tuple[Path, int, int] | None:
        if self._database is None:
            return None
        pages, size = (
            self._database.execute(f"PRAGMA main.{name}").fetchone()[0]
            for name in ("page_count", "page_size")
        )
        # What is not written yet is in SQLite's cache of 2 MB. A few old pages change too.
        new_bytes = sum(file.stat().st_size for file in self._finished)
        return self.file, min(new_bytes, 2 << 20) + (64 << 10), pages * size

    def commit(self) -> None:
        if self._database:
            self._database.execute("COMMIT")

    def undo(self) -> None:
        self._lock.close()

    def finish(self) -> None:
        self._lock.close()


def trial_transaction(
    file: Path, connect: Connect = sqlite3.connect
) -> AbstractContextManager[sqlite3.Connection]:
    """Return a write transaction that will be rolled back.

    It fails if another program keeps the file locked for `SECONDS_BEFORE_REFUSING`.
    """
    return _locked(file, connect, "IMMEDIATE", SECONDS_BEFORE_REFUSING, lambda: False)


def _is_busy(error: sqlite3.OperationalError) -> bool:
    # Windows refuses to open a journal that another program is deleting, and SQLite reports that
    # as a fault of the disk. A file that another program holds for a moment is opened read-only.
    signs = ("locked", "disk I/O", "readonly") if sys.platform == "win32" else ("locked",)
    return any(sign in str(error) for sign in signs)


@contextmanager
def _locked(
    file: Path,
    connect: Connect,
    lock: str,
    seconds: float,
    cancelled: Cancelled,
    attached: Sequence[Path] = (),
) -> Iterator[sqlite3.Connection]:
    """Yield an open transaction, which is rolled back unless the caller commits it.

    While the file is busy, try again for so many `seconds`.
    """
    deadline = time.monotonic() + seconds
    while True:
        with ExitStack() as holding:
            try:
                database = connect(str(file), timeout=0.1, isolation_level=None)
                holding.callback(database.close)
                for number, other in enumerate(attached):
                    database.execute("ATTACH ? AS ?", [str(other), _alias(number)])
                database.execute(f"BEGIN {lock}")
                if attached:  # Only a write shows that the file was opened read-only.
                    (version,) = database.execute("PRAGMA main.user_version").fetchone()
                    database.execute(f"PRAGMA main.user_version = {version}")
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() > deadline or cancelled():
                    raise
                time.sleep(0.02)
                continue
            try:
                yield database
            finally:
                # After a failed write, only the next read makes SQLite play its journal back.
                database.set_progress_handler(None, 0)
                with suppress(sqlite3.Error):
                    database.rollback()
                    database.execute("SELECT count(*) FROM main.sqlite_master").fetchone()
            return
