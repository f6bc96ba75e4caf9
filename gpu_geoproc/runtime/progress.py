"""How a job talks to whoever started it: messages, progress and cancelling."""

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
    should_stop: Callable[[], bool]
    done: float = 0.0


running_piece: ContextVar[PieceState | None] = ContextVar("running_piece", default=None)


def checkpoint(done: float = 0.0) -> None:
    """Long loops inside a piece call this, with the share they have done if they know it, so that
    cancelling and the progress bar do not wait for the piece.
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
    """Logs to the `gpu_geoproc` logger. Subclass it to show progress or to cancel."""

    def info(self, message: str) -> None:
        _log.info(message)

    def warn(self, message: str) -> None:
        _log.warning(message)

    def progress(self, fraction: float) -> None:
        """Called with a share from 0 to 1 that never falls."""

    def cancelled(self) -> bool:
        return False


def readable_time(seconds: float) -> str:
    """For an estimate."""
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,.0f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 1.5 else "a second"
