"""With default settings, a Python function gives what its tool gives: the values, the warnings and
the refusals. The inputs have gaps, repeats and codes for no data."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsProperty

from gpu_geoproc.compute import (
    Job,
    Monitor,
    buffer,
    diffusion,
    distance,
    heatmap,
    idw,
    kmeans,
    kriging,
    proximity,
    traffic,
    zones,
)
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.runtime.errors import InputError
from tests.support.qgis_helpers import column, dem_file, points, read_raster, rows, shapes, vector

# Each has a place, and its units in about a kilometre.
MAPS = {
    "UTM": ("EPSG:32633", 15, 45, 1000),
    "degrees": ("EPSG:4326", 25, 60, 0.01),
    "Web Mercator": ("EPSG:3857", 10, 60, 2000),
    "feet": ("EPSG:2229", -118, 34.2, 3300),
}
# A tool counts the rows without geometry as it reads them, and Python as it leaves them out.
ABOUT_PLACES = r"have no geometry|have no place\.|point\(s\) have no estimate"


def gist(warnings):
    """Leave out the names, since a tool has fields and feature ids where Python has positions."""
    texts = {re.sub(r"^.*? holds |(feature|row|place:|zone) [\d, ]+", "", w) for w in warnings}
    return {text for text in texts if not re.search(ABOUT_PLACES, text)}


class Heard(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.warnings = []

    def pushWarning(self, message):
        self.warnings.append(message)


class Listener(Monitor):
    def __init__(self):
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


@dataclass
class Case:
    tools: object
    crs: str
    origin: np.ndarray
    kilometre: float
    random: np.random.Generator

    def __post_init__(self):
        self.feedback, self.listener = Heard(), Listener()
        self.job = Job("cpu", monitor=self.listener)
        self.python = {"crs": self.crs, "job": self.job}

    def tool(self, name, **given):
        return self.tools.results(name, feedback=self.feedback, **given)

    def places(self, count):
        """One is missing, and two are at one spot."""
        places = self.origin + self.random.uniform(0, 3 * self.kilometre, (count, 2))
        places[1], places[5] = np.nan, places[4]
        return places

    def values(self, places, code=-9999.0):
        east, north = np.nan_to_num((places - self.origin) / self.kilometre).T
        values = 20 + 5 * np.sin(east) + north + self.random.normal(0, 0.3, len(places))
        values[[2, 3, 6]] = np.nan, code, np.inf
        return values

    def layer(self, places, **columns):
        columns = {n: [None if np.isnan(v) else v for v in c.tolist()] for n, c in columns.items()}
        return points([None if np.isnan(p[0]) else p for p in places], self.crs, **columns)

    def assert_warned_alike(self, *words):
        heard = self.listener.warnings
        assert gist(heard) == gist(self.feedback.warnings)
        assert len(set(heard)) == len(heard)
        for some in words:
            assert any(some in warning for warning in heard), some


@pytest.fixture(params=MAPS)
def case(request, cpu):
    crs, lon, lat, kilometre = MAPS[request.param]
    origin = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    random = np.random.default_rng(list(MAPS).index(request.param))
    return Case(cpu, crs, np.array(origin), kilometre, random)


def numbers(layer, *names):
    return np.array(rows(layer, *names), float).T


def same(found, expected):
    """A Float32 raster keeps seven digits."""
    assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def grid_of(raster):
    return Grid(*raster.values.shape, raster.transform)


def test_distance_matrices(case):
    inputs, targets = case.places(9), case.places(12)
    layers = {"INPUT": case.layer(inputs), "TARGET": case.layer(targets)}
    found = case.tool("distancematrix", **layers)["OUTPUT"]
    pairs = distance.neighbours(inputs, targets, **case.python)
    assert gist(case.feedback.warnings) == set()
    assert set(case.listener.warnings) < set(case.feedback.warnings)
    table = numbers(found, "InputID", "TargetID", "Distance")
    same(table[:, table[0] != 2], [pairs.inputs + 1, pairs.targets + 1, pairs.distances])
    found = case.tool("distancematrix", **layers, MATRIX_TYPE=2)["OUTPUT"]
    same(
        numbers(found, "MEAN", "STDDEV", "MIN", "MAX").T,
        distance.summary(inputs, targets, **case.python),
    )


def test_the_nearest_line(case):
    homes = case.places(12)
    roads = [*shapely.linestrings(case.places(14)[2:].reshape(6, 2, 2)[[0, 2, 3, 4, 5]]), None]
    layer = vector("LineString", [road and road.wkt for road in roads], case.crs, road=[*range(6)])
    found = case.tool("joinbynearest", INPUT=case.layer(homes), INPUT_2=layer)["OUTPUT"]
    matches = proximity.nearest(homes, roads, **case.python)
    table = numbers(found, "road", "distance", "nearest_x", "nearest_y")
    same(np.delete(table, 1, axis=1), [matches.targets, matches.distances, *matches.ends.T])
    case.assert_warned_alike("1 input(s) that have no place", "1 target(s) that have no place")


def test_totals_within_each_rows_distance(case):
    inputs, targets = case.places(9), case.places(60)
    rain, reach = case.values(targets), case.random.uniform(500, 2500, 9)
    reach[[3, 7]] = np.nan, -9999
    layers = {"INPUT": case.layer(inputs, reach=reach), "TARGET": case.layer(targets, rain=rain)}
    given = {"FIELDS": ["rain"], "DISTANCE": QgsProperty.fromField("reach")}
    found = case.tool("nearbysummary", **layers, **given)["OUTPUT"]
    totals = proximity.totals(inputs, targets, reach, rain, **case.python)
    table = numbers(found, "rain_sum", "rain_mean", "rain_min", "rain_max")
    same(table.T, np.hstack([totals.sums, totals.means, totals.minima, totals.maxima]))
    assert_array_equal(np.nan_to_num(numbers(found, "count")[0]), totals.counts)
    assert np.nanmin(table[2]) > 0 and np.isnan(table[:, [1, 3, 7]]).all()
    assert gist(case.listener.warnings) < gist(case.feedback.warnings)


def test_distance_rasters(case):
    sites = case.places(9)
    given = {"INPUT": case.layer(sites), "PIXEL_SIZE": case.kilometre / 10}
    found = read_raster(case.tool("distanceraster", **given)["OUTPUT"])
    grid = Grid.covering(shapely.points(sites), case.kilometre / 10)
    assert grid == grid_of(found)
    same(found.values, proximity.distance_raster(sites, grid, **case.python).distances)
    case.assert_warned_alike()


@pytest.mark.parametrize("family", [idw, kriging])
def test_surfaces(case, family):
    samples, name = case.places(40), family.__name__.rpartition(".")[2]
    rain = case.values(samples)
    given = {"INPUT": case.layer(samples, rain=rain), "FIELD": "rain"}
    found = read_raster(case.tool(name, **given, PIXEL_SIZE=case.kilometre / 10)["OUTPUT"])
    grid = Grid.covering(shapely.points(samples), case.kilometre / 10)
    surface = family.on_grid(samples, rain, grid, **case.python)
    assert grid == grid_of(found) and found.values.min() > 0
    same(found.values, surface if family is idw else surface[0])
    own = ["share their spot", "only 35 samples"] if family is kriging else []
    case.assert_warned_alike("usual code", "3 sample(s) that have no value", *own)

    targets = case.places(9)
    found = case.tool(f"{name}points", **given, TARGET=case.layer(targets))["OUTPUT"]
    fields = ["kriging", "variance"] if family is kriging else ["idw"]
    same(numbers(found, *fields).squeeze(), family.at_points(samples, rain, targets, **case.python))


def test_cross_validation_of_bunched_samples(case):
    samples = case.places(8)[np.arange(80) % 8]
    samples[8:] += case.random.normal(0, case.kilometre / 300, (72, 2))
    rain = case.values(samples)
    found = case.tool("idwcrossvalidation", INPUT=case.layer(samples, rain=rain), FIELD="rain")
    tried = [1, 1.5, 2, 2.5, 3, 4], [0, 6, 12, 24]
    _, best, estimates = idw.cross_validate(samples, rain, *tried, **case.python)
    same(
        [found[n] for n in ("BEST_POWER", "BEST_NEIGHBORS", "RMSE")],
        [best.power, best.neighbours, best.rmse],
    )
    same(column(found["OUTPUT"], "predicted"), estimates[~np.isnan(estimates)])
    case.assert_warned_alike("bunched")


def test_heat_maps(case):
    places = case.places(30)
    weights, radii = case.values(places), case.random.uniform(100, 400, 30)
    radii[[8, 9]] = 0, np.nan
    layer = case.layer(places, weight=weights, radius=radii)
    found = read_raster(case.tool("heatmap", INPUT=layer)["OUTPUT"])
    grid = heatmap.default_grid(places, 100, **case.python)
    assert grid.shape == found.values.shape
    assert_allclose(grid.transform, found.transform, rtol=1e-12)

    given = {"WEIGHT_FIELD": "weight", "RADIUS_FIELD": "radius", "PIXEL_SIZE": case.kilometre / 4}
    found = read_raster(case.tool("heatmap", INPUT=layer, **given)["OUTPUT"])
    case.listener.warnings.clear()
    same(found.values, heatmap.on_grid(places, grid_of(found), radii, weights, **case.python))
    case.assert_warned_alike("usual code", "no radius above 0", "no weight")


def test_clusters(case):
    places = case.places(40)
    table = np.column_stack([case.values(places), case.random.uniform(0, 1e6, 40)])
    layer = case.layer(places, rain=table[:, 0], income=table[:, 1])
    found = case.tool("kmeans", INPUT=layer, OUTPUT_CENTERS="memory:")
    clustering = kmeans.cluster(places, 5, **case.python)
    assert_array_equal(
        np.nan_to_num(numbers(found["OUTPUT"], "CLUSTER_ID")[0], nan=-1), clustering.labels
    )
    same(shapely.get_coordinates(shapes(found["OUTPUT_CENTERS"])), clustering.centres)
    same(found["INERTIA"], clustering.inertia)

    found = case.tool("kmeans", INPUT=layer, FIELDS=["rain", "income"], CLUSTERS=39)
    clustering = kmeans.cluster(table, 39, kmeans.Options(standardize=True), job=case.job)
    assert_array_equal(
        np.nan_to_num(numbers(found["OUTPUT"], "CLUSTER_ID")[0], nan=-1), clustering.labels
    )
    case.assert_warned_alike("usual code", "3 row(s) lack", "only 37 distinct")


def test_diffusion(case, tmp_path):
    grid = Grid.covering((*case.origin, *case.origin + 3 * case.kilometre), case.kilometre / 5)
    start, k = case.random.normal(50, 1, (2, *grid.shape))
    fixed = np.full(grid.shape, np.finfo("f4").min, float)
    start[3, 3], start[0], k[9, 9], fixed[0], fixed[-1] = -9999, np.nan, np.nan, 40, 45
    wells = case.places(9)
    wells[7], wells[8] = wells[7] + 9 * case.kilometre, case.origin + case.kilometre / 10
    rates = -case.values(wells, 9999)
    files = {
        name: dem_file(tmp_path / f"{name}.tif", values, grid.transform, case.crs)
        for name, values in (("INPUT", start), ("CONDUCTIVITY_RASTER", k), ("FIXED_RASTER", fixed))
    }
    given = {"SOURCE_POINTS": case.layer(wells, rate=rates), "SOURCE_FIELD": "rate", "AMBIENT": 9}
    found = case.tool("diffusion", **files, **given, DURATION=500)
    sources = diffusion.PointSources(*grid.position_of(wells), rates)
    medium = diffusion.Medium(k, ambient=9, fixed=fixed, points=sources)
    options = diffusion.DiffusionOptions(500)
    states, budget = diffusion.diffuse(start, medium, options, grid, **case.python)
    same(read_raster(found["OUTPUT"]).values, states[0])
    same(
        [found["STORED"], found["ADDED"], found["LOST"]], [budget.stored, budget.added, budget.lost]
    )
    assert np.nanmin(states) > 0 and np.isnan(states).sum() == 2
    case.assert_warned_alike("no rate", "off the", "in fixed cells", "no conductivity", "ambient")


def test_traffic(case):
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (2, 0), (3, 3), (3, 4), (np.nan, np.nan)])
    places = case.origin + corners * case.kilometre / 3
    lines = shapely.linestrings(places[[(0, 1), (1, 2), (2, 3), (3, 0), (1, 4), (5, 6), (2, 4)]])
    settings = {
        "lanes": [1, 2, None, 1, 1, 1, 0],
        "speed": [50, -9999, 30, None, 70, 50, 50],
        "direction": [0, 1, None, 0, -1, 0, 0],
    }
    table = {"start": [0, 2, 4, 0, 3, 7, 1, 2], "end": [2, 0, 3, 5, 3, 1, 0, 1]}
    counts = [300, 40, 25.5, 3, 2, 4, None, -9999]
    found = case.tool(
        "traffic",
        INPUT=vector("LineString", shapely.to_wkt(lines, -1), case.crs, **settings),
        LANES=QgsProperty.fromField("lanes"),
        SPEED=QgsProperty.fromField("speed"),
        DIRECTION_FIELD="direction",
        DEMAND=vector("None", [None] * 8, **table, trips=[n and float(n) for n in counts]),
        ORIGIN_FIELD="start",
        DESTINATION_FIELD="end",
        TRIPS_FIELD="trips",
        ZONES=case.layer(places, zone=np.arange(8)),
        ZONE_FIELD="zone",
        DURATION=300,
        OUTPUT_TRIPS="memory:",
    )
    demand, options = traffic.Trips(places, *table.values(), counts), traffic.TrafficOptions(300)
    run = traffic.simulate(traffic.Roads(lines, **settings), demand, options, **case.python)
    flows, journeys = run.flows, run.journeys
    same(numbers(found["OUTPUT"], "flow", "speed", "delay"), [flows.flow, flows.speed, flows.delay])
    same(numbers(found["OUTPUT_TRIPS"], "arrived", "length"), [journeys.arrived, journeys.metres])

    for side in case.feedback, case.listener:
        defaults = [w for w in side.warnings if "the default" in w]
        side.warnings = list(set(side.warnings) - set(defaults))
        assert len(defaults) == 2
    case.assert_warned_alike(
        "no number of trips",
        "zones are missing",
        "closed",
        "main network",
        "same vertex",
        "still wait",
    )


def both_ways(case, places, values, reach):
    """Return each family's tool with its parameters, and its function."""
    layer, python = case.layer(places, z=values), case.python
    grid = Grid.covering(shapely.points(places), case.kilometre)
    samples = {"INPUT": layer, "FIELD": "z", "TARGET": layer, "RADIUS": reach}
    near = {"INPUT": layer, "MAX_DISTANCE": reach}
    return {
        "idwpoints": (
            samples,
            lambda: idw.at_points(places, values, places, idw.Options(radius=reach), **python),
        ),
        "krigingpoints": (
            samples,
            lambda: kriging.at_points(
                places, values, places, options=kriging.Options(radius=reach), **python
            ),
        ),
        "heatmap": (
            {"INPUT": layer, "WEIGHT_FIELD": "z", "RADIUS": reach},
            lambda: heatmap.on_grid(places, grid, reach, values, **python),
        ),
        "nearbysummary": (
            {"INPUT": layer, "TARGET": layer, "FIELDS": ["z"], "DISTANCE": reach},
            lambda: proximity.totals(places, places, reach, values, **python),
        ),
        "kmeans": (
            {"INPUT": layer, "WEIGHT_FIELD": "z"},
            lambda: kmeans.cluster(places, 5, weights=values, **python),
        ),
        "distancematrix": (
            near | {"TARGET": layer},
            lambda: distance.neighbours(places, places, distance.Options(limit=reach), **python),
        ),
        "joinbynearest": (
            near | {"INPUT_2": layer},
            lambda: proximity.nearest(places, places, proximity.Options(limit=reach), **python),
        ),
        "distanceraster": (
            near,
            lambda: proximity.distance_raster(places, grid, limit=reach, **python),
        ),
    }


