"""Proximity to real roads and countries. Each case checks its result."""

import numpy as np
import shapely
from osgeo import gdal
from pyproj import Transformer
from qgis.core import Qgis
from scipy.spatial import cKDTree

from gpu_geoproc.compute import wkb
from tests.support import answers, zone_checks
from tests.support.qgis_helpers import read_raster

from .harness import Row
from .inputs import samples, table, worldwide
from .real_data import PORTO, porto
from .real_shapes import repeated, with_data, with_helsinki, world


@with_helsinki
def nearest_roads(bench, count=200_000, copies=7):
    roads = repeated(bench, "roads", copies)
    lines = table(roads, "geom")[1]
    corners = shapely.total_bounds(lines).reshape(2, 2)
    spots = np.random.default_rng(0).uniform(*corners, (count, 2))
    homes = bench.inputs.layer(
        f"homes_{count}", wkb.from_points(spots), np.zeros(count), "EPSG:3067"
    )
    ours = bench.tool("joinbynearest", "joined.gpkg", INPUT=homes, INPUT_2=roads)
    rows, ids, found = table(ours.result["OUTPUT"], "id", "distance", most=5000)
    nearest = lines[shapely.STRtree(lines).nearest(shapely.points(spots[ids]))]
    np.testing.assert_allclose(
        found, shapely.distance(shapely.points(spots[ids]), nearest), 0, 1e-8
    )
    assert rows >= count
    peer = bench.qgis("native:joinbynearest", "peer.gpkg", INPUT=homes, INPUT_2=roads)
    work = f"{count:,} points to the nearest of {len(lines):,} roads"
    yield Row(work, ours, "native:joinbynearest", peer)


def nearest_countries(bench, count=1_000_000):
    countries, spots = world(bench), worldwide(count, 0)
    places = bench.inputs.layer("worldwide", wkb.from_points(spots), np.zeros(count), "EPSG:4326")
    given = {"INPUT": places, "INPUT_2": countries, "FIELDS_TO_COPY": ["NAME"]}
    ours = bench.tool("joinbynearest", "joined.gpkg", **given)
    rows, ids, found = table(ours.result["OUTPUT"], "id", "distance", most=300)
    expected = answers.distances_to_shapes(spots[ids], table(countries, "geom")[1])
    np.testing.assert_allclose(found, expected, 1e-6, 0.01)
    assert rows >= count
    yield Row(f"{count:,} points to the nearest country, geodesic", ours)


@with_helsinki
def road_distances(bench, columns=3000, rows=4600, copies=7):
    roads = repeated(bench, "roads", copies)
    lines = table(roads, "geom")[1]
    west, _, _, north = np.round(shapely.total_bounds(lines))
    cell = 2.625
    east, south = west + columns * cell, north - rows * cell
    given = {"INPUT": roads, "EXTENT": f"{west},{east},{south},{north}", "PIXEL_SIZE": cell}
    ours = bench.tool("distanceraster", "distances.tif", **given)
    with gdal.Open(ours.result["OUTPUT"]) as dataset:
        found = dataset.ReadAsArray()
    row, column = np.random.default_rng(0).integers((rows, columns), size=(5000, 2)).T
    centres = shapely.points(west + (column + 0.5) * cell, north - (row + 0.5) * cell)
    expected = shapely.distance(centres, lines[shapely.STRtree(lines).nearest(centres)])
    np.testing.assert_allclose(found[row, column], expected, 1e-6, 1e-6)
    assert found.shape == (rows, columns)

    def by_gdal():
        grid = {"outputBounds": (west, south, east, north), "width": columns, "height": rows}
        burnt = gdal.Rasterize(
            "", roads, format="MEM", burnValues=[1], outputType=gdal.GDT_Byte, **grid
        )
        driver = gdal.GetDriverByName("GTiff")
        with driver.Create(bench.path("peer.tif"), columns, rows, 1, gdal.GDT_Float32) as output:
            output.SetGeoTransform(burnt.GetGeoTransform())
            gdal.ComputeProximity(
                burnt.GetRasterBand(1), output.GetRasterBand(1), ["DISTUNITS=GEO"]
            )

    peer = bench.peer("proximity", by_gdal, output=bench.path("peer.tif"))
    work = f"distance raster of the roads, {columns} x {rows}"
    yield Row(work, ours, "gdal.Rasterize and ComputeProximity (approximate)", peer)


