"""What QGIS has been told about a layer holds, whatever its file says."""

import numpy as np
import pytest
from osgeo import gdal
from pyproj import Geod
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsField,
    QgsGeometry,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)

from tests.support import answers
from tests.support.qgis_helpers import (
    TYPES,
    UTM,
    column,
    crs_of,
    dem_file,
    layer_of,
    points,
    read_raster,
    rows,
    saved,
    shapes,
)

HILLS = answers.fractal(50, 50, 20)
VIEW = {"OBSERVER": "500255,5000255", "OUTPUT_TYPE": 2}
FEET = 0.3048


@pytest.fixture
def package(provider, tmp_path):
    return saved(points([(0, 0), (10, 0), (30, 0)], name=["a", "b", "c"]), tmp_path / "a.gpkg")


@pytest.mark.parametrize("output", ["memory:", "b.gpkg", "b.shp", "b.fgb"])
def test_features_that_are_drawn_but_not_saved_are_written(cpu, package, tmp_path, output):
    layer = layer_of(package)
    layer.startEditing()
    for key in (None, layer.dataProvider().defaultValueClause(0)):
        feature = QgsFeature(layer.fields())
        feature.setAttributes([key, "drawn"])
        feature.setGeometry(QgsGeometry.fromWkt("POINT (70 0)"))
        assert layer.addFeature(feature)
    layer.deleteFeature(1)
    layer.changeAttributeValue(2, 1, "changed")
    layer.changeGeometry(3, QgsGeometry.fromWkt("POINT (50 0)"))
    found = cpu("buffer", INPUT=layer, OUTPUT=output if ":" in output else tmp_path / output)
    layer.rollBack()
    table = [
        (*row, shape.bounds[0])
        for row, shape in zip(rows(found, "fid", "name"), shapes(found), strict=True)
    ]
    assert sorted(table) == [(2, "changed", 0), (3, "c", 40), (4, "drawn", 60), (5, "drawn", 60)]


def test_a_crs_a_filter_and_a_virtual_field_set_on_the_layer(cpu, package):
    layer = layer_of(package)
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:2263"))
    found = cpu("buffer", INPUT=layer, DISTANCE=1, UNITS=1)
    assert "in bulk" in cpu.log and found.crs().authid() == "EPSG:2263"
    assert shapes(found)[0].bounds[2] == pytest.approx(3937 / 1200)
    layer.addExpressionField("upper(name)", QgsField("large", TYPES[str]))
    assert column(cpu("buffer", INPUT=layer), "large") == ["A", "B", "C"]
    layer.setSubsetString("name != 'b'")
    assert column(cpu("buffer", INPUT=layer), "large") == ["A", "C"]


def test_an_encoding_set_on_the_layer(cpu, tmp_path):
    layer = layer_of(saved(points([(0, 0)], name=["é"]), tmp_path / "a.shp"))
    layer.setProviderEncoding("ISO-8859-1")
    assert column(cpu("buffer", INPUT=layer), "name") == column(layer, "name") == ["Ã©"]


@pytest.mark.parametrize(
    "spelling", ["{}/a.gpkg|layername=a", "{}/a.gpkg|layerid=0", "{}/./a.gpkg", "{}/link.gpkg"]
)
def test_one_layer_under_two_spellings_is_not_its_own_neighbour(cpu, package, tmp_path, spelling):
    (tmp_path / "link.gpkg").symlink_to(package)
    other = QgsVectorLayer(spelling.format(tmp_path))
    found = cpu("distancematrix", INPUT=package, TARGET=other, NEAREST_POINTS=1)
    assert rows(found) == [[1, 2, 10], [2, 1, 10], [3, 2, 20]]


def test_a_filtered_copy_is_the_same_layer_and_another_layer_of_the_file_is_not(cpu, package):
    filtered = QgsVectorLayer(f"{package}|subset=name != 'a'")
    found = cpu("distancematrix", INPUT=filtered, TARGET=package, NEAREST_POINTS=1)
    assert column(found, "Distance") == [10, 20]
    twin = cpu("kmeans", INPUT=package, CLUSTERS=1, OUTPUT=f"{package}|layername=twin")
    found = cpu("distancematrix", INPUT=f"{package}|layername=a", TARGET=twin, NEAREST_POINTS=1)
    assert column(found, "Distance") == [0, 0, 0]


