"""The four main tools on real, untidy data, from a plain `processing.run`. Each result is then
loaded and edited, and the tool is run over it again."""

import numpy as np
import processing
import pytest
import shapely
from qgis.core import QgsProject, QgsRasterLayer, edit

from tests.support import answers
from tests.support.qgis_helpers import column, layer_of, read_raster, rows, shapes


def areas(geometries):
    """NaN where a geometry is missing or empty."""
    return np.where(shapely.is_empty(geometries), np.nan, shapely.area(geometries))


def edited_and_written_again(tools, name, **given):
    layer = QgsProject.instance().addMapLayer(layer_of(output := tools(name, **given)))
    before, features = rows(layer), layer.getFeatures()
    first, second = next(features).id(), next(features).id()
    features.close()
    with edit(layer):
        assert layer.deleteFeature(first) and layer.translateFeature(second, 0.01, 0.01) == 0
    assert len(rows(output)) == len(before) - 1
    assert tools(name, **given) == output
    assert rows(layer) == before
    assert len(list(layer.getFeatures(layer.extent()))) == (areas(shapes(layer)) >= 0).sum()
    return layer


def loaded_and_written_again(tools, name, **given):
    layer = QgsProject.instance().addMapLayer(QgsRasterLayer(output := tools(name, **given)))
    before = read_raster(output)
    assert tools(name, **given) == output and layer.isValid()
    np.testing.assert_array_equal(read_raster(output).values, before.values)
    return before


@pytest.mark.parametrize("name", ["roads", "buildings"])
def test_all_of_helsinki_is_buffered(tools, data, tmp_path, qgis_new_project, name):
    source = f"{data}/osm/helsinki.gpkg|layername={name}"
    given = {"INPUT": source, "DISTANCE": 5, "OUTPUT": f"{tmp_path}/zones.gpkg|layername={name}"}
    found = edited_and_written_again(tools, "buffer", **given)
    assert rows(found) == rows(source)
    peer = shapes(processing.run("native:buffer", given | {"OUTPUT": "memory:"})["OUTPUT"])
    # Of nine invalid buildings, QGIS's buffer does not even hold the whole building.
    is_sound = shapely.covers(peer, shapely.make_valid(shapes(source))) | np.isnan(areas(peer))
    assert np.count_nonzero(~is_sound) == (9 if name == "buildings" else 0)
    is_sound &= ~answers.have_false_holes(peer, shapes(source), 5)
    assert not answers.have_false_holes(shapes(found), shapes(source), 5).any()
    np.testing.assert_allclose(areas(shapes(found))[is_sound], areas(peer)[is_sound], 1e-9)

    given |= {"TARGET_CRS": "EPSG:4326", "OUTPUT": "memory:"}
    given["INPUT"] = processing.run("native:reprojectlayer", given)["OUTPUT"]
    back = given | {"INPUT": tools("buffer", **given), "TARGET_CRS": found.crs()}
    geodesic = shapes(processing.run("native:reprojectlayer", back)["OUTPUT"])
    # They place their vertices differently, and a 20-sided polygon lacks 1.6% of its circle.
    np.testing.assert_allclose(areas(geodesic), areas(shapes(found)), 0.017)


def test_the_countries_are_buffered(tools, data, tmp_path, qgis_new_project):
    source = data / "naturalearth/ne_110m_admin_0_countries.gpkg"
    given = {"INPUT": source, "DISTANCE": 12, "UNITS": 5, "OUTPUT": tmp_path / "seas.gpkg"}
    found = shapes(edited_and_written_again(tools, "buffer", **given))
    assert "have invalid geometry and were mended first" in tools.log
    assert shapely.is_valid(found).all()
    assert shapely.contains(found, shapely.point_on_surface(shapes(source))).all()


def test_meuse_is_interpolated(tools, data, tmp_path, qgis_new_project):
    path = data / "points/meuse.csv"
    table = {"INPUT": str(path), "XFIELD": "x", "YFIELD": "y", "TARGET_CRS": "EPSG:28992"}
    samples = processing.run("native:createpointslayerfromtable", table | {"OUTPUT": "memory:"})[
        "OUTPUT"
    ]
    given = {"INPUT": samples, "FIELD": "om"}  # It is text, and two values are missing.
    found = loaded_and_written_again(
        tools, "idw", **given, PIXEL_SIZE=40, OUTPUT=tmp_path / "om.tif"
    )
    table = np.genfromtxt(path, delimiter=",", names=True)
    table = table[np.isfinite(table["om"])]
    distances = answers.distances(found.centres(), np.column_stack([table["x"], table["y"]]))
    expected, allowed = answers.idw(distances, table["om"])
    answers.assert_idw(found.values, expected, allowed + 1e-6)
    residuals = edited_and_written_again(
        tools, "idwcrossvalidation", **given, OUTPUT=tmp_path / "om.gpkg"
    )
    assert column(residuals, "observed") == table["om"].tolist()


def test_an_srtm_viewshed(tools, data, tmp_path, qgis_new_project):
    """test_real_data.py checks this DEM's viewshed cell by cell."""
    given = {
        "INPUT": data / "dem/N44W072.hgt",
        "OBSERVER": "-71.3033,44.2706",
        "MAX_DISTANCE": 20e3,
    }
    given["OUTPUT_OBSERVERS"] = tmp_path / "summit.gpkg"
    found = loaded_and_written_again(tools, "viewshed", **given, OUTPUT=tmp_path / "seen.tif")
    layer = layer_of(given["OUTPUT_OBSERVERS"])
    share = column(layer, "visible_m2")[0] / (np.pi * 20e3**2)
    assert share > 0.05 and share == pytest.approx(np.nanmean(found.values), 0.01)
    with edit(layer):
        assert layer.translateFeature(1, 0.01, 0) == 0
    moved = tools.raster("viewshed", **given | {"OBSERVER": None, "OBSERVERS": layer})
    assert moved.transform[0] == pytest.approx(found.transform[0] + 0.01)


def test_the_airports_matrix(tools, data, tmp_path, qgis_new_project):
    airports = data / "naturalearth/ne_10m_airports.gpkg"
    given = {"INPUT": airports, "TARGET": airports, "INPUT_FIELD": "name", "TARGET_FIELD": "name"}
    found = edited_and_written_again(
        tools, "distancematrix", **given, NEAREST_POINTS=5, OUTPUT=tmp_path / "near.gpkg"
    )
    table = answers.distances(*[shapely.get_coordinates(shapes(airports))] * 2, "geodesic")
    np.testing.assert_allclose(column(found, "Distance"), np.sort(table)[:, 1:6].ravel(), 0, 1e-6)