def world_zones(bench):
    countries = world(bench)
    given = {"INPUT": countries, "DISTANCE": 200, "TOLERANCE": 100 / 1852, "UNITS": 5}
    ours = bench.tool("zones", "zones.gpkg", **given)
    (count, zones), (_, lands) = (table(p, "geom") for p in (ours.result["OUTPUT"], countries))
    zone_checks.assert_coverage(zones)
    # No point of a border is farther from its own country than from any, give or take 100 m each.
    random = np.random.default_rng(0)
    for row in random.choice(np.flatnonzero(~shapely.is_empty(zones)), 25):
        spots = random.choice(zone_checks.edges_of(zones[row]), 8).mean(axis=1)
        own, least = (answers.distances_to_shapes(spots, s) for s in (lands[row : row + 1], lands))
        assert (own <= np.minimum(least + 200, 370_500)).all()
    yield Row(f"zones of {count} countries, 200 nautical miles, to 100 m", ours)


@with_helsinki
def road_zones(bench, copies=1):
    roads = repeated(bench, "roads", copies)
    ours = bench.tool("zones", "zones.gpkg", INPUT=roads, DISTANCE=50, TOLERANCE=0.5)
    (count, zones), (_, lines) = (table(p, "geom") for p in (ours.result["OUTPUT"], roads))
    zone_checks.assert_coverage(zones)
    spots = zone_checks.planar_probes(zones, 0.5, 1500)
    numbers, spots = zone_checks.drawn_zone(zones, spots), shapely.points(spots)
    least = shapely.distance(spots, lines[shapely.STRtree(lines).nearest(spots)])
    assert ((numbers >= 0) == (least <= 50)).all()
    own = shapely.distance(spots, lines[numbers])
    np.testing.assert_allclose(own[numbers >= 0], least[numbers >= 0], 0, 0.005)
    yield Row(f"zones of {count:,} roads, 50 m, to 0.5 m", ours)


def totals(bench, scale=1):
    """Shrink the radius with the scale, so that it holds as many points."""
    count, radius = 100_000 * scale, round(2000 / scale**0.5)
    given = {"INPUT": bench.inputs.points(count), "TARGET": bench.inputs.points(10 * count)}
    ours = bench.tool("nearbysummary", "totals.gpkg", **given, DISTANCE=radius, FIELDS=["value"])
    _, counts, sums = table(ours.result["OUTPUT"], "count", "value_sum", most=100)
    targets, values = samples(10 * count)
    near = cKDTree(targets).query_ball_point(samples(count)[0][:100], radius)
    assert counts.tolist() == list(map(len, near))
    np.testing.assert_allclose(sums, [values[rows].sum() for rows in near], 1e-12)
    yield Row(f"totals within {radius:,} m, {count:,} x {10 * count:,} points", ours)


@with_data(PORTO)
def distances_in_degrees(bench, cells=3000):
    """Time Porto's distance raster in degrees beside the same in UTM, with as many cells."""
    lonlat, owners = shapely.get_coordinates(porto()[0], return_index=True)
    utm = np.column_stack(Transformer.from_crs(4326, 32629, always_xy=True).transform(*lonlat.T))
    timings = []
    for crs, points in (("EPSG:32629", utm), ("EPSG:4326", lonlat)):
        lines = shapely.linestrings(points, indices=owners)
        column = wkb.Wkb.from_bytes(shapely.to_wkb(lines))
        kind = Qgis.WkbType.LineString
        roads = bench.inputs.layer(f"porto_{crs[5:]}", column, np.zeros(len(lines)), crs, kind)
        cell = np.sqrt(np.ptp(points, axis=0).prod()) / cells
        timings.append(bench.tool("distanceraster", "distances.tif", INPUT=roads, PIXEL_SIZE=cell))
    raster = read_raster(timings[1].result["OUTPUT"])
    some = np.random.default_rng(0).integers(raster.values.size, size=2000)
    in_utm = Transformer.from_crs(4326, 32629, always_xy=True).transform(*raster.centres()[some].T)
    places, lines = shapely.points(*in_utm), shapely.linestrings(utm, indices=owners)
    expected = shapely.distance(places, lines[shapely.STRtree(lines).nearest(places)])
    np.testing.assert_allclose(raster.values.flat[some], expected, 5e-4, 0.1)  # UTM is not true.
    work = f"distance raster of Porto's roads in degrees, {raster.values.size:,} cells"
    yield Row(work, timings[1], "our own in UTM", timings[0].seconds)
