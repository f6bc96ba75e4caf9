"""Where the real data lies. This needs no QGIS."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import shapely

DATA = Path(os.environ.get("GPU_GEOPROC_DATA", Path(__file__).parents[2] / "shared/data"))
HELSINKI = DATA / "osm/helsinki.gpkg"
PORTO = DATA / "osm/porto.npz"
SRTM = DATA / "dem/N44W072.hgt"


@cache
def porto():
    """Return Greater Porto's lines in degrees, with their directions and km/h, or NaN."""
    stored = np.load(PORTO)
    owners = np.repeat(np.arange(len(stored["counts"])), stored["counts"])
    lines = shapely.linestrings(stored["steps"].cumsum(1).T / 1e7, indices=owners)
    return lines, stored["oneway"], np.where(stored["maxspeed"] > 0, stored["maxspeed"], np.nan)


def slopes(side):
    """Return a cost of 1 plus ten times the slope, from the SRTM tile mirrored to this side."""
    heights = np.fromfile(SRTM, ">i2").reshape(1201, 1201).astype(np.float32)
    heights = np.pad(heights, (0, side - 1201), "symmetric")
    return 1 + 10 * np.hypot(*np.gradient(heights, 90))
