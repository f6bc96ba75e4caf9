"""Who may use a GPU when: one run at a time on each, with its pieces spread over slots."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..progress import checkpoint

STREAMS_IN_SLOT = 2
"""One piece's copies overlap the other's kernel."""
_POLL_SECONDS = 0.05

_changed = threading.Condition()
# For each device, the lanes in use and who is using each. A device is held only while a piece
# runs, so a paused generator cannot block another job.
_busy: dict[int, dict[int, Slots]] = {}


class Slots:
    """A device that is listed twice has two slots."""

    def __init__(self, devices: tuple[int, ...], pieces_in_each: int = STREAMS_IN_SLOT) -> None:
        self._room = {device: devices.count(device) * pieces_in_each for device in devices}

    @contextmanager
    def lane(self) -> Iterator[tuple[int, int]]:
        """Waits for the least busy device. Gives its number, and a stream number that is free."""
        with _changed:
            while (device := self._least_busy()) is None:
                _changed.wait(_POLL_SECONDS)
                checkpoint()
            lanes = _busy[device]
            lane = min(set(range(self._room[device])) - lanes.keys())
            lanes[lane] = self
        try:
            yield device, lane
        finally:
            with _changed:
                del lanes[lane]
                _changed.notify_all()

    def _least_busy(self) -> int | None:
        shares = {
            device: len(lanes) / room
            for device, room in self._room.items()
            if len(lanes := _busy.setdefault(device, {})) < room
            and all(user is self for user in lanes.values())
        }
        return min(shares, key=shares.__getitem__, default=None)
