"""The join by nearest, the nearby summary and the matrix of any geometry, on real layers."""

import numpy as np
import pytest
import shapely
from pyproj import Transformer
from qgis.core import QgsProcessingException, QgsProperty
from shapely import LineString, Point, box

from tests.support import answers
from tests.support.mixed_layers import LINES, MIXED, ORIGIN, POLYGONS, WGS84, layer, moved, named
from tests.support.qgis_helpers import UTM, column, layer_of, points, rows, saved, shapes


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"NEIGHBORS": 3, "PREFIX": "road_"},
        {"MAX_DISTANCE": 9, "FIELDS_TO_COPY": ["name"]},
        {"MAX_DISTANCE": 9, "NEIGHBORS": 2, "DISCARD_NONMATCHING": True},
    ],
    ids=str,
)
def test_a_join_is_that_of_qgis(tools, native_join, settings):
    spots = [*np.random.default_rng(0).uniform(ORIGIN, ORIGIN + 100, (40, 2)), None]
    given = settings | {
        "INPUT": points(spots, name=list(map(str, range(41)))),
        "INPUT_2": layer(LINES, name=list("abcdefghij"), lanes=[None, *range(9)]),
        "OUTPUT": "memory:",
        "NON_MATCHING": "memory:",
    }
    ours, theirs = tools.results("joinbynearest", **given), native_join(given)
    for name in ("JOINED_COUNT", "UNJOINABLE_COUNT"):
        assert ours[name] == theirs[name] > 0
    for name in ("OUTPUT", "NON_MATCHING"):
        layouts = ([(f.name(), f.type()) for f in both[name].fields()] for both in (ours, theirs))
        assert next(layouts) == next(layouts)
        assert shapes(ours[name]).tolist() == shapes(theirs[name]).tolist()
        for found, expected in zip(rows(ours[name]), rows(theirs[name]), strict=True):
            assert found == pytest.approx(expected, rel=0, abs=1e-8)


def test_a_join_keeps_all_that_tie_or_the_lowest_ids(tools):
    given = {"INPUT": points([(0, 0)]), "INPUT_2": named([Point(0, 2), Point(1, 0), Point(0, 1)])}
    assert rows(tools("joinbynearest", **given), "name", "n") == [["n1", 1], ["n2", 2]]
    assert "1 feature(s) have further rows" in tools.log
    assert rows(tools("joinbynearest", **given, TIES=1), "name", "n") == [["n1", 1]]


def test_a_layer_joined_to_itself_however_it_is_spelt(tools, tmp_path):
    path = saved(named(POLYGONS), tmp_path / "areas.gpkg")
    table = shapely.distance(POLYGONS[:, None], list(POLYGONS))
    np.fill_diagonal(table, np.inf)
    given = {"INPUT": path, "INPUT_2": f"{tmp_path}/./areas.gpkg|layername=areas", "TIES": 1}
    output = tools("joinbynearest", **given, OUTPUT=tmp_path / "joined.gpkg")
    assert column(output, "fid") == list(range(1, 21))
    assert column(output, "fid_2") == (table.argmin(axis=1) + 1).tolist()
    np.testing.assert_allclose(column(output, "distance"), table.min(axis=1), 0, 1e-8)


def test_a_copied_key_is_not_made_the_output_key(cpu, tmp_path):
    given = {
        "INPUT": points([(0, 0), (1, 0)]),
        "INPUT_2": saved(named(LINES[:1]), tmp_path / "a.gpkg"),
    }
    assert column(cpu("joinbynearest", **given, OUTPUT=tmp_path / "b.gpkg"), "fid") == [1, 1]


