"""What the log says about a run of buffers, for the tools and the Python functions alike."""

from __future__ import annotations

from ...runtime.progress import Monitor
from .pieces import BufferResult, Options, Shapes

_CHORD_METRES_WORTH_A_WARNING = 100
_EMPTY_BYTES = 9


class BufferReport:
    """Sums up the pieces of a run, and logs the totals at its end."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._given = self._emptied = self._invalid = self._by_kernel = self._by_geos = 0
        self._shortfall = 0.0

    def add(self, part: Shapes, made: BufferResult) -> None:
        is_given = part.geometries.sizes > _EMPTY_BYTES
        self._given += int(is_given.sum())
        self._emptied += int((is_given & (made.polygons.sizes == _EMPTY_BYTES)).sum())
        self._invalid += made.invalid
        self._by_kernel += made.by_kernel
        self._by_geos += made.by_geos
        if self._options.frame:
            self._shortfall = max(
                self._shortfall, self._options.shortfall(part.distances[is_given])
            )

    def tell(self, monitor: Monitor) -> None:
        warn_of_mended(self._invalid, monitor)
        if self._emptied:
            tell = monitor.warn if self._emptied == self._given else monitor.info
            tell(
                f"{self._emptied:,} buffer(s) are empty, as the distance leaves no area, or a "
                "point has a flat cap. Lines and points need a distance above 0."
            )
        if self._shortfall:
            _report_chords(self._shortfall, monitor)
        if self._by_kernel or self._by_geos:
            is_swept = self._options.frame or self._options.is_one_sided
            others = "were drawn in stretches" if is_swept else "by GEOS"
            made = f"{self._by_kernel:,} outline(s) were made by kernel"
            monitor.info(f"{made}, and {self._by_geos:,} {others}.")


def warn_of_mended(count: int, monitor: Monitor) -> None:
    """Warn that `count` invalid features were mended, unless there were none.

    A tool's count is always 0, since its input has counted the invalid features as it was read.
    """
    if count:
        monitor.warn(f"{count:,} feature(s) have invalid geometry and were mended first.")


def _report_chords(metres: float, monitor: Monitor) -> None:
    figure = f"{metres:,.0f}" if metres >= 100 else f"{metres:.2g}"
    message = (
        f"Chords fall up to {figure} m short of their arcs. Apart from that, the outline is "
        "true to 0.1% of the distance."
    )
    if metres > _CHORD_METRES_WORTH_A_WARNING:
        monitor.warn(f"{message} For shorter chords, set a smaller TOLERANCE.")
    else:
        monitor.info(message)
