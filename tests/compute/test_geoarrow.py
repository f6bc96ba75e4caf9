"""Arrow columns in and out, results for rasterio, xarray and pandas, and calls on one geometry."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from gpu_geoproc.compute import Job, buffer, distance, idw, proximity, zones
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers
from tests.support.mixed_shapes import mixed_shapes

geopandas = pytest.importorskip("geopandas")
pa = pytest.importorskip("pyarrow")
rasterio = pytest.importorskip("rasterio")
pytest.importorskip("xarray")
pytestmark = pytest.mark.usefixtures("plain_arrow")

ORIGIN = np.array([500_000, 5_000_000])
SHAPES = np.append(mixed_shapes(3, 60, ORIGIN, ORIGIN + 300, 12), [None, shapely.Point()])
SERIES = geopandas.GeoSeries(SHAPES, crs=32633)


def wkb_column(shapes, kind=None, **dialect):
    return pa.array(shapely.to_wkb(shapes, **dialect), kind or pa.binary())


def geoparquet_table(series):
    column = {"encoding": "WKB", "crs": series.crs.to_json_dict()}
    geo = json.dumps({"primary_column": "shape", "columns": {"shape": column}})
    return pa.table({"n": range(len(series)), "shape": wkb_column(series)}, metadata={"geo": geo})


WITH_CRS = {
    "column": lambda series: series.to_arrow(),
    "table": lambda series: geopandas.GeoDataFrame(
        {"n": 1}, series.index, geometry=series
    ).to_arrow(),
    "pyarrow's table": lambda series: pa.table(series.to_frame("geometry").to_arrow()),
    "stream": lambda series: pa.table(series.to_frame("geometry").to_arrow()).to_reader(7),
    "GeoParquet": geoparquet_table,
}
WITHOUT_CRS = {
    "chunks of a slice": lambda shapes: pa.chunked_array(
        [
            wkb_column([*shapes[-2:], *shapes[:9]])[2:],
            wkb_column(shapes[:0]),
            wkb_column(shapes[9:]),
        ]
    ),
    "views": lambda shapes: wkb_column(shapes, pa.binary_view()),
    "big-endian": lambda shapes: wkb_column(shapes, byte_order=0),
    "PostGIS's": lambda shapes: wkb_column(
        shapely.set_srid(shapely.force_3d(shapes, 7), 32633), include_srid=True
    ),
}


@pytest.mark.parametrize("form", [*WITH_CRS, *WITHOUT_CRS])
def test_buffers_come_back_as_arrow(job, form):
    given = WITH_CRS[form](SERIES) if form in WITH_CRS else WITHOUT_CRS[form](SHAPES)
    reach = pa.array([None, *[5.0] * (len(SHAPES) - 1)])
    found = geopandas.GeoSeries.from_arrow(buffer.buffer(given, reach, job=job))
    assert found.crs == (SERIES.crs if form in WITH_CRS else None)
    assert found[0] is found[len(SHAPES) - 2] is None and found.iloc[-1].is_empty
    expected = shapely.buffer(SHAPES[:-2], 5, quad_segs=5)
    is_sound = ~answers.have_false_holes(expected, SHAPES[:-2], 5) & (np.arange(len(expected)) > 0)
    answers.assert_same_areas(found.to_numpy()[:-2][is_sound], expected[is_sound])


@pytest.mark.parametrize("form", WITH_CRS)
def test_degrees_are_measured_in_metres_and_the_next_call_knows(form):
    spots = geopandas.GeoSeries.from_xy([10, 10.001, 11], [60] * 3, crs=4326)
    discs = buffer.buffer(WITH_CRS[form](spots), 100)
    assert_allclose(proximity.matrix(discs, [10, 60.01])[0], 1114.1 - 100, atol=1)
    merged = geopandas.GeoSeries.from_arrow(buffer.dissolve(discs))
    assert len(merged[0].geoms) == 2 and merged.crs.is_geographic


def test_plain_rows_never_become_shapely_geometries(monkeypatch):
    starts = ORIGIN + np.random.default_rng(0).uniform(0, 900, (50, 1, 2))
    lines = shapely.linestrings(starts + np.array([[0, 0], [30, 0], [50, 9]]))
    roads, spots = (
        geopandas.GeoSeries(shapes, crs=32633).to_arrow()
        for shapes in (lines, shapely.points(starts[:, 0] + 3))
    )
    buffer.buffer(lines, 5, job=Job("cpu"))  # The first call asks GEOS for its rules.
    made, parse = [], shapely.from_wkb
    with monkeypatch.context() as patch:
        patch.setattr(
            shapely, "from_wkb", lambda rows, **how: made.extend(rows) or parse(rows, **how)
        )
        job = Job("cpu")
        strips = buffer.buffer(roads, 5, job=job)
        near = proximity.nearest(spots, roads, job=job)
        table = distance.matrix(spots, spots, job=job)
    assert not made
    expected = shapely.union_all(shapely.buffer(lines, 5, quad_segs=5))
    answers.assert_same_areas(np.asarray(buffer.dissolve(strips, job=job)), [expected])
    points = shapely.points(starts[:, 0] + 3)
    assert_allclose(near.distances, shapely.distance(points[:, None], lines).min(axis=1), atol=1e-8)
    assert_allclose(table, shapely.distance(points[:, None], points))


def test_the_other_functions_take_arrow_as_they_take_shapely():
    given, spots = SERIES.to_arrow(), SERIES.centroid[:9]
    assert_array_equal(proximity.matrix(given, given), proximity.matrix(SERIES, SERIES))
    found = np.asarray(zones.zones(spots.to_arrow(), 20))
    assert shapely.equals_exact(found, zones.zones(spots, 20)).all()
    grid = Grid.covering(spots.to_arrow(), 20)
    assert grid == Grid.covering(spots, 20)
    expected = idw.on_grid(spots, range(9), grid)
    assert_array_equal(idw.on_grid(spots.to_arrow(), pa.array(range(9)), grid), expected)
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    assert np.asarray(buffer.dissolve(wkb_column([bow_tie, None])))[0].area == 2


def test_what_cannot_be_read_is_refused_with_the_fix():
    spots = SERIES.centroid[:3]
    two = pa.table(geopandas.GeoDataFrame({"other": spots}, geometry=spots).to_arrow())
    spherical = {
        "ARROW:extension:name": "geoarrow.wkb",
        "ARROW:extension:metadata": '{"edges": "spherical"}',
    }
    geography = pa.table([wkb_column(spots)], pa.schema([pa.field("g", "binary", True, spherical)]))
    for given, message in (
        (spots.to_arrow(geometry_encoding="geoarrow"), "geometry_encoding='WKB'"),
        (two, "2 geometry columns"),
        (geography, "spherical edges"),
        (pa.array([b"\1\2\0\0\0\xff\xff\xff\x7f"]), "not the well-known binary"),
        (pa.array([b"no"]), "not the well-known binary"),
    ):
        with pytest.raises(InputError, match=message):
            buffer.buffer(given, 1)


@pytest.mark.parametrize("transform", [(5e5, 10, 0, 5e6, 0, -10), (5e5, 8, 6, 5e6, 6, -8)])
def test_a_raster_goes_to_rasterio_and_xarray(tmp_path, transform):
    grid = Grid(2, 3, transform, 32633)
    values = np.array([[1, np.nan, 3], [4, 5, 6]])
    for given, options in (
        (values, {}),
        (values, {"nodata": -1}),
        (np.ma.masked_invalid(values), {}),
    ):
        grid.save(given, tmp_path / "a.tif", **options)
        with rasterio.open(tmp_path / "a.tif") as dataset:
            assert dataset.crs.to_epsg() == 32633 and dataset.transform.to_gdal() == transform
            assert_array_equal(dataset.read(1, masked=True).filled(9), np.nan_to_num(values, nan=9))
            x, y = dataset.xy(1, 2)
    grid.save(np.stack([values > 2] * 3), tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as dataset:
        assert dataset.read().tolist() == [[[0, 0, 1], [1, 1, 1]]] * 3
    grid.save(values, tmp_path / "c.img")
    with rasterio.open(tmp_path / "c.img") as dataset:
        assert dataset.driver == "HFA"
    cell = grid.to_xarray(values, "rain")[1, 2]
    found = (cell.xc, cell.yc) if grid.is_rotated else (cell.x, cell.y)
    assert (cell, *found) == (6, x, y) and "32633" in cell.spatial_ref.crs_wkt
    with pytest.raises(InputError, match="shape"):
        grid.save(values.T, tmp_path / "a.tif")


def test_a_search_goes_to_a_data_frame():
    homes = geopandas.GeoSeries.from_xy([0, np.nan, 9], [0, np.nan, 0], index=["a", "b", "c"])
    shops = geopandas.GeoSeries.from_xy([1, 5], [0, 0], index=[70, 80])
    expected = [["a", 70, 1, 1], ["a", 80, 2, 5], ["c", 80, 1, 4], ["c", 70, 2, 8]]
    pairs = distance.neighbours(homes, shops, distance.Options(nearest=2))
    assert pairs.to_frame(homes, shops).to_numpy().tolist() == expected
    frame = proximity.nearest(homes, shops).to_frame(targets=["near", "far"])
    assert frame.iloc[1].tolist() == [2, "far", 1, 4, 9, 0, 5, 0]
    with pytest.raises(InputError, match="the search had 3"):
        pairs.to_frame(shops, homes)


@pytest.mark.parametrize("form", WITH_CRS)
def test_the_rows_of_arrow_data_are_labelled_by_position(form):
    places = geopandas.GeoSeries.from_xy([5e5, 5e5 + 9], [5e6, 5e6], crs=32633)
    homes, shops = WITH_CRS[form](places), WITH_CRS[form](places[::-1])
    frame = proximity.nearest(homes, shops).to_frame(homes, shops)
    assert frame[["input", "target"]].to_numpy().tolist() == [[0, 1], [1, 0]]


def test_a_query_that_finds_nothing_has_no_buffers():
    schema = pa.table(SERIES.to_frame("geometry").to_arrow()).schema
    assert len(buffer.buffer(pa.RecordBatchReader.from_batches(schema, []), 10)) == 0


def test_the_crs_is_kept_once_gdal_has_registered_its_own_type():
    if not pytest.importorskip("osgeo.gdal").GetDriverByName("Parquet"):
        pytest.skip("GDAL has no Parquet driver")
    code = """
from osgeo import gdal
gdal.VectorTranslate("/vsimem/a.parquet", '{"type": "Point", "coordinates": [25, 60]}')
gdal.OpenEx("/vsimem/a.parquet")
import geopandas, pyarrow
from gpu_geoproc.compute import buffer
wells = geopandas.GeoSeries.from_xy([25], [60], crs=4326).to_frame("geometry")
discs = buffer.buffer(pyarrow.table(wells.to_arrow()), 10)
assert discs.crs == wells.crs and 25 < discs.total_bounds[2] < 25.001
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


def test_a_layer_of_gdal_in_degrees_is_measured_in_metres(tmp_path):
    gdal = pytest.importorskip("osgeo.gdal")
    (path := tmp_path / "a.geojson").write_text(shapely.to_geojson(shapely.Point(25, 60)))
    dataset = gdal.OpenEx(str(path))
    [disc] = np.asarray(buffer.buffer(dataset.GetLayer(0), 10))
    x, y = shapely.get_coordinates(disc).T
    assert_allclose(answers.WGS84.inv(x, y, np.full_like(x, 25), np.full_like(y, 60))[2], 10, 1e-6)