def test_a_join_over_the_antimeridian_with_bearings_and_lines(tools):
    coasts = named([LineString([(-179, -18), (-179, -16)]), box(170, -19, 176, -15)], WGS84)
    results = tools.results(
        "joinbynearest",
        INPUT=points([(179.123456789, -17), (175, -17), None], WGS84),
        INPUT_2=coasts,
        UNITS=2,
        BEARING=True,
        OUTPUT_LINES="memory:",
    )
    names = "name", "distance", "feature_x", "feature_y", "nearest_x", "nearest_y", "bearing"
    across, inside, nowhere = rows(results["OUTPUT"], *names)
    azimuth, _, metres = answers.WGS84.inv(*across[2:6])
    assert across[:5] == [
        "n0",
        pytest.approx(metres / 1000, abs=1e-6),
        179.123456789,
        -17,
        pytest.approx(-179),
    ]
    assert metres == pytest.approx(
        answers.least_geodesic(Point(across[2:4]), shapes(coasts)[0]), abs=0.01
    )
    assert across[6] == pytest.approx(azimuth)
    assert inside == ["n1", 0, 175, -17, 175, -17, None] and nowhere == [None] * 7
    lines = shapes(results["OUTPUT_LINES"])
    assert [len(line.geoms) for line in lines] == [2, 0]
    assert answers.WGS84.geometry_length(lines[0]) == pytest.approx(metres, rel=1e-4)
    assert rows(results["OUTPUT_LINES"]) == rows(results["OUTPUT"])[:2]


def test_link_ends_stay_in_their_layers_longitudes(cpu):
    given = named([box(200, 0, 210, 9)], WGS84), named([LineString([(-140, 5), (-130, 5)])], WGS84)
    ((x, nearest_x),) = rows(
        cpu("joinbynearest", INPUT=given[0], INPUT_2=given[1]), "feature_x", "nearest_x"
    )
    assert (x, nearest_x) == (pytest.approx(210, abs=1e-7), -140)


@pytest.mark.parametrize(
    ("crs", "other_crs", "method"),
    [
        (UTM, WGS84, 0),
        (UTM, WGS84, 2),
        (WGS84, "EPSG:3035", 0),
        ("EPSG:3857", "EPSG:3413", 0),
        ("EPSG:4807", "EPSG:4275", 0),
    ],
)
def test_an_edge_is_straight_in_its_own_layers_crs(tools, crs, other_crs, method):
    inputs = moved(np.array([Point(15, 50.1), Point(15, 47), box(13, 51, 17, 53)]), WGS84, crs)
    targets = [LineString([(10, 50), (20, 50)]), box(12, 45, 18, 48), box(14.5, 51.5, 15, 52)]
    targets = moved(np.array(targets), WGS84, other_crs)
    given = {"INPUT": layer(inputs, crs), "TARGET": layer(targets, other_crs), "METHOD": method}
    found = np.array(rows(tools("distancematrix", **given, MATRIX_TYPE=1)))[:, 1:]
    assert (found == 0).tolist() == [[False] * 3, [False, True, False], [False, False, True]]
    line = targets[0]
    if (crs, method) == (UTM, 0):
        expected = inputs[0].distance(moved(line, other_crs, crs, line.length / 1e4))
    else:
        base = "EPSG:4275" if crs == "EPSG:4807" else WGS84
        geod = Transformer.from_crs(base, base).source_crs.get_geod()
        dense = shapely.get_coordinates(moved(line, other_crs, base, line.length / 2e5))
        start = np.broadcast_to(shapely.get_coordinates(moved(inputs[0], crs, base)), dense.shape)
        expected = geod.inv(*start.T, *dense.T)[2].min()
    assert found[0, 0] == pytest.approx(expected, abs=0.01, rel=1e-6)


def test_a_target_that_the_inputs_map_cannot_show_is_still_measured(cpu):
    given = {
        "INPUT": points([(0, 0)], "EPSG:3857"),
        "INPUT_2": named([box(-180, -90, 180, -80)], WGS84),
    }
    expected = answers.WGS84.inv(0, 0, 0, -80)[2]
    assert column(cpu("joinbynearest", **given), "distance") == [pytest.approx(expected, rel=1e-6)]


