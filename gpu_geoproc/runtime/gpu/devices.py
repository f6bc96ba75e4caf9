"""Shares out the GPUs: each serves one run at a time, whose pieces take turns on its streams."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..progress import checkpoint

STREAMS_IN_SLOT = 2
"""A slot is one entry in a job's list of devices. It has two streams, so that one piece's copies
overlap the other's kernel."""
_POLL_SECONDS = 0.05

_changed = threading.Condition()
# For each device, this holds the streams in use and the pool that has each. A device is held only
# while a piece runs, so a paused generator cannot block another job.
_busy: dict[int, dict[int, StreamPool]] = {}


class StreamPool:
    """The CUDA streams that one run may use. A device that is listed twice has twice as many."""

    def __init__(self, devices: tuple[int, ...], streams_in_slot: int = STREAMS_IN_SLOT) -> None:
        self._capacity = {device: devices.count(device) * streams_in_slot for device in devices}

    @contextmanager
    def acquire(self) -> Iterator[tuple[int, int]]:
        """Wait for a free stream on the least busy device, and yield both their numbers."""
        with _changed:
            while (device := self._least_busy()) is None:
                _changed.wait(_POLL_SECONDS)
                checkpoint()
            streams = _busy[device]
            stream = min(set(range(self._capacity[device])) - streams.keys())
            streams[stream] = self
        try:
            yield device, stream
        finally:
            with _changed:
                del streams[stream]
                _changed.notify_all()

    def _least_busy(self) -> int | None:
        """Return the least busy device that has a free stream and serves no other run, if any."""
        shares = {
            device: len(streams) / capacity
            for device, capacity in self._capacity.items()
            if len(streams := _busy.setdefault(device, {})) < capacity
            and all(user is self for user in streams.values())
        }
        return min(shares, key=shares.__getitem__, default=None)
