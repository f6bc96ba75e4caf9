"""The tools that measure along roads, in QGIS."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from qgis.core import QgsProcessingException

from tests.support.qgis_helpers import (
    column,
    layer_of,
    points,
    rows,
    saved,
    shapes,
    vector,
)
from tests.support.road_answers import Town

CORNER = np.array([500_000, 5_000_000])


def streets(*lines, crs="EPSG:32633", **columns):
    wkts = [shapely.LineString(CORNER + np.array(line)).wkt for line in lines]
    return vector("LineString", wkts, crs, **columns)


def places(*spots, **columns):
    return points([None if spot is None else CORNER + spot for spot in spots], **columns)


@pytest.fixture
def given(provider):
    """A street that goes on one way for a kilometre, and a long island."""
    roads = streets(
        [(0, 0), (1000, 0)],
        [(1000, 0), (1000, 4000)],
        [(3000, 0), (3000, 2500)],
        maxspeed=["30 mph", None, "50;60"],
        oneway=[None, "yes", "no"],
    )
    return {"NETWORK": roads, "SPEED": "field:maxspeed", "DIRECTION_FIELD": "oneway"}


def as_property(given):
    from qgis.core import QgsProperty

    return given | {"SPEED": QgsProperty.fromField("maxspeed")}


def test_a_linear_matrix_has_every_pair_and_each_reason(tools, given):
    inputs = places((0, 10), (1020, 1000), None, name=["a", "b", "c"])
    targets = places((1000, 500), (3000, 9), name=["x", "y"])
    fields = {"INPUT_FIELD": "name", "TARGET_FIELD": "name", "UNITS": 2, "OUTPUT_GEOMETRY": 1}
    found = tools.results(
        "networkmatrix", INPUT=inputs, TARGET=targets, **fields, **as_property(given)
    )
    output = found["OUTPUT"]
    names = "InputID TargetID Distance Minutes InputSnap TargetSnap Reason"
    assert layer_of(output).fields().names() == names.split()
    minutes = pytest.approx(60 / 48.28032 + 0.6)
    assert rows(output) == [
        ["a", "x", 1.5, minutes, 0.01, 0, None],
        ["a", "y", None, None, 0.01, 0, "no road joins them"],
        ["b", "x", None, None, 0.02, 0, "one-way roads allow no route"],
        ["b", "y", None, None, 0.02, 0, "no road joins them"],
        ["c", "x", None, None, None, 0, "input has no location"],
        ["c", "y", None, None, None, 0, "input has no location"],
    ]
    assert shapes(output)[0].length == 1500 and found["UNROUTED_COUNT"] == 5


def test_the_wide_layouts_hold_the_strategys_cost(tools, given):
    both = places((0, 0), (500, 0), (3000, 0), name=["a", "b", "c"])
    given |= {"INPUT": both, "TARGET": both, "INPUT_FIELD": "name", "TARGET_FIELD": "name"}
    given |= {"SPEED": 60, "STRATEGY": 1}
    apart = "no road joins them"
    assert rows(tools("networkmatrix", MATRIX_TYPE=1, **given)) == [
        ["a", 0, 0.5, None, apart],
        ["b", 0.5, 0, None, apart],
        ["c", None, None, 0, apart],
    ]
    assert rows(tools("networkmatrix", MATRIX_TYPE=1, NEAREST_POINTS=1, **given)) == [
        ["a", None, 0.5, None],
        ["b", 0.5, None, None],
        ["c", None, None, apart],
    ]
    for nearest, reason in ((0, apart), (1, None)):
        summary = rows(tools("networkmatrix", MATRIX_TYPE=2, NEAREST_POINTS=nearest, **given))
        assert summary[::2] == [["a", 0.5, 0, 0.5, 0.5, 1, reason], ["c", *[None] * 4, 0, apart]]
    beyond = tools("networkmatrix", MAX_COST=0.4, **given)
    assert column(beyond, "Reason")[0] == f"{apart}; no route within the maximum cost"


@pytest.mark.parametrize("strategy", [0, 1])
def test_costs_are_those_of_qgis(tools, strategy):
    import processing
    from qgis.core import QgsProperty

    town = Town.seeded(5, 5)
    kept = [n for n, line in enumerate(town.lines) if len(line) > 2]  # QGIS crashes on the others.
    columns = {"speed": town.speeds[kept].tolist(), "way": list(map(str, town.directions[kept]))}
    roads = streets(*(town.lines[n] for n in kept), **columns)
    spots = CORNER + town.places(1, 60)[0]
    spots = spots[spots[:, 0] < CORNER[0] + 2000]
    shared = {
        "STRATEGY": strategy,
        "DIRECTION_FIELD": "way",
        "VALUE_FORWARD": "1",
        "VALUE_BACKWARD": "-1",
    }
    ours = tools(
        "networkmatrix",
        NETWORK=roads,
        INPUT=points(spots[:1]),
        TARGET=points(spots),
        SPEED=QgsProperty.fromField("speed"),
        **shared,
    )
    theirs = processing.run(
        "native:shortestpathpointtolayer",
        {
            "INPUT": roads,
            "SPEED_FIELD": "speed",
            "START_POINT": "{},{} [EPSG:32633]".format(*spots[0]),
        }
        | {"END_POINTS": points(spots), "OUTPUT": "memory:", **shared},
    )["OUTPUT"]
    found = np.array(
        sorted(rows(ours, "TargetID", "Minutes" if strategy else "Distance", "TargetSnap")), float
    )
    expected = np.array(column(theirs, "cost"), float) * (60 if strategy else 1)
    # QGIS also joins the scraps, and measures on the ellipsoid, where UTM is off by 0.04%.
    is_alike = (found[:, 2] < 0.1) & (expected > 0)
    assert is_alike.sum() > 15
    assert_allclose(found[is_alike, 1], expected[is_alike], 6e-4)


@pytest.mark.parametrize("extension", ["", "gpkg", "csv"])
def test_the_nearest_facility_is_joined_from_any_crs(tools, given, tmp_path, extension):
    import processing

    squares = [
        shapely.box(*CORNER + corner, *CORNER + corner + 20).wkt
        for corner in ((90, 10), (990, 890))
    ]
    homes = vector("Polygon", [*squares, None], home=[1, 2, 3])
    clinics = places((1000, 500), (0, 0), name=["far", "near"])
    moved = {"INPUT": clinics, "TARGET_CRS": "EPSG:4326", "OUTPUT": "memory:"}
    clinics = processing.run("native:reprojectlayer", moved)["OUTPUT"]
    given |= {"SPEED": 30, "INPUT": homes, "INPUT_2": clinics, "PREFIX": "to_"}
    output = tmp_path / f"out.{extension}" if extension else "memory:"
    found = tools.results("networknearest", OUTPUT=output, OUTPUT_LINES="memory:", **given)
    assert (found["JOINED_COUNT"], found["UNJOINABLE_COUNT"]) == (1, 2)
    texts = rows(found["OUTPUT"], "to_name", "reason")
    assert [[text or None for text in row] for row in texts] == [
        ["near", None],
        [None, "one-way roads allow no route"],
        [None, "input has no location"],
    ]
    numbers = rows(found["OUTPUT"], "n", "distance", "minutes", "snap")[0]
    assert_allclose(np.array(numbers, float), [1, 100, 0.2, 20], 1e-6)
    assert_allclose(shapely.length(shapes(found["OUTPUT_LINES"])), [100], 1e-6)
    inbound = tools("networknearest", FROM_FACILITY=True, NEIGHBORS=2, **given)
    assert rows(inbound, "home", "to_name") == [[1, "near"], [2, "far"], [2, "near"], [3, None]]


@pytest.mark.parametrize(("merge", "count"), [(0, 6), (1, 2), (2, 6)])
def test_service_areas_have_a_row_for_each_band(tools, given, tmp_path, merge, count):
    clinics = saved(places((200, 0), (600, 0), None, name=list("abc")), tmp_path / "clinics.gpkg")
    given |= {"SPEED": 50, "INPUT": clinics, "UNITS": 2, "COSTS": "0.3; 0.1", "MERGE": merge}
    outputs = {
        "OUTPUT": tmp_path / "areas.gpkg",
        "OUTPUT_LINES": "memory:",
        "OUTPUT_ISLANDS": "memory:",
    }
    found = tools.results("serviceareas", **given, **outputs)
    assert rows(found["OUTPUT"], "from_cost", "cost") == [[0, 0.1], [0.1, 0.3]] * (count // 2)
    lengths = [[200, 300, 200, 400, 0, 0], [400, 500], [200, 200, 200, 300, 0, 0]][merge]
    assert_allclose(shapely.length(shapes(found["OUTPUT_LINES"])), lengths)
    assert_allclose(shapes(found["OUTPUT"])[0].area, 200 * lengths[0], 0.03)
    if merge != 1:
        assert rows(found["OUTPUT"], "name", "reason")[::4] == [
            ["a", None],
            ["c", "facility has no location"],
        ]
    assert rows(found["OUTPUT_ISLANDS"]) == [[1, "main", 5], [2, "island", 2.5]]


def test_speeds_of_0_that_stand_for_unknown_are_refused_with_the_fix(cpu):
    lines = [[(100 * n, 0), (100 * n + 100, 0)] for n in range(30)]
    given = {"NETWORK": streets(*lines, maxspeed=[0, 0, 50] * 10), "INPUT": places((0, 0))}
    with pytest.raises(QgsProcessingException, match=r'67% .* nullif\("maxspeed", 0\)'):
        cpu("serviceareas", COSTS="100", **as_property(given))