def without_labels(message):
    """Only a tool has the dialog's labels to put after its ids."""
    return re.sub(r"(?<=[A-Z]{3})(?: \('[^']*'\)|: '[^']*')", "", message)


def assert_both_refuse(case, words, ways, spared=()):
    for name in ways.keys() - set(spared):
        given, function = ways[name]
        with pytest.raises(QgsProcessingException) as raised:
            case.tool(name, **given)
        assert re.search(words, without_labels(str(raised.value)))
        with pytest.raises(InputError, match=words):
            function()


@pytest.fixture
def degrees(cpu):
    return Case(cpu, "EPSG:4326", np.array([25.0, 60]), 0.01, np.random.default_rng(0))


def test_both_refuse_a_code_that_may_be_a_value(degrees, tmp_path):
    places = degrees.places(30)
    ways = both_ways(degrees, places, degrees.values(places, 9999), 500)
    start = np.array([[9999.0, 5], [4, 3]])
    ways["diffusion"] = (
        {"INPUT": dem_file(tmp_path / "a.tif", start), "CONDUCTIVITY": 1, "DURATION": 1},
        lambda: diffusion.diffuse(start, diffusion.Medium(1), diffusion.DiffusionOptions(1)),
    )
    without_values = "distancematrix", "joinbynearest", "distanceraster"
    assert_both_refuse(degrees, "set MISSING_VALUE to 9999", ways, without_values)


