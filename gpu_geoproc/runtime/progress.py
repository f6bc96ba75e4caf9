"""Carries messages, progress and cancelling between a job and whoever started it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from .errors import CancelledError

_log = logging.getLogger("gpu_geoproc")


@dataclass
class PieceState:
    """The link between a running piece and its runner: whether to stop, and the share done."""

    should_stop: Callable[[], bool]
    done: float = 0.0


running_piece: ContextVar[PieceState | None] = ContextVar("running_piece", default=None)


def checkpoint(done: float = 0.0) -> None:
    """Raise CancelledError if the run should stop, and record the piece's share done, if known.

    Long loops call this, so that cancelling and the progress bar do not wait for a whole piece.
    """
    if state := running_piece.get():
        state.done = max(state.done, done)
        if state.should_stop():
            raise CancelledError


@contextmanager
def cancellable(should_stop: Callable[[], bool]) -> Iterator[None]:
    """Make `checkpoint` work on the calling thread too, where inputs are prepared and indexed."""
    token = running_piece.set(PieceState(should_stop))
    try:
        yield
    finally:
        running_piece.reset(token)


class Monitor:
    """Receives a job's messages and progress, and can cancel it.

    This class logs to the `gpu_geoproc` logger. Subclass it to show progress or to cancel.
    """

    def info(self, message: str) -> None:
        """Report a fact about the run, such as the back end that was chosen."""
        _log.info(message)

    def warn(self, message: str) -> None:
        """Report something that the user should check, such as skipped features."""
        _log.warning(message)

    def progress(self, fraction: float) -> None:
        """Report the share of the work that is done. It rises from 0 to 1, and never falls."""

    def cancelled(self) -> bool:
        """Return True to stop the job with `CancelledError`. Several threads may call this."""
        return False


def readable_time(seconds: float) -> str:
    """Format an estimated duration roughly, as in "3 hours"."""
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,.0f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 1.5 else "a second"
