"""The distance raster tool, against GEOS, SciPy and GeographicLib."""

import json

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsProcessingException
from scipy.ndimage import distance_transform_edt
from shapely import LineString, Point, box

from tests.support import answers
from tests.support.mixed_layers import LINES, POLYGONS, WGS84, layer, moved
from tests.support.qgis_helpers import UTM, dem_file, points, read_raster

ALL = dict.fromkeys(["OUTPUT_ALLOCATION", "OUTPUT_DIRECTION"], "TEMPORARY_OUTPUT")


def rasters(tools, **given):
    results = tools.results("distanceraster", **ALL, **given)
    return [read_raster(results[name]) for name in ("OUTPUT", *ALL)]


def land_cover():
    classes = np.kron(
        np.random.default_rng(0).choice(4, (12, 15), p=[0.85, 0.05, 0.05, 0.05]), np.ones((5, 4))
    )
    return classes.astype(np.uint8)


def test_distance_allocation_and_direction_of_features(tools):
    sources = np.append(LINES[:4], POLYGONS[:4])
    given = layer(sources, code=[70_000, *range(6), None])
    distance, allocation, direction = rasters(
        tools, INPUT=given, FIELD="code", PIXEL_SIZE=1.5, MAX_DISTANCE=60, UNITS=3, DATA_TYPE=1
    )
    centres = distance.centres()
    table = shapely.distance(shapely.points(centres)[:, None], sources)
    least = np.where(table.min(axis=1) <= 60 * 0.3048, table.min(axis=1), np.nan)
    np.testing.assert_allclose(distance.values.ravel() * 0.3048, least, 0, 1e-8)
    codes = np.array([70_000, *range(6), np.nan])[table.argmin(axis=1)]
    np.testing.assert_array_equal(allocation.values.ravel(), codes + 0 * least)
    angles, is_apart = np.radians(direction.values.ravel()), least > 0
    np.testing.assert_array_equal(np.isnan(angles), ~is_apart)
    feet = centres + least[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])
    assert (
        shapely.distance(
            shapely.points(feet[is_apart]), sources[table.argmin(axis=1)][is_apart]
        ).max()
        < 1e-7
    )
    assert distance.transform[::3] == tuple(shapely.total_bounds(sources)[::3])


def test_the_file_says_what_it_holds_and_how_it_was_made(cpu):
    with gdal.Open(cpu("distanceraster", INPUT=layer(LINES), PIXEL_SIZE=5, UNITS=2)) as dataset:
        band, record = dataset.GetRasterBand(1), dataset.GetMetadata()
        assert (band.GetDescription(), band.GetUnitType()) == ("distance", "kilometres")
    assert record["TOOL"] == "gpu_geoproc:distanceraster" and record["TOOL_VERSION"][0].isdigit()
    assert (
        json.loads(record["TOOL_SETTINGS"]).items()
        >= {"INPUT": "test", "PIXEL_SIZE": 5, "UNITS": 2}.items()
    )


@pytest.mark.parametrize(("values", "wanted"), [("", (1, 2)), ("0; 2", (0, 2))])
def test_source_cells_give_the_exact_distance_transform(tools, tmp_path, values, wanted):
    classes = land_cover()
    path = dem_file(tmp_path / "cover.tif", classes, (5e5, 10, 0, 5e6, 0, -15), nodata=3)
    distance, allocation, _ = rasters(tools, INPUT_RASTER=path, VALUES=values, DATA_TYPE=1)
    assert distance.transform == (5e5, 10, 0, 5e6, 0, -15)
    each = np.array([distance_transform_edt(classes != value, (15, 10)) for value in wanted])
    np.testing.assert_allclose(distance.values, each.min(axis=0), 0, 1e-8)
    is_clear = np.abs(each[0] - each[1]) > 1e-5
    np.testing.assert_array_equal(
        allocation.values[is_clear], np.array(wanted)[each.argmin(axis=0)][is_clear]
    )


def test_source_cells_on_another_grid_and_crs(tools, tmp_path):
    classes = land_cover()
    source = read_raster(path := dem_file(tmp_path / "cover.tif", classes))
    distance, allocation, _ = rasters(tools, INPUT_RASTER=path, TARGET_CRS=WGS84, PIXEL_SIZE=2e-4)
    assert distance.crs == WGS84
    to_lonlat = shapely.get_coordinates(
        moved(shapely.points(source.centres()[classes.ravel() > 0]), UTM, WGS84)
    )
    x, y = shapely.get_coordinates(moved(shapely.points(distance.centres()), WGS84, UTM)).T
    under = np.pad(classes, 9)[
        9 + np.floor((5_000_600 - y) / 10).astype(int), 9 + np.floor((x - 5e5) / 10).astype(int)
    ]
    expected = np.where(under, 0, answers.ground_distance(distance.centres(), to_lonlat))
    np.testing.assert_allclose(distance.values.ravel(), expected, 1e-6)
    np.testing.assert_array_equal(allocation.values.ravel()[under > 0], under[under > 0])


