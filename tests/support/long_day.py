"""The data and the jobs of a long day, and a server that does any job in a fresh process.

Run as a module, it starts QGIS once and forks for each job that it is sent. The parent never runs a
tool, so no child has seen one.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from qgis.core import QgsApplication, QgsFeatureRequest, QgsProperty, QgsVectorLayer

from tests.support import answers
from tests.support.qgis_helpers import (
    Tools,
    dem_file,
    points,
    read_raster,
    rows,
    saved,
    shapes,
    vector,
)

# The first two are those whose transforms broke. No authority has a code for the third.
ORIGINS = {
    "EPSG:27700": (400_000, 300_000),
    "EPSG:3067": (385_000, 6_672_000),
    "PROJ:+proj=tmerc +lon_0=7.25 +ellps=bessel": (20_000, 5_100_000),
}


def make_data(folder, crs):
    """The paths of a DEM, sites, plots and streets. `reach` is ten times `z`."""
    folder.mkdir()
    origin, random = np.array(ORIGINS[crs]), np.random.default_rng(1)
    places, z = origin + random.uniform(20, 280, (12, 2)), random.integers(1, 5, 12).astype(float)
    columns = {"z": z.tolist(), "reach": (10 * z).tolist()}
    plots = [f"POLYGON (({x} {y}, {x + 19} {y + 2}, {x + 7} {y + 16}, {x} {y}))" for x, y in places]
    streets = [f"LINESTRING ({origin[0]} {origin[1]}, {x} {y})" for x, y in places]
    corner = origin[0], 10, 0, origin[1] + 300, 0, -10
    return {
        "dem": dem_file(folder / "dem.tif", answers.fractal(30, 30), corner, crs),
        "sites": saved(points(places, crs, **columns), folder / "sites.gpkg"),
        "targets": saved(points(places + 9, crs), folder / "targets.gpkg"),
        "plots": saved(vector("Polygon", plots, crs, **columns), folder / "plots.gpkg"),
        "streets": saved(vector("LineString", streets, crs, **columns), folder / "streets.gpkg"),
    }


def jobs_on(data):
    """Return, by tool, the layer to select from, a setting that varies, and the parameters."""
    dem, sites, plots = data["dem"], data["sites"], data["plots"]
    ground, terrain = {"METHOD": 2}, {"INPUT": dem}
    samples, grid = ground | {"INPUT": sites, "FIELD": "z"}, {"PIXEL_SIZE": 15}
    variogram, masked = {"NUGGET": 0.1, "SILL": 1, "RANGE": 90}, {"MASK": plots, "PIXEL_SIZE": 4}
    radio = {"TRANSMITTERS": sites, "FREQUENCY_MHZ": 900, "POWER_DBM": 0}
    heat = {"SOURCE_POINTS": sites, "SOURCE_FIELD": "z", "DURATION": 90, "CONDUCTIVITY": 1}
    return {
        "buffer": ("INPUT", "DISTANCE", ground | {"INPUT": plots}),
        "multiringbuffer": ("INPUT", "DISTANCE", ground | {"INPUT": plots, "SEGMENTS": 3}),
        "zones": ("INPUT", None, ground | {"INPUT": sites, "DISTANCE": 40, "TOLERANCE": 1}),
        "joinbynearest": ("INPUT", None, ground | {"INPUT": sites, "INPUT_2": plots}),
        "nearbysummary": ("INPUT", "DISTANCE", ground | {"INPUT": plots, "TARGET": sites}),
        "distancematrix": ("INPUT", None, ground | {"INPUT": sites, "TARGET": plots}),
        "distanceraster": (
            "INPUT",
            None,
            ground | grid | {"INPUT": plots, "TARGET_CRS": "EPSG:3035"},
        ),
        "idw": ("MASK", None, samples | masked),
        "idwpoints": ("TARGET", None, samples | {"TARGET": sites, "SMOOTHING": 9}),
        "idwcrossvalidation": (None, None, samples),
        "kriging": ("MASK", None, samples | masked | variogram),
        "krigingpoints": ("TARGET", None, samples | variogram | {"TARGET": sites}),
        "heatmap": ("INPUT", None, ground | grid | {"INPUT": sites}),
        "kmeans": ("INPUT", None, {"INPUT": sites, "CLUSTERS": 1}),
        "viewshed": ("OBSERVERS", "OBSERVER_HEIGHT", terrain | {"OBSERVERS": sites}),
        "intervisibility": (
            "OBSERVERS",
            "OBSERVER_HEIGHT",
            terrain | {"OBSERVERS": sites, "TARGETS": data["targets"]},
        ),
        "visibilityindex": ("MASK", None, terrain | {"MASK": plots, "DIRECTIONS": 4}),
        "ztv": ("STRUCTURES", "TIP_HEIGHT", terrain | {"STRUCTURES": sites, "TIP_HEIGHT": 30}),
        "skyline": ("OBSERVERS", "OBSERVER_HEIGHT", terrain | {"OBSERVERS": sites, "STEP": 60}),
        "siting": ("CANDIDATES", "OBSERVER_HEIGHT", terrain | {"CANDIDATES": sites, "COUNT": 1}),
        "radiocoverage": ("TRANSMITTERS", "ANTENNA_HEIGHT", terrain | radio),
        "networkmatrix": (
            "INPUT",
            None,
            {"NETWORK": data["streets"], "INPUT": sites, "TARGET": data["targets"]},
        ),
        "networknearest": (
            "INPUT",
            None,
            {"NETWORK": data["streets"], "INPUT": sites, "INPUT_2": data["targets"]},
        ),
        "serviceareas": (
            "NETWORK",
            "SPEED",
            {"NETWORK": data["streets"], "INPUT": sites, "COSTS": "1", "STRATEGY": 1},
        ),
        "costdistance": ("INPUT", None, grid | {"INPUT": sites}),
        "diffusion": ("SOURCE_POINTS", None, terrain | heat),
        "traffic": ("INPUT", "SPEED", {"INPUT": data["streets"], "DENSITY": 0.3, "DURATION": 9}),
    }


def values_of(output):
    """A raster's cells, or a layer's attributes and vertices. Keys are left out."""
    import shapely

    if isinstance(output, str) and output.endswith(".tif"):
        raster = read_raster(output)
        return [raster.values, np.array(raster.transform)], []
    layer = output if isinstance(output, QgsVectorLayer) else QgsVectorLayer(output)
    names = [name for name in layer.fields().names() if "fid" not in name]
    cells = [cell for row in rows(layer, *names) for cell in row]
    numbers = np.array([cell for cell in cells if isinstance(cell, float)])
    others = [cell for cell in cells if not isinstance(cell, float)]
    return [numbers, shapely.get_coordinates(shapes(layer))], others


def _do(tool, given, backend, only, from_field):
    """Run one job. `only` is a parameter and the id of its one feature to take, as in iterating."""
    if only:
        name, number = only
        layer = QgsVectorLayer(given[name])
        given[name] = layer.materialize(QgsFeatureRequest().setFilterFid(number))
    if from_field:
        given[from_field] = QgsProperty.fromField("reach")
    return values_of(Tools(backend, None)(tool, **given))


class FreshProcesses:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        root = Path(__file__).parents[2]
        self._server = subprocess.Popen([sys.executable, "-m", __name__], cwd=root, **pipes)

    def do(self, tool, given, backend, only=None, from_field=None):
        pickle.dump((tool, given, backend, only, from_field), self._server.stdin)
        self._server.stdin.flush()
        answer = pickle.load(self._server.stdout)
        assert not isinstance(answer, str), answer
        return answer

    def close(self):
        self._server.communicate()


def _serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    application = QgsApplication([], False)
    application.initQgis()
    # Each child would otherwise spend most of its time importing these.
    import pyproj  # noqa: F401
    import scipy.sparse.csgraph
    import scipy.spatial  # noqa: F401
    from processing.core.Processing import Processing

    import gpu_geoproc

    Processing.initialize()
    plugin = gpu_geoproc.classFactory(None)
    plugin.initProcessing()
    while sys.stdin.buffer.peek(1):
        job = pickle.load(sys.stdin.buffer)
        if not (child := os.fork()):
            try:
                answer = _do(*job)
            except Exception as error:
                answer = str(error)
            pickle.dump(answer, replies)
            replies.flush()
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            break
    os._exit(0)


if __name__ == "__main__":
    _serve()
