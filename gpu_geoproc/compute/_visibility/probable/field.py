"""A Gaussian random field of DEM errors.

The twin of field.cu.

Its value in a cell depends only on the seed, the run and the cell, so it is the same however a job
is cut.

White noise on a lattice is smoothed along each axis with g(x) = exp(-2 x^2 / L^2), which gives the
correlation exp(-d^2 / L^2): a process convolution, as in D. Higdon, "Space and space-time modeling
using process convolutions", 2002. With a lattice step of L / 2, nine weights hold that correlation
to 0.001. Where L is under two cells the lattice is the grid, and the weights are the square root of
the correlation's spectrum.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._arrays import Array
from ..._random_bits import split_mix
from ...grid import Window
from ..terrain.patch import Patch

TAPS = 9
_OFFSETS = np.arange(TAPS) - TAPS // 2
_CELLS_IN_STRIP = 1 << 20


@dataclass(frozen=True)
class Taps:
    """The smoothing filter along one axis.

    Each row or column has its first lattice point, and the weights from there on.
    """

    firsts: Array
    weights: Array

    @classmethod
    def of(cls, numbers: Array, cells_in_range: float) -> Taps:
        """Return the filter for these rows or columns, for a correlation length in cells."""
        if cells_in_range >= 2:
            places = numbers / (cells_in_range / 2)
            middles = np.rint(places).astype(np.int64)
            weights = np.exp(-(((places - middles)[:, None] - _OFFSETS) ** 2) / 2)
        else:
            lags = np.fft.fftfreq(64, 1 / 64) / max(cells_in_range, 0.01)
            root = np.fft.irfft(np.sqrt(np.fft.rfft(np.exp(-(lags**2))).real.clip(0)))
            middles = numbers
            weights = np.tile(root[_OFFSETS], (len(numbers), 1))
        return cls(middles + _OFFSETS[0], weights / np.linalg.norm(weights, axis=1, keepdims=True))

    @property
    def lattice(self) -> Array:
        """All the lattice points that the taps use, provided that their rows or columns ascend."""
        return np.arange(self.firsts[0], self.firsts[-1] + TAPS)


@dataclass(frozen=True)
class ErrorField:
    deviation: float
    ranges: tuple[float, float]
    """The correlation length L, in rows and in columns."""
    seed: int

    def key(self, run: int) -> int:
        """Return the 63-bit key that sets one run's noise apart from every other's."""
        return int(np.random.SeedSequence([self.seed, run]).generate_state(1, np.uint64)[0]) >> 1

    def taps(self, rows: Array, columns: Array) -> tuple[Taps, Taps]:
        down, across = Taps.of(rows, self.ranges[0]), Taps.of(columns, self.ranges[1])
        return Taps(down.firsts, down.weights * self.deviation), across

    def over(self, window: Window, run: int) -> Array:
        """Return one run's errors in metres over a window."""
        down, across = self.taps(*map(np.ravel, window.indexes()))
        noise = _noise(self.key(run), down.lattice[:, None], across.lattice[None])
        for taps in (across, down):
            points = np.ascontiguousarray(noise.T)
            starts = taps.firsts - taps.firsts[0]
            noise = np.zeros((len(starts), points.shape[1]))
            for tap in range(TAPS):
                noise += taps.weights[:, tap, None] * points[starts + tap]
        return noise

    def at(self, rows: Array, columns: Array, run: int) -> Array:
        """Return one run's errors in metres at scattered cells."""
        down, across = self.taps(rows.astype(np.int64), columns.astype(np.int64))
        rows, columns = (np.add.outer(taps.firsts, np.arange(TAPS)) for taps in (down, across))
        noise = _noise(self.key(run), rows[:, :, None], columns[:, None])
        return np.einsum("ni,nij,nj->n", down.weights, noise, across.weights)


def strips(patch: Patch) -> Iterator[tuple[Window, slice]]:
    """Yield a patch in rectangles that need little scratch, each with its slice of `heights`."""
    for band, run in patch.bands():
        width = band.shape[1]
        for strip in band.tiles(_CELLS_IN_STRIP // width + 1, width):
            start = run.start + (strip.top - band.top) * width
            yield strip, slice(start, start + strip.cells)


def _noise(key: int, rows: Array, columns: Array) -> Array:
    """Return standard normal values, by Box-Muller from SplitMix64's hash of each place."""
    u = np.uint64
    bits = split_mix(key, (rows.astype(np.int64) << 32) + columns)
    radii = np.sqrt(-2 * np.log(((bits >> u(32)) + 0.5) * 2.0**-32))
    return radii * np.sin((bits & u(0xFFFFFFFF)) * (np.pi * 2.0**-31))
