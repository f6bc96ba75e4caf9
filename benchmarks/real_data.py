"""Where the real data lies. This needs no QGIS."""

import os
from pathlib import Path

DATA = Path(os.environ.get("GPU_GEOPROC_DATA", Path(__file__).parents[2] / "shared/data"))
HELSINKI = DATA / "osm/helsinki.gpkg"
PORTO = DATA / "osm/porto.npz"
SRTM = DATA / "dem/N44W072.hgt"
