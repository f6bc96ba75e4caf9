"""Every input of every tool that takes geometry, each with a small job to put a layer into."""

import numpy as np

from tests.support import answers
from tests.support.qgis_helpers import dem_file, points, vector

ORIGIN = np.array([500_000, 5_000_000])
ANY, POINTS, LINES, POLYGONS = "any", "points", "lines", "polygons"


def slots(folder):
    """Rows of a tool, its parameter, the kind of geometry that it takes, and the other values."""
    dem = dem_file(folder / "dem.tif", answers.fractal(14, 14))
    places = np.add(ORIGIN, [(5, 8), (95, 12), (52, 47), (14, 88), (83, 91), (33, 27)])
    sites = points(places, z=[1.0, 4, 2, 8, 5, 7], id=list(range(6)))
    road = vector("LineString", ["LINESTRING (500000 5000000, 500100 5000100)"])
    trips = vector("None", [None], a=[1], b=[2])
    samples = {"INPUT": sites, "FIELD": "z"}
    grid, variogram = {"PIXEL_SIZE": 20}, {"NUGGET": 0.1, "SILL": 1, "RANGE": 50}
    terrain, walls = {"INPUT": dem}, {"OBSTACLE_HEIGHT": 9}
    radio = terrain | {"TRANSMITTERS": sites, "FREQUENCY_MHZ": 900, "POWER_DBM": 0}
    siting = terrain | {"COUNT": 2, "MAX_DISTANCE": 50}
    demand = {"DEMAND": trips, "ORIGIN_FIELD": "a", "DESTINATION_FIELD": "b", "ZONE_FIELD": "id"}
    return [
        ("buffer", "INPUT", ANY, {"DISTANCE": 4}),
        ("buffer", "INPUT", ANY, {"DISTANCE": -1}),
        ("buffer", "INPUT", ANY, {"DISTANCE": 4, "DISSOLVE": True, "JOIN_STYLE": 1}),
        ("buffer", "INPUT", ANY, {"DISTANCE": 4, "SIDE": 3, "SEPARATE_DISJOINT": True}),
        ("buffer", "INPUT", LINES, {"DISTANCE": 4, "SIDE": 1}),
        ("multiringbuffer", "INPUT", ANY, {"DISTANCES": "2 5", "SEGMENTS": 3}),
        ("multiringbuffer", "INPUT", ANY, {"DISTANCES": "-2 -5", "SEGMENTS": 3, "DISSOLVE": True}),
        ("zones", "INPUT", ANY, {"DISTANCE": 9, "TOLERANCE": 0.4}),
        ("zones", "ERASE", POLYGONS, {"INPUT": sites, "DISTANCE": 30, "TOLERANCE": 1}),
        ("joinbynearest", "INPUT", ANY, {"INPUT_2": sites, "OUTPUT_LINES": "memory:"}),
        ("joinbynearest", "INPUT_2", ANY, {"INPUT": sites}),
        ("nearbysummary", "INPUT", ANY, {"TARGET": sites}),
        ("nearbysummary", "TARGET", ANY, {"INPUT": sites}),
        ("distancematrix", "INPUT", ANY, {"TARGET": sites, "MATRIX_TYPE": 2}),
        ("distancematrix", "TARGET", ANY, {"INPUT": sites}),
        ("distanceraster", "INPUT", ANY, grid),
        ("distanceraster", "MASK", POLYGONS, grid | {"INPUT": sites}),
        ("idw", "INPUT", ANY, samples | grid),
        ("idw", "BARRIERS", ANY, samples | grid),
        ("idw", "MASK", POLYGONS, samples | grid),
        ("idwpoints", "TARGET", ANY, samples),
        ("idwcrossvalidation", "INPUT", ANY, samples),
        ("kriging", "INPUT", ANY, samples | grid | variogram),
        ("krigingpoints", "TARGET", ANY, samples | variogram),
        ("heatmap", "INPUT", POINTS, grid),
        ("kmeans", "INPUT", ANY, {"CLUSTERS": 2}),
        ("viewshed", "OBSERVERS", ANY, terrain | {"OUTPUT_OBSERVERS": "memory:"}),
        ("viewshed", "OBSTACLES", ANY, terrain | walls | {"OBSERVERS": sites}),
        ("viewshed", "MASK", POLYGONS, terrain | {"OBSERVERS": sites}),
        ("intervisibility", "TARGETS", ANY, terrain | {"OBSERVERS": sites}),
        ("ztv", "STRUCTURES", ANY, terrain | {"TIP_HEIGHT": 30}),
        ("skyline", "OBSERVERS", ANY, terrain | {"STEP": 45}),
        ("siting", "CANDIDATES", ANY, siting),
        ("siting", "DEMAND", ANY, siting),
        ("radiocoverage", "TRANSMITTERS", POINTS, radio),
        ("radiocoverage", "RECEIVERS", POINTS, radio | {"OUTPUT_RECEIVERS": "memory:"}),
        (
            "diffusion",
            "SOURCE_POINTS",
            POINTS,
            terrain | {"DURATION": 9, "CONDUCTIVITY": 1, "SOURCE_FIELD": "z"},
        ),
        ("networkmatrix", "INPUT", ANY, {"NETWORK": road, "TARGET": sites, "OUTPUT_GEOMETRY": 1}),
        (
            "networknearest",
            "NETWORK",
            LINES,
            {"INPUT": sites, "INPUT_2": sites, "OUTPUT_LINES": "memory:"},
        ),
        ("networknearest", "INPUT_2", ANY, {"NETWORK": road, "INPUT": sites}),
        (
            "serviceareas",
            "NETWORK",
            LINES,
            {"INPUT": sites, "COSTS": "90", "OUTPUT_ISLANDS": "memory:"},
        ),
        ("costdistance", "INPUT", ANY, grid),
        ("costdistance", "BARRIERS", ANY, grid | {"INPUT": sites}),
        ("costdistance", "TARGET", ANY, grid | {"INPUT": sites, "OUTPUT_LINES": "memory:"}),
        ("traffic", "INPUT", LINES, {"DENSITY": 0.3, "DURATION": 3}),
        ("traffic", "ZONES", ANY, demand | {"INPUT": road, "DURATION": 3}),
    ]
