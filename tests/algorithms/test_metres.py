"""The same ground, expressed in a dozen CRSs, gives the same answer within 1%, in the tools and in
Python. The answers come from pyproj's geodesics."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from qgis.core import QgsProcessingException

from gpu_geoproc.compute import (
    buffer,
    diffusion,
    distance,
    heatmap,
    idw,
    kmeans,
    kriging,
    proximity,
    traffic,
    viewshed,
)
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.zones import zones
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers
from tests.support.answers import WGS84
from tests.support.qgis_helpers import column, dem_file, points, shapes, vector

FOOT = 1200 / 3937
# Each has a place, and the metres in its unit of distance.
MAPS = {
    "UTM": ("EPSG:32635", 25, 70, 1),
    "far from its UTM zone": ("EPSG:32631", 25, 50, 1),
    "degrees": ("EPSG:4326", 25, 70, 1),
    "feet": ("EPSG:2229", -118, 34.2, FOOT),
    "feet, far from their state": ("EPSG:2229", -118, 52, FOOT),
    "Web Mercator": ("EPSG:3857", 10, 60, 1),
    "cylindrical equal-area": ("EPSG:6933", 10, 60, 1),
    "equirectangular": ("EPSG:4087", 10, 60, 1),
    "polar": ("EPSG:3413", 25, 50, 1),
    "far from a conic's centre": ("EPSG:3034", 25, 70, 1),
    "Albers": ("EPSG:5070", -96, 55, 1),
    "Equal Earth": ("EPSG:8857", 120, 60, 1),
}


@dataclass
class Ground:
    crs: str
    lon: float
    lat: float
    unit: float
    seed: int

    def on_map(self, lonlat):
        forward = pyproj.Transformer.from_crs(4326, self.crs, always_xy=True)
        return np.column_stack(forward.transform(*np.transpose(lonlat)))

    def in_degrees(self, xy):
        inverse = pyproj.Transformer.from_crs(self.crs, 4326, always_xy=True)
        return np.column_stack(inverse.transform(*np.transpose(xy)))

    def towards(self, azimuths, metres):
        azimuths, metres, lon, lat = np.broadcast_arrays(azimuths, metres, self.lon, self.lat)
        return self.on_map(np.column_stack(WGS84.fwd(lon, lat, azimuths, metres)[:2]))

    def scattered(self, count, offset=0):
        random = np.random.default_rng(self.seed + offset)
        return self.towards(random.uniform(0, 360, count), random.uniform(100, 3000, count))

    def metres(self, first, second):
        return answers.distances(self.in_degrees(first), self.in_degrees(second), "geodesic")

    def area(self, shape):
        return abs(WGS84.geometry_area_perimeter(shapely.transform(shape, self.in_degrees))[0])

    def layer(self, places, **columns):
        return points(places, self.crs, **columns)

    def grid(self, cells=81):
        """Square cells of the map, which hold 3 km in every direction."""
        (x, y), rim = self.towards([0], 0)[0], self.towards(np.arange(0, 360, 10), 3000)
        side = 2 * np.abs(rim - [x, y]).max() / cells
        return Grid(cells, cells, (x - side * cells / 2, side, 0, y + side * cells / 2, 0, -side))


@pytest.fixture(params=MAPS)
def ground(request):
    return Ground(*MAPS[request.param], list(MAPS).index(request.param))


def close(found, expected):
    assert_allclose(found, expected, rtol=0.01)


def test_the_nearest_is_the_nearest_on_the_ground(cpu, ground):
    home, targets = ground.towards([0], 0), ground.towards([0, 90], [1200, 1000])
    layers = {"INPUT": ground.layer(home), "INPUT_2": ground.layer(targets, way=["north", "east"])}
    joined = cpu("joinbynearest", **layers)
    assert column(joined, "way") == ["east"]
    close(column(joined, "distance")[0] * ground.unit, 1000)
    found = proximity.nearest(home, targets, crs=ground.crs)
    assert found.targets.tolist() == [1]
    close(found.distances * ground.unit, 1000)
    assert ground.metres(found.ends, targets[1:]) < 0.01


def test_matrices_and_counts(cpu, ground):
    first, second = ground.scattered(6), ground.scattered(9, 100)
    metres, layers = ground.metres(first, second), {"INPUT": ground.layer(first)}
    layers["TARGET"] = ground.layer(second)
    found = np.multiply(column(cpu("distancematrix", **layers), "Distance"), ground.unit)
    close(np.sort(found), np.sort(metres.ravel()))
    close(distance.matrix(first, second, crs=ground.crs) * ground.unit, metres)
    counts = column(cpu("nearbysummary", **layers, DISTANCE=2000 / ground.unit), "count")
    assert ((metres < 1980).sum(axis=1) <= counts).all()
    assert ((metres < 2020).sum(axis=1) >= counts).all()


def test_buffers_and_zones_are_round_on_the_ground(cpu, ground):
    site, reach = ground.towards([0], 0), 1000 / ground.unit
    given = {"INPUT": ground.layer(site), "DISTANCE": reach}
    for shape in (
        *shapes(cpu("buffer", **given)),
        *shapes(cpu("zones", **given)),
        *shapes(cpu("multiringbuffer", **given, RINGS=1)),
        *buffer.buffer(site, reach, crs=ground.crs),
        *zones(site, reach, crs=ground.crs),
        *shapely.polygons(buffer.circles(site, reach, crs=ground.crs)),
    ):
        close(ground.metres(site, shapely.get_coordinates(shape)), 1000)


def test_surfaces(cpu, ground):
    samples, targets = ground.scattered(20), ground.scattered(7, 100)
    values = np.random.default_rng(ground.seed).uniform(10, 90, 20)
    expected, _ = answers.idw(ground.metres(targets, samples), values)
    layers = {"INPUT": ground.layer(samples, z=values.tolist()), "TARGET": ground.layer(targets)}
    close(column(cpu("idwpoints", **layers, FIELD="z"), "idw"), expected)
    close(idw.at_points(samples, values, targets, crs=ground.crs), expected)

    site = ground.towards([0], 0)
    heat = cpu.raster("heatmap", INPUT=ground.layer(site), RADIUS=2000 / ground.unit, KERNEL=2)
    reached = heat.centres()[~np.isnan(heat.values.ravel())][::97]
    close(ground.metres(site, reached).max(), 2000)
    grid = ground.grid()
    centres = np.column_stack(
        [a.ravel() for a in np.broadcast_arrays(*grid.centres(*grid.window.indexes()))]
    )
    metres = ground.metres(site, centres).reshape(grid.shape)
    is_reached = ~np.isnan(heatmap.on_grid(site, grid, 2000 / ground.unit, crs=ground.crs))
    assert is_reached[metres < 1980].all() and not is_reached[metres > 2020].any()


def test_distance_rasters(cpu, ground):
    sites = ground.scattered(5)
    found = cpu.raster("distanceraster", INPUT=ground.layer(sites))
    expected = ground.metres(found.centres()[::997], sites).min(axis=1)
    close(found.values.ravel()[::997] * ground.unit, expected)


def test_clusters_follow_the_ground(cpu, ground):
    """The corners of a box that is a fifth longer from north to south pair up across it."""
    angle = np.degrees(np.arctan2(1000, 1200))
    corners = ground.towards([angle, -angle, 180 - angle, 180 + angle], 2000)
    assert column(cpu("kmeans", INPUT=ground.layer(corners), CLUSTERS=2), "CLUSTER_ID") == [
        0,
        0,
        1,
        1,
    ]
    found = kmeans.cluster(corners, 2, crs=ground.crs)
    assert_array_equal(found.labels, [0, 0, 1, 1])
    assert ground.metres(found.centres[:1], ground.towards([0], 1536)) < 20


def test_a_vehicle_drives_true_metres(ground):
    ends = ground.towards([0, 90], [0, 3000])
    roads, trips = (
        traffic.Roads(shapely.LineString(ends), speed=54),
        traffic.Trips(ends, [0], [1], 1, period=1),
    )
    options = traffic.TrafficOptions(duration=300, slowdown=0, interval=100)
    found = traffic.simulate(roads, trips, options, crs=ground.crs)
    assert found.journeys.arrived[0] == pytest.approx(200, abs=4)
    assert ground.metres(found.positions[1].points, ends[:1]) == pytest.approx(1500, abs=45)


def test_the_traffic_tool_drives_true_metres(cpu, ground):
    ends = ground.towards([0, 60], [0, 3000])
    given = {
        "INPUT": vector("LineString", [shapely.LineString(ends).wkt], ground.crs),
        "ZONES": ground.layer(ends),
        "DEMAND": vector("None", [None], start=[1], end=[2]),
        "ORIGIN_FIELD": "start",
        "DESTINATION_FIELD": "end",
    }
    timing = {"SPEED": 54, "SLOWDOWN": 0, "DURATION": 300, "DEPARTURE_PERIOD": 1}
    trips = cpu.results("traffic", **given, **timing, OUTPUT_TRIPS="memory:")["OUTPUT_TRIPS"]
    close(column(trips, "length"), 3000)
    assert column(trips, "duration") == [pytest.approx(200, abs=4)]


def test_kriging_lags_are_on_the_ground(cpu, ground):
    samples, targets = ground.scattered(14), ground.scattered(7, 100)
    values = np.random.default_rng(ground.seed).uniform(10, 90, 14)
    system = np.ones((15, 15))
    system[:14, :14], system[14, 14] = 500 * (1 - np.exp(-ground.metres(samples, samples) / 900)), 0
    sides = np.vstack([500 * (1 - np.exp(-ground.metres(samples, targets) / 900)), np.ones(7)])
    weights = np.linalg.solve(system, sides)
    expected = values @ weights[:14], (weights * sides).sum(axis=0)

    layers = {"INPUT": ground.layer(samples, z=values.tolist()), "TARGET": ground.layer(targets)}
    model = {"MODEL": 2, "NUGGET": 0, "SILL": 500, "RANGE": 900 / ground.unit}
    found = cpu("krigingpoints", **layers, FIELD="z", **model)
    close([column(found, "kriging"), column(found, "variance")], expected)
    variogram = kriging.Variogram("exponential", 0, 500, 900 / ground.unit)
    close(kriging.at_points(samples, values, targets, variogram, crs=ground.crs), expected)


def test_sight_lines_have_their_true_lengths_and_angles(cpu, ground, tmp_path):
    grid, heights = ground.grid(), np.zeros((81, 81), "f4")
    dem = dem_file(tmp_path / "dem.tif", heights, grid.transform, ground.crs, unit="m")
    eye, targets = ground.towards([0], 0), ground.towards([0, 45, 90, 135], 2000)
    given = {"OBSERVERS": ground.layer(eye), "TARGETS": ground.layer(targets), "INPUT": dem}
    given |= {"OBSERVER_HEIGHT": 200, "SNAP_TO_CELLS": False, "CURVATURE": False}
    if ground.crs == "EPSG:8857":  # Its cells are far from rectangles on the ground.
        with pytest.raises(QgsProcessingException, match=r"skews its cells.*Warp"):
            cpu("intervisibility", **given)
        with pytest.raises(InputError, match="skews its cells"):
            viewshed.Terrain.from_array(heights, grid, crs=ground.crs)
        return
    lines = cpu("intervisibility", **given)
    close(column(lines, "distance"), 2000)
    close(column(lines, "angle"), -np.degrees(np.arctan(0.1)))
    turns = np.subtract(column(lines, "azimuth"), [0, 45, 90, 135])
    assert_allclose((turns + 180) % 360, 180, atol=0.5)

    terrain = viewshed.Terrain.from_array(heights, grid, crs=ground.crs, z_factor=1)
    ends = viewshed.Observers(*grid.position(*eye.T)), viewshed.Targets(*grid.position(*targets.T))
    close(viewshed.links(terrain, *ends, viewshed.LinkOptions(snap=False)).distances, 2000)


@pytest.mark.parametrize("ground", [name for name in MAPS if name != "Equal Earth"], indirect=True)
def test_the_terrain_tools_reach_and_count_true_metres(cpu, ground, tmp_path):
    grid, site = ground.grid(161), ground.layer(ground.towards([0], 0))
    dem = dem_file(tmp_path / "dem.tif", np.zeros(grid.shape), grid.transform, ground.crs, unit="m")
    given = dict.fromkeys(("OBSERVERS", "STRUCTURES", "TRANSMITTERS", "CANDIDATES"), site)
    given |= {"INPUT": dem, "MAX_DISTANCE": 2500, "OBSERVER_HEIGHT": 50, "TIP_HEIGHT": 50}
    disc, centre = np.pi * 2500**2, ground.towards([0], 0)
    seen = cpu.results("viewshed", **given, OUTPUT_OBSERVERS="memory:")
    close(column(seen["OUTPUT_OBSERVERS"], "visible_m2"), disc)
    close(column(cpu("siting", **given), "added"), disc)
    close(cpu.raster("visibilityindex", **given, DIRECTIONS=8).values[80, 80], disc)
    assert_allclose(column(cpu("skyline", **given, STEP=45), "distance"), 2500, atol=110)  # A cell.
    level = cpu.results("radiocoverage", **given, FREQUENCY_MHZ=900, POWER_DBM=43)
    close(level["SERVED_KM2"] * 1e6, disc)
    zone = cpu.raster("ztv", **given)
    close(ground.metres(centre, zone.centres()[zone.values.ravel() == 1]).max(), 2500)


def test_a_continental_dem_is_measured_where_it_is_looked_at(cpu, tmp_path):
    ground = Ground("EPSG:3034", 25, 70, 1, 0)
    (x, y), cell = ground.towards([0], 0)[0], 20_000
    transform = x - 100.5 * cell, cell, 0, y + 5.5 * cell, 0, -cell
    dem = dem_file(tmp_path / "dem.tif", np.zeros((200, 120), "f4"), transform, ground.crs)
    eye, target = (ground.layer(ground.towards([90], metres)) for metres in (0, 40_000))
    given = {"OBSERVERS": eye, "TARGETS": target, "SNAP_TO_CELLS": False, "MAX_DISTANCE": 50_000}
    close(column(cpu("intervisibility", INPUT=dem, **given), "distance"), 40_000)


def test_heat_spreads_alike_in_every_direction(cpu, ground, tmp_path):
    """After a time t, a spot's heat lies at a mean squared distance of 4 k t."""
    grid, start = ground.grid(), np.zeros((81, 81))
    start[40, 40] = 1
    given = {"INPUT": dem_file(tmp_path / "start.tif", start, grid.transform, ground.crs)}
    given |= {"CONDUCTIVITY": 10, "DURATION": 10_000}
    run = partial(
        diffusion.diffuse, start, diffusion.Medium(10), diffusion.DiffusionOptions(10_000)
    )
    if ground.crs == "EPSG:8857":
        with pytest.raises(QgsProcessingException, match="skews its cells"):
            cpu("diffusion", **given)
        with pytest.raises(InputError, match="skews its cells"):
            run(grid, crs=ground.crs)
        return
    found = cpu.raster("diffusion", **given)
    squares = ground.metres(ground.towards([0], 0), found.centres()) ** 2
    for heat in found.values, run(grid, crs=ground.crs)[0]:
        close(np.average(squares.ravel(), weights=heat.ravel()), 4 * 10 * 10_000)


def test_a_far_target_is_measured_on_the_ground_too(cpu):
    home = points([(5e5, 5e6)])
    coast = vector("LineString", ["LINESTRING (105 0, 105 1)"], "EPSG:4326")
    expected = answers.distances([(15, 45.153477)], [(105, 1)], "geodesic")
    close(column(cpu("joinbynearest", INPUT=home, INPUT_2=coast), "distance"), expected[0])
