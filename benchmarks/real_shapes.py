"""Buffers of real roads, buildings and coasts. Each checks its result."""

from itertools import product
from pathlib import Path

import numpy as np
import shapely
from osgeo import gdal, ogr
from qgis.core import QgsApplication

from tests.support import answers

from .harness import Row
from .inputs import table
from .real_data import HELSINKI

TENFOLD = 14, 35  # Ten times the roads' usual 7 x 7 copies.


def with_data(path):
    def decorate(case):
        def checked(bench, **options):
            if path.exists():
                return case(bench, **options)
            print(f"The case '{case.__name__}' is left out, since there is no {path}.")
            return ()

        return checked

    return decorate


with_helsinki = with_data(HELSINKI)


def repeated(bench, name, side, crs="EPSG:3067"):
    """Return a file of a layer's valid features, repeated side by side as in a larger city.

    `side` is the number of copies each way, or a pair for across and up.
    """
    across, up = np.broadcast_to(side, 2)
    path = Path(bench.path(f"{name}_{across}x{up}_{crs[5:]}.gpkg"))
    if path.exists():
        return str(path)
    with (
        gdal.OpenEx(HELSINKI) as source,
        gdal.GetDriverByName("GPKG").Create(
            draft := bench.path("draft.gpkg"), 0, 0, 0, gdal.GDT_Unknown
        ) as copy,
    ):
        given = source.GetLayer(name)
        layer = copy.CreateLayer(name, given.GetSpatialRef(), given.GetGeomType())
        layer.CreateFields(given.schema)
        features = list(given)
        blobs = [bytes(feature.geometry().ExportToIsoWkb()) for feature in features]
        shapes = shapely.from_wkb(blobs, on_invalid="ignore")
        valid = np.flatnonzero(shapely.is_valid(shapes))
        layer.StartTransaction()
        for shift in product(1100 * np.arange(across), 1700 * np.arange(up)):
            moved = shapely.transform(shapes[valid], lambda xy, shift=shift: xy + shift)
            for row, blob in zip(valid, shapely.to_wkb(moved), strict=True):
                feature = ogr.Feature(layer.GetLayerDefn())
                feature.SetFrom(features[row])
                feature.SetGeometry(ogr.CreateGeometryFromWkb(blob))
                layer.CreateFeature(feature)
        layer.CommitTransaction()
    gdal.VectorTranslate(str(path), draft, dstSRS=crs).Close()
    Path(draft).unlink()
    return str(path)


def against_qgis(bench, work, output="buffers.gpkg", **given):
    ours = bench.tool("buffer", output, **given)
    count, shapes = table(given["INPUT"], "geom", most=3000)
    if output == "memory:":
        assert ours.result["OUTPUT"].featureCount() == count
    else:
        rows, found = table(ours.result["OUTPUT"], "geom", most=3000)
        assert rows == count
        expected = shapely.buffer(shapes, given["DISTANCE"], quad_segs=5)
        is_sound = ~answers.have_false_holes(expected, shapes, given["DISTANCE"])
        answers.assert_same_areas(found[is_sound], expected[is_sound])
    peer = bench.qgis("native:buffer", output.replace("buffers", "peer"), **given)
    return Row(f"{count:,} {work}", ours, "native:buffer", peer)


@with_helsinki
def roads(bench):
    given = {"INPUT": repeated(bench, "roads", 7), "DISTANCE": 10}
    yield against_qgis(bench, "roads, 10 m", **given)
    yield against_qgis(bench, "roads, 10 m, to memory", "memory:", **given)


@with_helsinki
def tenfold_roads(bench):
    yield against_qgis(bench, "roads, 10 m", INPUT=repeated(bench, "roads", TENFOLD), DISTANCE=10)


@with_helsinki
def buildings(bench):
    for metres in (5, -1):
        given = {"INPUT": repeated(bench, "buildings", 14), "DISTANCE": metres}
        yield against_qgis(bench, f"buildings, {metres} m", **given)


@with_helsinki
def dissolved_roads(bench):
    for side in (7, 1):
        given = {"INPUT": repeated(bench, "roads", side), "DISTANCE": 10, "DISSOLVE": True}
        ours = bench.tool("buffer", "buffers.gpkg", **given)
        count, lines = table(given["INPUT"], "geom")
        corner = shapely.total_bounds(lines)[:2]
        window = shapely.box(*corner, *corner + 2500)
        near = shapely.buffer(lines[shapely.dwithin(lines, window, 10)], 10, quad_segs=5)
        found = table(ours.result["OUTPUT"], "geom")[1]
        assert found[0].is_valid
        answers.assert_same_areas(found & window, [shapely.union_all(near) & window])
        peer = bench.qgis("native:buffer", "peer.gpkg", **given)
        yield Row(f"{count:,} roads, 10 m, dissolved", ours, "native:buffer", peer)


@with_helsinki
def roads_in_degrees(bench):
    planar = bench.tool("buffer", "buffers.gpkg", INPUT=repeated(bench, "roads", 7), DISTANCE=10)
    path = repeated(bench, "roads", 7, "EPSG:4326")
    ours = bench.tool("buffer", "buffers.gpkg", INPUT=path, DISTANCE=10)
    both = (table(file, "geom", most=20)[1] for file in (ours.result["OUTPUT"], path))
    for found, road in zip(*both, strict=True):
        answers.assert_geodesic_buffer(found, road, 10, 5)
    yield Row("R1 in degrees, geodesic", ours, "our own R1", planar.seconds)


@with_helsinki
def rings(bench):
    given = {"INPUT": repeated(bench, "roads", 2), "RINGS": 3, "DISTANCE": 10}
    ours = bench.tool("multiringbuffer", "buffers.gpkg", **given)
    count, lines = table(given["INPUT"], "geom", most=20)
    rows, found = table(ours.result["OUTPUT"], "geom", most=60)
    assert rows == 3 * count
    areas = shapely.area(found).reshape(-1, 3).sum(axis=1)
    np.testing.assert_allclose(areas, shapely.area(shapely.buffer(lines, 30, quad_segs=40)), 1e-6)
    peer = bench.qgis("native:multiringconstantbuffer", "peer.gpkg", **given)
    yield Row(f"{count:,} roads, 3 rings of 10 m", ours, "native:multiringconstantbuffer", peer)


def world(bench):
    source = Path(QgsApplication.pkgDataPath(), "resources/data/world_map.gpkg")
    gdal.VectorTranslate(bench.path("countries.gpkg"), str(source), layers=["countries"]).Close()
    return bench.path("countries.gpkg")


def maritime_zones(bench):
    countries = world(bench)
    ours = bench.tool("buffer", "buffers.gpkg", INPUT=countries, DISTANCE=200, UNITS=5)
    (count, zones), (_, lands) = (table(p, "geom") for p in (ours.result["OUTPUT"], countries))
    assert shapely.is_valid(zones).all()
    for row in np.argsort(shapely.get_num_coordinates(lands))[:: count // 4]:
        answers.assert_geodesic_buffer(zones[row], lands[row], 370_400, 5)
    yield Row(f"{count} countries, 200 nautical miles", ours)