def test_a_summary_of_what_is_nearby(tools):
    spots = np.random.default_rng(1).uniform(ORIGIN, ORIGIN + 100, (60, 2))
    people = [None, *range(1, 60)]
    reaches = [0.0, None, *np.linspace(1, 30, 18).tolist(), 5.0]
    output = tools(
        "nearbysummary",
        INPUT=layer([*POLYGONS, None], reach=reaches),
        TARGET=points(spots, people=people, text=[f"{n},5" for n in range(60)]),
        DISTANCE=QgsProperty.fromField("reach"),
        FIELDS=["people", "text"],
    )
    totals = [
        f"{name}_{kind}" for name in ("people", "text") for kind in ("sum", "mean", "min", "max")
    ]
    assert layer_of(output).fields().names() == ["reach", "count", *totals]
    *found, nowhere = rows(output, "count", *totals[:5])
    assert nowhere == [None] * 6 and [0, 0, None, None, None, 0] in found
    for row, shape, reach in zip(found, POLYGONS, reaches, strict=False):
        if reach is None:
            assert row == [None] * 6
            continue
        near = np.flatnonzero(shapely.distance(shape, shapely.points(spots)) <= reach)
        known = near[near > 0]
        others = [known.mean(), known.min(), known.max()] if len(known) else [None] * 3
        assert row == pytest.approx([len(near), known.sum(), *others, (near + 0.5).sum()])


def test_a_summary_leaves_a_feature_itself_out_and_measures_on_the_ground(tools):
    towns = points([(179.9, 70), (-179.9, 70), (179.9, 70.2)], WGS84, people=[1, 10, 100])
    output = tools(
        "nearbysummary", INPUT=towns, TARGET=towns, DISTANCE=10, UNITS=2, FIELDS=["people"]
    )
    assert rows(output, "count", "people_sum") == [[1, 10], [1, 1], [0, 0]]


def test_a_matrix_of_any_geometry_in_every_layout(tools):
    inputs, targets = np.append(MIXED[:16], None), np.append(None, MIXED[16:40])
    given = {"INPUT": layer(inputs), "TARGET": layer(targets)}
    table = shapely.distance(inputs[:-1, None], targets[1:])

    standard = tools("distancematrix", **given, MATRIX_TYPE=1, MAX_DISTANCE=30)
    assert standard.fields().names() == ["ID", *map(str, range(2, 26))]
    expected = np.vstack([np.where(table <= 30, table, np.nan), np.full(24, np.nan)])
    np.testing.assert_allclose(np.array(rows(standard), float)[:, 1:], expected, 0, 1e-8)
    assert shapes(standard).tolist() == shapes(given["INPUT"]).tolist()

    *summary, nowhere = rows(tools("distancematrix", **given, MATRIX_TYPE=2))
    expected = [table.mean(1), table.std(1), table.min(1), table.max(1), np.full(16, 24)]
    np.testing.assert_allclose(np.array(summary)[:, 1:].T, expected, 0, 1e-8)
    assert nowhere == [17, None, None, None, None, 0]

    nearest = table.argsort(kind="stable")[:, :2]
    for geometry in (0, 1):
        linear = tools("distancematrix", **given, NEAREST_POINTS=2, OUTPUT_GEOMETRY=geometry)
        assert column(linear, "TargetID") == [*(nearest.ravel() + 2), None]
        links, distances = shapes(linear)[:-1], column(linear, "Distance")[:-1]
        lengths = shapely.length(links if geometry else shapely.convex_hull(links))
        np.testing.assert_allclose(lengths, distances, 0, 1e-8)
    sparse = np.array(
        rows(tools("distancematrix", **given, NEAREST_POINTS=2, MATRIX_TYPE=1)), float
    )
    np.testing.assert_allclose(np.sort(sparse[:-1, 1:])[:, :2], np.sort(table)[:, :2], 0, 1e-8)
    within = tools("distancematrix", **given, MAX_DISTANCE=10, OUTPUT_GEOMETRY=2)
    assert within.featureCount() == (table <= 10).sum(axis=1).clip(1).sum() + 1


