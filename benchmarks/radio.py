"""Radio coverage. Each checks some cells against the published equations."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from geographiclib.geodesic import Geodesic
from osgeo import gdal
from pyproj import Proj
from qgis.core import QgsProperty

from gpu_geoproc.compute import wkb
from tests.support import radio_answers
from tests.support.sight_answers import Land

from .harness import Row
from .inputs import CRS
from .real_data import SRTM
from .real_shapes import with_data
from .studies import centres

# Permittivity, conductivity, refractivity, MHz, climate, polarization, two medians, and watts.
_SPLAT_SETTINGS = "22\n0.003\n301\n900\n5\n1\n0.5\n0.5\n20\n"


def splat_seconds(bench, longitude, latitude):
    """Its terrain is converted beforehand, untimed. It uses one core."""
    if not (bench.with_peers and shutil.which("splat")):
        return None
    with tempfile.TemporaryDirectory() as folder:

        def run(*command):
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        for name, text in (
            ("mast.qth", f"Mast\n{latitude}\n{-longitude}\n30 m\n"),
            ("mast.lrp", _SPLAT_SETTINGS),
        ):
            Path(folder, name).write_text(text)
        run("srtm2sdf", Path(shutil.copy(SRTM, folder)).name)
        command = [
            "splat",
            "-t",
            "mast",
            "-L",
            "1.5",
            "-R",
            "30",
            "-metric",
            "-dbm",
            "-N",
            "-o",
            "map",
        ]
        return bench.peer("splat", lambda: run(*command))


@with_data(SRTM)
def one_transmitter(bench):
    mast = bench.inputs.layer(
        "mast", wkb.from_points(np.array([[-71.5, 44.5]])), np.zeros(1), "EPSG:4326"
    )
    given = {"TRANSMITTERS": mast, "FREQUENCY_MHZ": 900, "POWER_DBM": 43, "MAX_DISTANCE": 30_000}
    ours = bench.tool("radiocoverage", "levels.tif", INPUT=str(SRTM), **given)

    heights = gdal.Open(SRTM).ReadAsArray().astype(float)
    land = Land(heights := np.where(heights < -999, np.nan, heights), heights)
    found = gdal.Open(ours.result["OUTPUT"]).ReadAsArray()
    west, _, _, north, _, _ = gdal.Open(ours.result["OUTPUT"]).GetGeoTransform()
    corner = np.rint([(45 - north) * 1200 + 0.5, (west + 72) * 1200 + 0.5]).astype(int)
    for cell in np.random.default_rng(0).choice(np.argwhere(found > -999), 30):
        row, column = (cell + corner).tolist()
        metres = Geodesic.WGS84.Inverse(44.5, -71.5, 45 - row / 1200, column / 1200 - 72)["s12"]
        expected = radio_answers.level(land, (600, 600), (row, column), 900, 43, metres=metres)
        assert abs(found[tuple(cell)] - expected) < 0.01
    peer = splat_seconds(bench, -71.5, 44.5)
    yield Row('one transmitter, 30 km, SRTM 3"', ours, "SPLAT! 1.4.2 (another model)", peer)


def network(bench, scale=1):
    """Every range lies whole on the DEM."""
    count, side = scale * (100 if bench.backend == "gpu" else 10), 3000 + round(3000 * scale**0.5)
    dem, random = bench.inputs.dem(side, side), np.random.default_rng(0)
    cells, turns = random.integers(1500, side - 1500, (count, 2)), random.uniform(0, 120, count)
    azimuths = (turns[:, None] + [0, 120, 240]).ravel()
    sectors = wkb.from_points(centres(cells.repeat(3, axis=0), side))
    given = {
        "TRANSMITTERS": bench.inputs.layer(f"sectors_{count}_{side}", sectors, azimuths),
        "FREQUENCY_MHZ": 1800,
        "POWER_DBM": 43,
        "GAIN_DBI": 17,
        "AZIMUTH": QgsProperty.fromField("value"),
        "BEAMWIDTH": 65,
        "TILT": 3,
        "VERTICAL_BEAMWIDTH": 10,
        "MAX_DISTANCE": 15_000,
        "OUTPUT_SERVER": bench.path("servers.tif"),
    }
    ours = bench.tool("radiocoverage", "levels.tif", INPUT=dem, **given)

    land = Land(bare := gdal.Open(dem).ReadAsArray(), bare, (10, 10))
    found = gdal.Open(ours.result["OUTPUT"]).ReadAsArray()
    for cell in random.choice(np.argwhere(found[::50, ::50] > -999), 3) * 50:
        end, best = tuple(cell + cells.min(axis=0) - 1500), -np.inf
        for start, own in zip(cells, azimuths.reshape(-1, 3), strict=True):
            if np.hypot(*(start - end)) <= 1500:
                bearing = true_azimuth(*centres(np.array([start, end]), side))
                aim = own[np.abs((own - bearing + 180) % 360 - 180).argmin()], 65
                pattern = {"aim": aim, "tilt": (3, 10), "bearing": bearing}
                best = max(best, radio_answers.level(land, tuple(start), end, 1800, 60, **pattern))
        assert abs(found[tuple(cell)] - best) < 0.01
    yield Row(f"{count:,} masts of 3 sectors, radius 1,500 cells, level and server", ours)


def true_azimuth(start, end):
    (lon1, lat1), (lon2, lat2) = (Proj(CRS)(*place, inverse=True) for place in (start, end))
    return Geodesic.WGS84.Inverse(lat1, lon1, lat2, lon2)["azi1"]
