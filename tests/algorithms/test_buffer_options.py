"""Editing in place, the options of the multi-ring buffer, and the log's word on chords."""

import numpy as np
import pytest
import shapely
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProject,
    QgsProperty,
)

from tests.support import answers
from tests.support.qgis_helpers import (
    algorithm,
    column,
    layer_of,
    points,
    rows,
    saved,
    shapes,
    vector,
)

BOXES = shapely.box([0, 14, 90], 0, [10, 24, 91], [10, 10, 1])


def parcels():
    return vector("Polygon", shapely.to_wkt(BOXES), owner=["a", "a", "b"], reach=[1.0, 2.0, 3.0])


def grown(geometries, distance):
    return shapely.buffer(geometries, distance, quad_segs=5)


@pytest.fixture
def in_place(provider):
    from processing.gui.AlgorithmExecutor import execute_in_place_run

    project, context = QgsProject(), QgsProcessingContext()
    context.setProject(project)

    def run(name, layer, **given):
        project.addMapLayer(layer)
        tool = algorithm(name)
        given = {"INPUT": layer, "SEGMENTS": 5, **given}
        return execute_in_place_run(tool, given, context, QgsProcessingFeedback(), True)[0]

    yield run
    project.clear()  # A layer that outlives QGIS crashes as it is deleted.


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_in_place_only_the_selection_changes_and_keeps_its_ids(in_place, tmp_path, ending):
    layer = layer_of(saved(parcels(), tmp_path / f"parcels.{ending}"))
    ids, before = [feature.id() for feature in layer.getFeatures()], rows(layer)
    layer.selectByIds(ids[1:])
    assert in_place("buffer", layer, DISTANCE=QgsProperty.fromField("reach"))
    assert layer.commitChanges()
    assert [feature.id() for feature in layer.getFeatures()] == ids and rows(layer) == before
    answers.assert_same_areas(shapes(layer), grown(BOXES, [0, 2, 3]))


def test_in_place_no_row_is_lost_to_shrinking_or_to_invalid_geometry(in_place):
    wkts = [BOXES[2].wkt, "POLYGON ((0 0, 9 9, 9 0, 0 9, 0 0))", None]
    layer = vector("Polygon", wkts, n=[1, 2, 3])
    assert in_place("buffer", layer, DISTANCE=-1)
    is_missing = [shape is None for shape in shapes(layer)]
    found = sorted(zip(column(layer, "n"), is_missing, strict=True))
    assert found == [(1, True), (2, False), (2, False), (3, True)]  # A row for each lobe.


def test_in_place_a_dissolve_leaves_one_of_each_group_and_can_be_undone(in_place):
    layer = parcels()
    assert in_place("buffer", layer, DISTANCE=3, DISSOLVE_FIELDS=["owner"])
    assert column(layer, "owner") == ["a", "b"]
    answers.assert_same_areas(shapes(layer)[:1], [shapely.union_all(grown(BOXES[:2], 3))])
    layer.undoStack().undo()
    assert shapely.equals(shapes(layer), BOXES).all()


def test_in_place_rings_replace_their_feature(in_place):
    assert in_place("multiringbuffer", layer := parcels(), DISTANCES="1 2")
    assert sorted(column(layer, "reach")) == [1, 1, 2, 2, 3, 3]
    assert shapely.area(shapes(layer)).sum() == pytest.approx(shapely.area(grown(BOXES, 2)).sum())


def test_only_polygon_layers_are_edited_in_place(provider):
    tool = QgsApplication.processingRegistry().algorithmById("gpu_geoproc:buffer")
    assert tool.supportInPlaceEdit(parcels()) and not tool.supportInPlaceEdit(points([(0, 0)]))


@pytest.mark.parametrize("backend", [2, 3])
@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_rings_dissolve_into_zones_that_do_not_overlap(cpu, sign, outside, backend):
    given = {"DISTANCE": 1.5 * sign, "RINGS": 3, "SEGMENTS": 5, "BACKEND": backend}
    output = cpu("multiringbuffer", INPUT=parcels(), DISSOLVE=True, OUTSIDE_ONLY=outside, **given)
    levels = [shapely.union_all(grown(BOXES, 1.5 * sign * n)) for n in range(4)]
    expected = shapely.symmetric_difference(levels[1:], levels[:-1]).tolist()
    if not outside:
        expected = [levels[1], *expected[1:]] if sign > 0 else [*expected, levels[3]]
    assert column(output, "ringId") == [1, 2, 3, 0][: len(expected)]
    assert column(output, "distance")[:3] == [1.5 * sign, 3 * sign, 4.5 * sign]
    answers.assert_same_areas(shapes(output), expected)


def test_rings_dissolve_within_each_group(tools):
    given = {"DISTANCES": "3 60", "SEGMENTS": 5, "DISSOLVE_FIELDS": ["owner"]}
    output = tools("multiringbuffer", INPUT=parcels(), **given)
    assert rows(output, "owner", "ringId") == [["a", 1], ["a", 2], ["b", 1], ["b", 2]]
    answers.assert_same_areas(shapes(output)[3:], [grown(BOXES[2], 60) - grown(BOXES[2], 3)])


@pytest.mark.parametrize("distance", [2, -2])
def test_outside_only_leaves_out_the_polygon_or_its_core(tools, distance):
    output = tools(
        "multiringbuffer", INPUT=parcels(), DISTANCE=distance, SEGMENTS=5, OUTSIDE_ONLY=True
    )
    assert column(output, "ringId") == [1, 1, 1]
    answers.assert_same_areas(
        shapes(output), shapely.symmetric_difference(grown(BOXES, distance), BOXES)
    )


def test_a_tolerance_bounds_the_chords_of_every_ring(tools):
    rings = shapes(
        tools("multiringbuffer", INPUT=points([(0, 0)]), DISTANCES="10 9000", TOLERANCE=0.5)
    )
    nearest = shapely.distance(shapely.Point(0, 0), [ring.geoms[0].exterior for ring in rings])
    assert (np.array([10, 9000]) - nearest).tolist() == pytest.approx([0.4, 0.4], abs=0.1)


@pytest.mark.parametrize(
    ("given", "figure", "warns"),
    [({"DISTANCE": 500}, "6.2", False), ({}, "273", True), ({"TOLERANCE": 20}, "19", False)],
)
def test_the_log_says_how_far_geodesic_chords_fall_short(cpu, given, figure, warns):
    given = {"INPUT": points([(5, 50)], "EPSG:4326"), "DISTANCE": 22_200} | given
    ring = shapely.get_coordinates(shapes(cpu("buffer", **given)))
    measured = (
        given["DISTANCE"]
        - answers.distances([[5, 50]], (ring[1:] + ring[:-1]) / 2, "geodesic").mean()
    )
    assert measured == pytest.approx(float(figure), rel=0.04)
    assert f"up to {figure} m short" in cpu.log and ("TOLERANCE" in cpu.log) == warns


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_in_place_takes_a_feature_that_is_not_saved_yet(in_place, tmp_path, ending):
    layer = layer_of(saved(parcels(), tmp_path / f"parcels.{ending}"))
    added, box = QgsFeature(layer.fields()), shapely.box(50, 50, 53, 53)
    added.setGeometry(QgsGeometry.fromWkt(shapely.MultiPolygon([box]).wkt))
    assert layer.startEditing() and layer.addFeature(added)
    assert in_place("buffer", layer, DISTANCE=1) and layer.commitChanges()
    answers.assert_same_areas(shapes(layer), grown([*BOXES, box], 1))