@pytest.mark.parametrize(
    ("tool", "given", "message"),
    [
        ("joinbynearest", {"INPUT_2": points([], z=[1])}, "has no features"),
        ("joinbynearest", {"INPUT_2": points([None])}, "no geometry that can be measured to"),
        ("joinbynearest", {"FIELDS_TO_COPY": ["rain"]}, "no field 'rain'"),
        ("nearbysummary", {"FIELDS": ["name"]}, "no number in its field 'name'"),
        (
            "nearbysummary",
            {"DISTANCE": QgsProperty.fromExpression("-1")},
            "feature 1 has the distance -1",
        ),
        ("nearbysummary", {"TARGET": named(LINES, WGS84)}, "probably metres"),
    ],
)
def test_bad_input_gets_a_plain_message(cpu, tool, given, message):
    good = dict.fromkeys(["INPUT", "INPUT_2", "TARGET"], named(LINES))
    with pytest.raises(QgsProcessingException, match=message):
        cpu(tool, **good | given)


def test_an_empty_input_gives_an_empty_layer(cpu):
    given = {"INPUT": points([], z=[1]), "INPUT_2": named(LINES), "TARGET": named(LINES)}
    for tool in ("joinbynearest", "nearbysummary"):
        assert cpu(tool, **given).featureCount() == 0


@pytest.mark.parametrize(
    ("expression", "message"),
    [("reach * 10", "cannot vary"), ("x($geometry)", "cannot vary"), ("@typo", "gives no number")],
)
def test_an_expression_that_is_not_one_number_is_refused(cpu, expression, message):
    given = {"INPUT": points([(0, 0)], reach=[2]), "INPUT_2": points([(3, 4)])}
    with pytest.raises(QgsProcessingException, match=message):
        cpu("joinbynearest", **given, MAX_DISTANCE=QgsProperty.fromExpression(expression))
    found = cpu("joinbynearest", **given, MAX_DISTANCE=QgsProperty.fromExpression("2 * 3"))
    assert column(found, "distance") == [5]


def test_an_expression_without_a_value_takes_the_default_with_a_warning(cpu):
    found = cpu("zones", INPUT=points([(0, 0)]), DISTANCE=QgsProperty.fromExpression("NULL"))
    assert "The default, 1000, is used" in cpu.log
    assert shapes(found)[0].area == pytest.approx(np.pi * 1e6, rel=0.01)


def test_coincident_points_have_an_empty_line(cpu):
    given = {"INPUT": points([(0, 0)]), "TARGET": points([(0, 0), (3, 4)]), "OUTPUT_GEOMETRY": 1}
    empty, line = shapes(cpu("distancematrix", **given))
    assert (empty is None or empty.is_empty) and line.length == 5


def test_targets_beyond_the_crs_are_told_from_those_without_geometry(cpu):
    targets = points([(15, 45), None, (105, 0)], WGS84)
    cpu("joinbynearest", INPUT=points([(5e5, 5e6)]), INPUT_2=targets, METHOD=1)
    assert "1 feature(s) have no geometry" in cpu.log
    assert "skipped 1 feature(s) that lie beyond the area of a CRS" in cpu.log
    cpu("joinbynearest", INPUT=targets, INPUT_2=targets)
    assert cpu.log.count("have no geometry") == 1


def test_summaries_with_prefixes_stand_side_by_side(cpu):
    found, given = points([(0, 0)]), {"TARGET": points([(1, 0), (5, 0)], n=[1, 2]), "FIELDS": ["n"]}
    for reach in (2, 9):
        found = cpu("nearbysummary", INPUT=found, DISTANCE=reach, PREFIX=f"in{reach}_", **given)
    assert rows(found, "in2_count", "in2_n_sum", "in9_count", "in9_n_sum") == [[1, 1, 2, 3]]
