"""On Windows, Dask calibrates its clock by waiting for a coarse tick, which Wine's never gives."""

import sys
import time

from distributed import metrics


def _resync(clock):
    clock.delta = clock.base_timer() - time.perf_counter()


if sys.platform == "win32":
    metrics._WindowsTime.resync = _resync
