"""Notices a virtual raster that has a band for each tile, as QGIS's dialog builds by default."""

from __future__ import annotations

import re

from osgeo import gdal

from ...compute.grid import Window
from ...runtime.errors import InputError

_PLACE = re.compile(r'<DstRect xOff="(.*?)" yOff="(.*?)" xSize="(.*?)" ySize="(.*?)"')


def require_joined_tiles(dataset: gdal.Dataset, band: int, name: str) -> None:
    """Refuse a band if another one lies mostly beside it. Bands of one place are alternatives."""
    if dataset.RasterCount == 1 or dataset.GetDriver().ShortName != "VRT":
        return
    places = [_place_of(dataset.GetRasterBand(n + 1)) for n in range(dataset.RasterCount)]
    own = places[band - 1]
    if own and any(p and 2 * (p & own).cells < min(p.cells, own.cells) for p in places):
        raise InputError(
            f"The bands 1 to {dataset.RasterCount} of the virtual raster '{name}' are tiles of "
            f"different places, so band {band} holds only a part. Run Build virtual raster again, "
            'with "Place each input file into a separate band" (SEPARATE) turned off.'
        )


def _place_of(band: gdal.Band) -> Window | None:
    """Return the cells that a band's one source fills, or None if it has none or several."""
    found = _PLACE.findall("".join(band.GetMetadata_List("vrt_sources") or []))
    if len(found) != 1:
        return None
    left, top, columns, rows = (round(float(number)) for number in found[0])
    return Window(top, left, top + rows, left + columns)