@pytest.mark.parametrize("crs", [WGS84, "EPSG:3857"])
def test_the_default_extent_takes_the_short_way_round_and_covers_the_mask(tools, crs):
    sources = [Point(178, -17), LineString([(-179, -18), (-178, -15)])]
    mask = shapely.MultiPolygon([box(176, -20, 180, -14), box(-180, -20, -177, -17)])
    cell = 0.5 if crs == WGS84 else 55_000
    found = tools.raster(
        "distanceraster",
        INPUT=layer(sources, WGS84),
        MASK=layer([mask], WGS84),
        TARGET_CRS=crs,
        PIXEL_SIZE=cell,
    )
    assert max(found.values.shape) <= 15
    centres = moved(shapely.points(found.centres()), crs, WGS84)
    centres = shapely.transform(centres, lambda xy: (xy + 180) % 360 - 180)
    is_inside = mask.contains(centres)
    np.testing.assert_array_equal(~np.isnan(found.values.ravel()), is_inside)
    for centre, value in zip(
        centres[is_inside][::7], found.values.ravel()[is_inside][::7], strict=True
    ):
        assert value == pytest.approx(min(answers.least_geodesic(centre, s) for s in sources), 1e-6)


def test_polygons_of_another_crs_hold_the_cells_that_they_hold_there(tools):
    area = box(13, 46, 17, 48)
    found = tools.raster(
        "distanceraster", INPUT=layer([area], WGS84), TARGET_CRS=UTM, PIXEL_SIZE=2000, DATA_TYPE=1
    )
    expected = shapely.distance(shapely.points(found.centres()), moved(area, WGS84, UTM, 0.004))
    np.testing.assert_allclose(found.values.ravel(), expected, 0, 0.01)


def test_a_mask_beyond_a_source_raster_adds_whole_cells(cpu, tmp_path):
    path = dem_file(tmp_path / "one.tif", np.array([[0, 7]], np.uint8))
    found = cpu.raster(
        "distanceraster", INPUT_RASTER=path, MASK=layer([box(499_982, 5e6, 500_020, 5_000_010)])
    )
    assert found.transform[0] == 499_980 and found.values.tolist() == [[30, 20, 10, 0]]


def test_directions_are_from_north_whichever_way_the_axes_point(cpu):
    """EPSG:2053 counts westward and southward."""
    *_, direction = rasters(
        cpu,
        INPUT=points([(15, 3e6 + 5)], "EPSG:2053"),
        EXTENT="0,10,3000000,3000010",
        PIXEL_SIZE=10,
    )
    assert direction.values.tolist() == [[270]]


def test_bad_input_gets_a_plain_message(cpu, tmp_path):
    empty = dem_file(tmp_path / "empty.tif", np.zeros((3, 3)))
    for given, message in (
        ({}, "either source features"),
        ({"INPUT": layer(LINES), "INPUT_RASTER": empty}, "either source features"),
        ({"INPUT_RASTER": empty}, "no cell that is neither 0 nor no data"),
        ({"INPUT_RASTER": empty, "VALUES": "water"}, "Give numbers"),
        ({"INPUT": points([(5e5, 0)])}, "single point"),
        ({"INPUT": layer(LINES), "PIXEL_SIZE": 1e-6}, "the disk has"),
        ({"INPUT": layer(LINES[:1], name=["a"]), "FIELD": "name", **ALL}, "no number in its field"),
    ):
        with pytest.raises(QgsProcessingException, match=message):
            cpu("distanceraster", **given)


def test_the_scale_is_judged_on_the_grid_and_not_at_far_sources(cpu):
    given = {"INPUT": points([(15, 45), (60, 10)], WGS84), "TARGET_CRS": UTM, "PIXEL_SIZE": 2e4}
    given["METHOD"] = 1
    cpu.raster("distanceraster", **given, EXTENT="4e5,6e5,4.9e6,5.1e6")
    assert "stretches" not in cpu.log
    cpu.raster("distanceraster", **given, EXTENT="4e5,3e6,4.9e6,5.1e6")
    assert "stretches" in cpu.log


def test_a_mask_that_is_a_speck_on_the_grid_gets_advice(cpu):
    mask = layer([box(0, 0, 50, 50)])
    given = {"INPUT": points([(0, 0), (1000, 1000)]), "MASK": mask, "PIXEL_SIZE": 10}
    cpu.raster("distanceraster", **given)
    assert "give its layer as the extent" in cpu.log
    assert cpu.raster("distanceraster", **given, EXTENT=mask).values.shape == (5, 5)
    assert "give its layer as the extent" not in cpu.log
