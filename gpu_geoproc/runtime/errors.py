"""The errors a user can act on. Each message names the cause and the fix."""

from __future__ import annotations


class GeoprocError(Exception):
    """The base of all errors whose message is shown to the user as it is, without a traceback."""


class InputError(GeoprocError, ValueError):
    """The data or an option cannot be used."""


class OutputError(GeoprocError):
    """The result cannot be written."""


class BackendError(GeoprocError):
    """The GPU or the cluster that was asked for cannot do the work."""


class CancelledError(GeoprocError):
    """The run was stopped because its monitor's `cancelled` returned true."""

    def __init__(self, message: str = "Cancelled. Unfinished files were discarded.") -> None:
        super().__init__(message)
