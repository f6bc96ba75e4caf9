"""The search for horizons by kernel."""

from __future__ import annotations

from ..core.launchers import Tracer


class HorizonFinder(Tracer):
    KERNEL, RESULTS = "find_horizons", 3
