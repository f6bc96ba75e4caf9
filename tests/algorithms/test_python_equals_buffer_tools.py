"""The buffer and zone functions give their tools' shapes, warnings and refusals."""

import re

import numpy as np
import pyproj
import pytest
import shapely
from qgis.core import QgsProcessingException

from gpu_geoproc.compute import buffer, zones
from gpu_geoproc.compute.buffer import Options
from gpu_geoproc.runtime.errors import InputError
from tests.algorithms.test_python_equals_tools import MAPS, Case, gist, without_labels
from tests.support.qgis_helpers import shapes, vector

# In kilometres. The second is twisted, and the fourth lies inside the first.
PLOTS = [
    "POLYGON ((0 0, 1 0, 1 1, 0 1, 0 0))",
    "POLYGON ((2 0, 3 1, 3 0, 2 1, 2 0))",
    None,
    "POLYGON ((0.4 0.4, 0.6 0.4, 0.6 0.6, 0.4 0.4))",
]
LINES = ["LINESTRING (0 0, 0 1, 1 1, 1 0, 0 0)", None, "LINESTRING (2 0, 3 0, 2 0.3)"]
# The last is in feet, where the map's scale is off by far more than 1%.
PLACES = {**MAPS, "feet, far away": ("EPSG:2229", -118, 55, 3300)}


@pytest.fixture(params=PLACES)
def case(request, cpu):
    crs, lon, lat, kilometre = PLACES[request.param]
    origin = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    return Case(cpu, crs, np.array(origin), kilometre, np.random.default_rng(0))


def placed(case, wkts):
    """The geometries, and a layer of them."""
    found = shapely.transform(shapely.from_wkt(wkts), lambda xy: case.origin + xy * case.kilometre)
    layer = vector(found[0].geom_type, shapely.to_wkt(found, rounding_precision=-1), case.crs)
    return found, layer


def assert_same_shapes(found, expected):
    for one, other in zip(found, expected, strict=True):
        if one is None or one.is_empty:
            assert other is None or other.is_empty
        else:
            assert one.symmetric_difference(other).area <= 1e-6 * one.area


def assert_warned_alike(case, *words):
    """A tool names its layer first."""
    ours, theirs = (
        gist(re.sub(r"^The layer '\w+': ", "", without_labels(text)) for text in side.warnings)
        for side in (case.listener, case.feedback)
    )
    assert ours == theirs
    for some in words:
        assert any(some in warning for warning in ours), some


@pytest.mark.parametrize(
    ("distance", "side", "words"),
    [(100, 0, "mended"), (-100, 3, "mended"), (-9000, 0, "are empty"), (40_000, 0, "mended")],
)
def test_buffers_of_polygons(case, distance, side, words):
    plots, layer = placed(case, PLOTS)
    expected = shapes(case.tool("buffer", INPUT=layer, DISTANCE=distance, SIDE=side)["OUTPUT"])
    options = Options(side=buffer.pieces.SIDES[side])
    assert_same_shapes(buffer.buffer(plots, distance, options, **case.python), expected)
    assert_warned_alike(case, words)


def test_a_side_with_a_tolerance(case):
    lines, layer = placed(case, LINES)
    expected = case.tool("buffer", INPUT=layer, DISTANCE=100, SIDE=1, TOLERANCE=0.3)["OUTPUT"]
    found = buffer.buffer(lines, 100, Options(side="left", tolerance=0.3), **case.python)
    assert_same_shapes(found, shapes(expected))
    assert_warned_alike(case)


def test_a_dissolve_and_rings(case):
    plots, layer = placed(case, PLOTS)
    near, far = (buffer.buffer(plots, reach, Options(40), **case.python) for reach in (100, 800))
    rings = shapes(case.tool("multiringbuffer", INPUT=layer, DISTANCES="100, 800")["OUTPUT"])
    assert_same_shapes(rings, np.column_stack([near, shapely.difference(far, near)]).ravel())
    whole = case.tool("buffer", INPUT=layer, DISTANCE=800, SEGMENTS=40, DISSOLVE=True)["OUTPUT"]
    assert_same_shapes(buffer.dissolve(far, job=case.job), shapes(whole))
    assert_warned_alike(case, "mended")


@pytest.mark.parametrize("erased", [[], ["POLYGON ((0.8 0, 2.2 0, 2.2 2, 0.8 0))"]], ids=len)
def test_zones(case, erased):
    plots, layer = placed(case, [PLOTS[0], "POLYGON ((2 0, 3 0, 3 1, 2 0))", *PLOTS[2:]])
    erase, eraser = placed(case, erased) if erased else ([], vector("Polygon", [], case.crs))
    expected = shapes(case.tool("zones", INPUT=layer, ERASE=eraser)["OUTPUT"])
    assert_same_shapes(zones.zones(plots, 1000, erase=erase, **case.python), expected)
    assert_warned_alike(case, "no location", "are empty", *([] if erased else ["nothing is"]))


@pytest.mark.parametrize(
    ("name", "given", "arguments", "message"),
    [
        ("buffer", {"SIDE": 1}, [10, Options(side="left")], "Only lines have"),
        ("buffer", {"TOLERANCE": 1e-12}, [10, Options(tolerance=1e-12)], "larger tolerance"),
        ("zones", {"DISTANCE": 0}, [0], "must be above 0"),
        ("zones", {"DISTANCE": 1e12}, [1e12], "smaller DISTANCE|reach at most"),
    ],
)
def test_both_refuse(case, name, given, arguments, message):
    plots, layer = placed(case, PLOTS)
    with pytest.raises(QgsProcessingException, match=message):
        case.tool(name, INPUT=layer, **given)
    with pytest.raises(InputError, match=message):
        {"buffer": buffer.buffer, "zones": zones.zones}[name](plots, *arguments, **case.python)


def test_both_refuse_to_erase_lines(case):
    (plots, layer), (lines, eraser) = placed(case, PLOTS), placed(case, LINES)
    with pytest.raises(QgsProcessingException, match="must be polygons"):
        case.tool("zones", INPUT=layer, ERASE=eraser)
    with pytest.raises(InputError, match="must be polygons"):
        zones.zones(plots, 1000, erase=lines, **case.python)