def test_both_take_the_code_that_is_named(degrees):
    places, targets = degrees.places(30), degrees.places(9)
    rain, options = degrees.values(places, -1), idw.Options(missing_value=-1)
    given = {"INPUT": degrees.layer(places, rain=rain), "TARGET": degrees.layer(targets)}
    found = degrees.tool("idwpoints", **given, FIELD="rain", MISSING_VALUE=-1)["OUTPUT"]
    same(numbers(found, "idw")[0], idw.at_points(places, rain, targets, options, **degrees.python))
    degrees.assert_warned_alike("3 sample(s) that have no value")


def test_both_refuse_a_distance_that_may_be_degrees(degrees):
    places = degrees.places(30)
    ways = both_ways(degrees, places, degrees.values(places), 0.01)
    given = {"INPUT": degrees.layer(places), "DISTANCE": 0.01}
    ways["buffer"] = given, lambda: buffer.buffer(places, 0.01, crs=4326)
    ways["zones"] = given, lambda: zones.zones(places, 0.01, crs=4326)
    assert_both_refuse(degrees, "may mean degrees or metres", ways, ["kmeans"])


@pytest.mark.parametrize("crs", ["EPSG:32635", "EPSG:3857"])
def test_both_refuse_degrees_on_a_projected_crs(degrees, crs, tmp_path):
    case = replace(degrees, crs=crs)
    places = case.places(30)
    ways = both_ways(case, places, case.values(places), 500)
    road, grid = shapely.LineString(places[2:4]), Grid.covering((25.1, 60.1, 25.2, 60.2), 0.05)
    ways["traffic"] = (
        {"INPUT": vector("LineString", [road.wkt], crs), "DENSITY": 1},
        lambda: traffic.simulate(traffic.Roads(road), 1, crs=crs),
    )
    start, options = np.eye(2), diffusion.DiffusionOptions(1)
    heads = dem_file(tmp_path / "a.tif", start, grid.transform, crs)
    ways["diffusion"] = (
        {"INPUT": heads, "CONDUCTIVITY": 1, "DURATION": 1},
        lambda: diffusion.diffuse(start, diffusion.Medium(1), options, grid, crs=crs),
    )
    assert_both_refuse(case, "look like degrees", ways)


def test_both_refuse_a_radius_that_no_raster_could_show(degrees):
    places = replace(degrees, kilometre=2).places(30)
    ways = {
        "heatmap": (
            {"INPUT": degrees.layer(places)},
            lambda: heatmap.default_grid(places, 100, crs=4326),
        )
    }
    assert_both_refuse(degrees, "A RADIUS of 100,000 suits", ways)
