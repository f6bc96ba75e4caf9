"""HTML reports with inline SVG charts.

The charts are drawn here because not every QGIS install has a plotting library.
"""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from ...compute._arrays import Array
from ...compute.grid import round_size

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LEFT, _TOP = 70, 15
_MOST_DOTS = 3000
_STYLE = (
    "body{font:14px sans-serif;margin:2em;color:#222}table{border-collapse:collapse}"
    "td,th{padding:.25em 1em;text-align:right;border-bottom:1px solid #ddd}"
    ".best{font-weight:bold;background:#e3f1fa}svg{max-width:100%;height:auto}"
    "section{break-inside:avoid}"
)


def page(title: str, body: str) -> str:
    """Return a whole HTML page. `title` is plain text, and `body` is HTML."""
    title = escape(title)
    return (
        f"<!doctype html><meta charset=utf-8><title>{title}</title><style>{_STYLE}</style>"
        f"<h1>{title}</h1>{body}"
    )


def ticks(values: ArrayLike, count: int = 5) -> Array:
    """Return axis ticks that span the values in about `count` round steps."""
    values = np.asarray(values, float)
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    step = round_size((high - low or 1) / count)
    first = np.floor(low / step)
    # Adding 0.0 turns -0.0 into 0.0, which would otherwise be labelled "-0".
    return np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step + 0.0


class Chart:
    """An SVG chart with a grid. Marks are drawn over it in the order in which they are added."""

    def __init__(
        self,
        x_ticks: Array,
        y_ticks: Array,
        titles: tuple[str, str],
        size: tuple[int, int] = (320, 320),
        x_labels: Sequence[str] = (),
    ) -> None:
        self._limits = x_ticks[[0, -1]], y_ticks[[0, -1]]
        self._width, self._height = width, height = size
        self._keys = 0
        bottom = _TOP + height
        middle = 'text-anchor="middle"'
        self._marks = []
        labels = x_labels or [f"{tick:.8g}" for tick in x_ticks]
        for (x, _), label in zip(self._pixels(x_ticks, 0), labels, strict=True):
            self._marks.append(
                f'<path d="M{x} {_TOP}v{height}" stroke="#ddd"/>'
                f'<text x="{x}" y="{bottom + 16}" {middle}>{label}</text>'
            )
        for (_, y), tick in zip(self._pixels(0, y_ticks), y_ticks, strict=True):
            self._marks.append(
                f'<path d="M{_LEFT} {y}h{width}" stroke="#ddd"/>'
                f'<text x="{_LEFT - 6}" y="{y + 4:g}" text-anchor="end">{tick:.8g}</text>'
            )
        self._marks.append(
            f'<text x="{_LEFT + width // 2}" y="{bottom + 36}" {middle}>{titles[0]}</text>'
            f'<text transform="translate(12 {_TOP + height // 2}) rotate(-90)" {middle}>'
            f"{titles[1]}</text>"
        )

    def _pixels(self, xs: ArrayLike, ys: ArrayLike) -> list[list[float]]:
        across = np.interp(np.atleast_1d(xs), self._limits[0], [_LEFT, _LEFT + self._width])
        down = np.interp(np.atleast_1d(ys), self._limits[1], [_TOP + self._height, _TOP])
        return list(np.column_stack(np.broadcast_arrays(across, down)).round(1).tolist())

    def _points(self, xs: ArrayLike, ys: ArrayLike) -> str:
        return " ".join(f"{x:g},{y:g}" for x, y in self._pixels(xs, ys))

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: str, *, dashed: bool = False) -> None:
        """Draw a line through the points, with a gap wherever y is NaN."""
        dashes = ' stroke-dasharray="5 4"' if dashed else ""
        for run in _runs(np.asarray(xs, float), np.asarray(ys, float)):
            points = self._points(*run)
            self._marks.append(
                f'<polyline fill="none" stroke="{colour}"{dashes} points="{points}"/>'
            )

    def area(self, xs: Array, ys: Array, colour: str) -> None:
        """Fill from the bottom of the chart up to the values, with a gap wherever y is NaN."""
        floor = self._limits[1][0]
        for x, y in _runs(xs, ys):
            points = self._points(np.r_[x[0], x, x[-1]], np.r_[floor, y, floor])
            self._marks.append(f'<polygon fill="{colour}" points="{points}"/>')

    def dots(self, xs: ArrayLike, ys: ArrayLike, colour: str, opacity: float = 1) -> None:
        self._marks += [
            f'<circle cx="{x:g}" cy="{y:g}" r="3" fill="{colour}" opacity="{opacity:g}"/>'
            for x, y in self._pixels(xs, ys)
        ]

    def key(self, label: str, colour: str) -> None:
        """Add an entry to the legend."""
        x, y = _LEFT + self._width + 10, _TOP + 18 * self._keys
        self._keys += 1
        self._marks.append(
            f'<rect x="{x}" y="{y + 2}" width="12" height="12" fill="{colour}"/>'
            f'<text x="{x + 17}" y="{y + 12}">{escape(label)}</text>'
        )

    def svg(self) -> str:
        width = _LEFT + self._width + (170 if self._keys else 30)
        height = _TOP + self._height + 55
        return (
            f'<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            f'font-size="12">{"".join(self._marks)}</svg>'
        )


def _runs(xs: Array, ys: Array) -> list[tuple[Array, Array]]:
    """Split the points into the runs whose y is not NaN."""
    edges = np.flatnonzero(np.diff(np.isnan(ys), prepend=True, append=True)).reshape(-1, 2)
    return [(xs[start:stop], ys[start:stop]) for start, stop in edges]


def scatter_plot(observed: Array, estimated: Array, title: str) -> str:
    """Plot estimates against observed values, with the 1:1 line. Many points are thinned."""
    limits = [float(np.nanmin([observed, estimated])), float(np.nanmax([observed, estimated]))]
    chart = Chart(ticks(limits), ticks(limits), ("Value", title))
    shown = np.flatnonzero(~np.isnan(estimated))[:: 1 + len(observed) // _MOST_DOTS]
    chart.line(limits, limits, "#888")
    chart.dots(observed[shown], estimated[shown], COLOURS[0], opacity=0.5)
    return chart.svg()