def test_a_standard_matrix_of_one_layer_gives_each_point_its_neighbour(tools, package):
    given = {"INPUT": package, "TARGET": package, "MATRIX_TYPE": 1}
    nearest = rows(tools("distancematrix", **given, NEAREST_POINTS=1))
    assert nearest == [[1, None, 10], [2, 10, None], [3, None, 20]]
    assert rows(tools("distancematrix", **given))[0] == [1, 0, 10, 30]


def needed(cpu, dem, **more):
    return cpu.raster("viewshed", INPUT=dem, **VIEW, **more).values


def assert_terrain(cpu, dem, metres, **more):
    """The DEM gives what a plain file of these heights gives."""
    expected = needed(cpu, dem_file(cpu.folder / "plain.tif", metres), **more)
    assert np.nanmax(expected) > 1
    np.testing.assert_allclose(needed(cpu, dem, **more), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("in_file", "on_layer", "factor"),
    [
        (UTM, f"{UTM}+8228", FEET),
        (f"{UTM}+5703", f"{UTM}+8228", FEET),
        (f"{UTM}+8228", f"{UTM}+5703", 1),
        (UTM, f"{UTM}+5715", -1),
        (f"{UTM}+5715", None, -1),
        (f"{UTM}+6358", None, -1200 / 3937),
    ],
)
def test_the_vertical_crs_gives_the_unit_and_the_direction(
    cpu, tmp_path, in_file, on_layer, factor
):
    layer = QgsRasterLayer(dem_file(tmp_path / "dem.tif", HILLS, crs=in_file))
    if on_layer:
        layer.setCrs(crs_of(on_layer))
    assert_terrain(cpu, layer, HILLS.astype(float) * factor)


def test_the_elevation_properties_of_a_layer(cpu, tmp_path):
    layer = QgsRasterLayer(dem_file(tmp_path / "dem.tif", HILLS))
    assert layer.setVerticalCrs(QgsCoordinateReferenceSystem("EPSG:8228"))[0]
    assert_terrain(cpu, layer, HILLS.astype(float) * FEET)
    properties = layer.elevationProperties()
    properties.setEnabled(True)
    properties.setMode(Qgis.RasterElevationMode.RepresentsElevationSurface)
    properties.setZScale(2)
    properties.setZOffset(-100)
    assert_terrain(cpu, layer, HILLS.astype(float) * 2 - 100, OBSERVER_ELEVATION=200)


def test_nodata_as_set_on_the_layer(cpu, tmp_path):
    heights = HILLS.copy()
    heights[10:12], heights[40:42] = 777, 0
    layer = QgsRasterLayer(dem_file(tmp_path / "dem.tif", heights, nodata=0))
    layer.dataProvider().setUseSourceNoDataValue(1, False)
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(700, 800)])
    assert_terrain(cpu, layer, np.where(heights == 777, np.nan, heights))


def test_needed_heights_on_a_dem_in_feet_are_labelled_as_the_metres_that_they_are(cpu, tmp_path):
    result = cpu("viewshed", INPUT=dem_file(tmp_path / "dem.tif", HILLS, crs=f"{UTM}+8228"), **VIEW)
    with gdal.Open(result) as dataset:
        assert dataset.GetRasterBand(1).GetUnitType() == "m"
    assert read_raster(result).crs == UTM


@pytest.mark.parametrize(
    ("crs", "lon", "lat"),
    [
        ("EPSG:2053", 29, -26),
        ("EPSG:5513", 18.5, 49),
        ("EPSG:5514", 18.5, 49),
        ("EPSG:31467", 9, 50),
    ],
)
@pytest.mark.parametrize(("method", "slack"), [(1, 5), (2, 0.02)])
def test_bearings_whichever_way_the_axes_point(cpu, crs, lon, lat, method, slack):
    """Grid north in Krovak's projection is nearly 5 degrees from true north there."""
    systems = map(QgsCoordinateReferenceSystem, ("EPSG:4326", crs))
    project = QgsCoordinateTransform(*systems, QgsCoordinateTransformContext()).transform
    start, end = (
        points([project(*p)], crs)
        for p in ((lon, lat), Geod(ellps="WGS84").fwd(lon, lat, 60, 900)[:2])
    )
    found = cpu("distancematrix", INPUT=start, TARGET=end, BEARING=True, METHOD=method)
    assert column(found, "Bearing") == [pytest.approx(60, abs=slack)]
