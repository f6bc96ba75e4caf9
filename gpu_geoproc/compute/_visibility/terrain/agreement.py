"""How well a surface model and a DEM agree, and so which of their differences are cover.

On bare land two models differ by an error that grows with the relief round a cell. Nothing real
lies under the ground, so the surface's dips below it measure that error, and cover counts only
where it passes them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....runtime.errors import InputError
from ..._arrays import Array
from .dem import LEAST_SCREEN

ROUNDING_METRES = 0.011
"""The most by which models of one place differ through rounding, such as to whole centimetres."""
MARGIN = 6
"""The cells on each side that `SurfaceAgreement.tops` needs, and leaves unfinished."""
# The doubt covers this share of the dips, but for what is left to `LEAST_SCREEN`. The factor is for
# the rest, since one false screen beside an observer can hide much.
_DIP_QUANTILE, _DIP_ALLOWED, _DIP_FACTOR = 0.99, 1.0, 1.4
# A model that was resampled by nearest neighbour errs with the slope, and a smooth one with the
# bend. Of these mixes of the two, the one that explains the dips with the least doubt is taken.
_MIXES = np.array([(1, 0.1), (1, 1), (0.2, 1), (0.03, 1)])
_SUNKEN_METRES = 5
_FOOT = 0.3048


class SurfaceComparison(NamedTuple):
    """A surface model against the DEM, in metres, for each of some cells of the DEM."""

    ground: Array
    highest: Array
    """The surface's greatest elevation in the cell."""
    least: Array
    most: Array
    """The least and the most that the surface adds to the ground in the cell."""
    slope: Array
    bend: Array
    """How far the ground rises, and how far it bends, from cell to cell nearby."""


@dataclass(frozen=True)
class SurfaceAgreement:
    """A model of the error between a surface and a DEM.

    A cell's doubt is `per_slope` times its slope plus `per_bend` times its bend.
    """

    per_slope: float = 0.0
    per_bend: float = 0.0
    noise: float = 0.0
    """The metres of cover, or of a dip, that are put down to error."""
    usual_doubt: float = 0.0
    """The median metres by which cover that stands alone must pass `LEAST_SCREEN`."""

    @classmethod
    def of(cls, sample: SurfaceComparison) -> SurfaceAgreement:
        """Fit the model to the dips of the surface below the ground in a sample of cells."""
        _require_elevations(sample)
        # No resampling errs by more than the relief. A deeper dip is a fault, such as the border of
        # zeros that a warp leaves.
        dips = -sample.least
        is_dip = (dips > 0) & (dips < LEAST_SCREEN + sample.slope + sample.bend)
        if not is_dip.any():
            return cls()
        reliefs = _MIXES @ [sample.slope[is_dip], sample.bend[is_dip]] + ROUNDING_METRES
        shares = np.quantile((dips[is_dip] - _DIP_ALLOWED) / reliefs, _DIP_QUANTILE, axis=1).clip(0)
        best = (shares * reliefs.mean(axis=1)).argmin()
        per_slope, per_bend = (_DIP_FACTOR * shares[best] * _MIXES[best]).clip(0, 1).tolist()
        noise = float(np.quantile(dips[is_dip], _DIP_QUANTILE))
        usual = float(np.median(per_slope * sample.slope + per_bend * sample.bend))
        return cls(per_slope, per_bend, min(noise, LEAST_SCREEN), usual)

    def tops(self, cells: SurfaceComparison) -> Array:
        """Return the elevations of the cover in a table of cells, or NaN without a surface."""
        ground, highest, least, most, slope, bend = cells
        doubt = self.per_slope * slope + self.per_bend * bend
        certain = np.clip(0, least - doubt - self.noise, most + doubt + self.noise)
        certain[np.abs(certain) < ROUNDING_METRES] = 0
        # A flat roof keeps its elevation, and a wood on a slope its height.
        screens = highest.clip(ground + least, ground + most)
        tops = np.where(_are_screens(most, doubt), screens, ground + certain)
        return np.where(np.isnan(ground), highest, tops)


def _are_screens(cover: Array, doubt: Array) -> Array:
    """Return a mask of the cells whose cover, less its doubt, is high enough to be a screen.

    A cell among screens is likely to be one too, so a wood keeps its steep parts. The doubt is gone
    once half of the cells round it are screens.
    """
    from scipy.ndimage import correlate1d

    are_screens = cover - doubt >= LEAST_SCREEN
    run = np.ones(MARGIN + 1, np.uint8)
    for _ in range(2):
        around = correlate1d(correlate1d(are_screens.view(np.uint8), run, 0), run, 1)
        left = np.maximum(1 - around * np.float32(2 / len(run) ** 2), 0)
        are_screens = cover - doubt * left >= LEAST_SCREEN
    return are_screens


def _require_elevations(sample: SurfaceComparison) -> None:
    """Refuse a surface that holds heights above the ground, or has another datum or unit."""
    ground, highest, _, most, slope, _ = sample
    # Zeros are either the open land of a canopy model, or a border that was not declared.
    is_zero = np.abs(highest) < 0.5
    if is_zero.all():
        is_zero = ~is_zero
    rest = np.count_nonzero(~is_zero) or 1
    sunken = np.count_nonzero(~is_zero & (most + slope < -_SUNKEN_METRES)) / rest
    bare = np.count_nonzero(~is_zero & (np.abs(most) < LEAST_SCREEN + slope)) / rest
    land = np.count_nonzero(ground > LEAST_SCREEN)
    zeros = np.count_nonzero(is_zero & (ground > LEAST_SCREEN)) / (land or 1)
    if sunken > 0.75 or zeros > 0.4 or (zeros > 0.1 and (sunken > 0.2 or bare < 0.02)):
        depth = -np.minimum(most, 0).sum() / (np.count_nonzero(most < -1) or 1)
        raise InputError(
            f"Much of the surface model lies below the DEM, by about {depth:.3g} m. SURFACE needs "
            "elevations with the DEM's datum and unit. If it holds heights above the ground, add "
            "the DEM to it in the Raster calculator. If its zeros mean no data, declare that."
        )
    fits_as_feet = np.abs(highest * _FOOT - ground) < LEAST_SCREEN + slope
    if np.count_nonzero(fits_as_feet & (most > 20)) > 100 + rest / 10 and bare < 0.02:
        raise InputError(
            "The surface model seems to be in feet, and the DEM in metres. Multiply it by 0.3048 "
            "in the Raster calculator."
        )
