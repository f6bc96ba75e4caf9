"""A small job for each of the tools that the desktop tests run in turn."""

import numpy as np

from tests.support import answers
from tests.support.qgis_helpers import dem_file, points, vector

SITES = np.add(np.random.default_rng(0).uniform(0, 900, (3000, 2)), [500_000, 5_000_000])
TOOLS = [
    "buffer",
    "multiringbuffer",
    "idw",
    "idwpoints",
    "idwcrossvalidation",
    "kriging",
    "krigingpoints",
    "heatmap",
    "viewshed",
    "intervisibility",
    "visibilityindex",
    "ztv",
    "skyline",
    "siting",
    "radiocoverage",
    "distancematrix",
    "kmeans",
    "networkmatrix",
    "networknearest",
    "serviceareas",
    "costdistance",
    "diffusion",
    "traffic",
]


def parameters(folder):
    dem = dem_file(folder / "dem.tif", answers.fractal(90, 90))
    many, few = (points(SITES[:n], z=SITES[:n, 0].tolist()) for n in (3000, 12))
    street = vector("LineString", ["LINESTRING (500000 5000000, 500900 5000000)"])
    samples = {"INPUT": many, "FIELD": "z"}
    return {
        "buffer": {"INPUT": many},
        "multiringbuffer": {"INPUT": points(SITES[:200]), "RINGS": 2, "SEGMENTS": 4},
        "idw": samples | {"PIXEL_SIZE": 5},
        "kriging": samples | {"PIXEL_SIZE": 5, "NUGGET": 0, "SILL": 1, "RANGE": 50},
        "krigingpoints": samples | {"TARGET": many, "NUGGET": 0, "SILL": 1, "RANGE": 50},
        "heatmap": {"INPUT": many, "PIXEL_SIZE": 5},
        "idwpoints": samples | {"TARGET": many, "NEIGHBORS": 3},
        "idwcrossvalidation": samples | {"POWERS": "1 2", "NEIGHBORS": "3 4"},
        "viewshed": {"INPUT": dem, "OBSERVERS": points(SITES[:60])},
        "intervisibility": {"INPUT": dem, "OBSERVERS": few, "TARGETS": points(SITES[:200])},
        "visibilityindex": {"INPUT": dem, "DIRECTIONS": 4, "MAX_DISTANCE": 100},
        "ztv": {"INPUT": dem, "STRUCTURES": few, "TIP_HEIGHT": 30},
        "skyline": {"INPUT": dem, "OBSERVERS": few},
        "siting": {"INPUT": dem, "COUNT": 3, "MAX_DISTANCE": 100},
        "radiocoverage": {"INPUT": dem, "TRANSMITTERS": few, "FREQUENCY_MHZ": 900, "POWER_DBM": 0},
        "distancematrix": {"INPUT": many, "TARGET": few, "NEAREST_POINTS": 2},
        "kmeans": {"INPUT": many},
        "networkmatrix": {
            "NETWORK": street,
            "INPUT": many,
            "TARGET": few,
            "OUTPUT_GEOMETRY": 1,
            "NEAREST_POINTS": 1,
        },
        "networknearest": {"NETWORK": street, "INPUT": many, "INPUT_2": few},
        "serviceareas": {"NETWORK": street, "INPUT": few, "COSTS": "100, 200"},
        "costdistance": {"INPUT": few, "BARRIERS": street, "PIXEL_SIZE": 10},
        "diffusion": {"INPUT": dem, "DURATION": 900, "CONDUCTIVITY": 1, "SNAPSHOTS": 3},
        "traffic": {"INPUT": street, "DENSITY": 0.4, "DURATION": 30, "WARM_UP": 10},
    }
