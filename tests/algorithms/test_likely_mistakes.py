"""Input that is valid, but probably not what was meant, is named. Its ordinary twin is not."""

import re

import numpy as np
import pytest
import shapely
from qgis.core import QgsProcessingException, QgsProperty

from gpu_geoproc.algorithms.base.number_lists import parse_numbers
from gpu_geoproc.compute.geodesy.unit_checks import are_degrees
from gpu_geoproc.runtime.errors import InputError
from tests.support.qgis_helpers import column, dem_file, points, read_raster, rows, shapes, vector

MIDDLE = "500205,5000205"


@pytest.fixture
def plain(provider, tmp_path):
    return dem_file(tmp_path / "plain.tif", np.full((41, 41), 1160.0))


@pytest.mark.parametrize(
    ("mistake", "meant", "words"),
    [
        ({"OBSERVER_ELEVATION": 30}, {"OBSERVER_ELEVATION": 1190}, "30 m, on ground at 1160 m"),
        ({"MAX_DISTANCE": 300}, {"MAX_DISTANCE": 200}, "range that leaves the DEM"),
        ({"MAX_DISTANCE": 0}, {}, "under one cell, 10 m"),
        ({"MAX_DISTANCE": 5}, {"MAX_DISTANCE": 50}, "It is in metres"),
        ({"Z_FACTOR": 111_120}, {"Z_FACTOR": 0.01}, "turns no usual unit"),
        (
            {"AZIMUTH_START": 40, "AZIMUTH_END": 40},
            {"AZIMUTH_START": 40, "AZIMUTH_END": 400},
            "sector of 0",
        ),
    ],
)
def test_observers_who_cannot_see_what_was_meant(cpu, plain, mistake, meant, words):
    cpu("viewshed", INPUT=plain, OBSERVER=MIDDLE, **mistake)
    assert words in cpu.log
    cpu("viewshed", INPUT=plain, OBSERVER=MIDDLE, **meant)
    assert (
        words not in cpu.log
        and "observer(s) have" not in cpu.log
        and "observer(s) are" not in cpu.log
    )


def test_an_undeclared_code_in_a_dem_but_not_a_real_depth(cpu, tmp_path):
    land = np.full((41, 41), 200, np.int16)
    land[:3] = -999
    sea = -np.arange(41 * 41, dtype=np.int16).reshape(41, 41).clip(None, 999)
    for name, heights in (("land", land), ("sea", sea)):
        cpu("viewshed", INPUT=dem_file(tmp_path / f"{name}.tif", heights), OBSERVER=MIDDLE)
        assert ("-999" in cpu.log) == (name == "land")


def test_a_code_for_no_data_is_left_out_or_asked_about(cpu):
    def estimate(second, others=(4.0, 6.0), **given):
        samples = points([(0, 0), (9, 0), (18, 0)], rain=[others[0], second, others[1]])
        found = cpu("idwpoints", INPUT=samples, FIELD="rain", TARGET=points([(9, 0)]), **given)
        return column(found, "idw")[0]

    assert estimate(-9999.0) == 5 and "'rain' holds -9999, a usual code" in cpu.log
    assert estimate(-9999.0, (-999.0, 6.0)) == 6
    assert estimate(-9999.0, (-9000.0, -7000.0)) == -9999 and "holds -9999" not in cpu.log
    for code, others in (9999.0, (4.0, 6.0)), (-99.0, (4.0, 6.0)), (-999.0, (-300.0, -100.0)):
        advice = rf"set MISSING_VALUE \('Value that means missing'\) to {code:g}"
        with pytest.raises(QgsProcessingException, match=advice):
            estimate(code, others)
        assert estimate(code, others, MISSING_VALUE=code) == np.mean(others)
        assert estimate(code, others, MISSING_VALUE=-1) == code
    assert estimate(-99.0, (-9999.0, 6.0), MISSING_VALUE=-99) == 6
    with pytest.raises(QgsProcessingException, match=r"holds 9999.*names only -99"):
        estimate(-99.0, (9999.0, 6.0), MISSING_VALUE=-99)


def test_a_detection_limit_may_have_the_other_decimal_mark(cpu):
    samples = points([(0, 0), (18, 0)], cd=["11,7", "<0.6"])
    found = cpu("idwpoints", INPUT=samples, FIELD="cd", TARGET=points([(9, 0)]), BELOW_LIMIT=0.5)
    assert column(found, "idw") == [pytest.approx(6)]


def test_rings_with_points_for_thousands_are_refused(cpu):
    with pytest.raises(QgsProcessingException, match="ambiguous"):
        cpu("multiringbuffer", INPUT=points([(0, 0)]), DISTANCES="1.000; 2.500")


def test_a_heat_map_whose_cells_miss_most_kernels_is_refused(cpu):
    with pytest.raises(QgsProcessingException, match=r"RADIUS.*PIXEL_SIZE"):
        cpu("heatmap", INPUT=points([(0, 0), (40_000, 9000)]), PIXEL_SIZE=5000)


def test_a_code_in_a_data_defined_field_is_null_but_an_allocation_keeps_it(cpu):
    sites = points([(0, 0), (50, 0)], n=[-9999, 60])
    found = cpu("nearbysummary", INPUT=sites, TARGET=sites, DISTANCE=QgsProperty.fromField("n"))
    assert column(found, "count") == [None, 1]
    given = {"FIELD": "n", "PIXEL_SIZE": 25, "OUTPUT_ALLOCATION": "TEMPORARY_OUTPUT"}
    found = cpu.results("distanceraster", INPUT=sites, **given)["OUTPUT_ALLOCATION"]
    assert read_raster(found).values.tolist() == [[-9999, 60]]


@pytest.mark.parametrize("text", ["12 mm", "10-20", "~5", "(3.5)", "ca. 7"])
def test_a_number_with_a_remark_is_not_lost_as_null(cpu, text):
    with pytest.raises(QgsProcessingException, match="not one plain number"):
        cpu("idw", INPUT=points([(0, 0), (9, 9)], rain=["3", text]), FIELD="rain")


def test_a_data_defined_value_with_a_unit_is_refused_with_an_expression_that_reads_it(cpu):
    sites = points([(0, 0), (30, 0), (0, 99)], reach=["40 m", "12.5", "n/a"])
    given = {"INPUT": sites, "TARGET": sites}
    with pytest.raises(QgsProcessingException, match="holds '40 m'") as refusal:
        cpu("nearbysummary", **given, DISTANCE=QgsProperty.fromField("reach"))
    advised = re.search(r"such as (.*) to drop", str(refusal.value))[1]
    found = cpu("nearbysummary", **given, DISTANCE=QgsProperty.fromExpression(advised))
    assert column(found, "count") == [1, 0, None]


@pytest.mark.parametrize("tool", ["idw", "heatmap"])
def test_degrees_called_metres_are_refused_before_they_are_reprojected(cpu, tool):
    given = {"TARGET_CRS": "EPSG:32631", "PIXEL_SIZE": 500, "FIELD": "z", "RADIUS": 1000}
    places = np.array([(10.1, 50.2), (10.7, 50.9), (10.3, 50.5)])
    words = r"look like degrees.*METHOD \('Distance method'\) to planar"
    with pytest.raises(QgsProcessingException, match=words):
        cpu(tool, INPUT=points(places, crs="EPSG:3857", z=[1.0, 2.0, 3.0]), **given)
    cpu(tool, INPUT=points(places * 1000, crs="EPSG:3857", z=[1.0, 2.0, 3.0]), **given)
    assert "degrees" not in cpu.log


@pytest.mark.parametrize(
    ("bounds", "verdict"),
    [
        ((-124.7, 25.1, -66.9, 49.4), True),
        ((-9.5, 36.1, 31.6, 71.2), True),
        ((-175.2, -54.8, 179.2, 78.2), True),
        ((14.42, 50.08, 14.42, 50.08), True),
        ((0.3, 1.2, 79.9, 48.6), False),
        ((-40.2, -39.1, 38.7, 41.3), False),
        ((100, 50, 120, 60.5), False),
        ((100.3, 100.1, 120.9, 130.2), False),
    ],
)
def test_degrees_are_told_from_a_sites_own_grid(bounds, verdict):
    assert are_degrees(bounds) == verdict


def test_a_twisted_mask_holds_both_its_loops(cpu):
    bow = vector("Polygon", ["POLYGON ((0 0, 30 30, 30 0, 0 30, 0 0))"])
    samples = points([(0, 0), (30, 30)], z=[1.0, 1.0])
    cells = read_raster(cpu("idw", INPUT=samples, FIELD="z", PIXEL_SIZE=10, MASK=bow)).values
    assert np.isnan(cells[[0, 2], 1]).all() and (cells[1] == 1).all()


def test_a_tip_inside_a_wood_and_a_line_as_a_structure(cpu, plain):
    wood = vector("Polygon", [shapely.box(500_150, 5_000_150, 500_250, 5_000_250).wkt])
    given = {"INPUT": plain, "OBSTACLES": wood, "OBSTACLE_HEIGHT": 20}
    for tip in 10, 30:
        cpu("ztv", STRUCTURES=points([(500_205, 5_000_205)]), TIP_HEIGHT=tip, **given)
        assert ("seen from nowhere" in cpu.log) == (tip < 20)
    cable = vector("LineString", ["LINESTRING (500100 5000100, 500300 5000300)"])
    with pytest.raises(QgsProcessingException, match="Centroids"):
        cpu("ztv", STRUCTURES=cable, TIP_HEIGHT=30, **given)


def test_the_default_extent_covers_the_mask(cpu):
    mask = vector("Polygon", ["POLYGON ((-50 -50, 70 -50, 70 70, -50 70, -50 -50))"])
    found = cpu.raster(
        "idw", INPUT=points([(0, 0), (9, 9)], z=[1, 2]), FIELD="z", MASK=mask, PIXEL_SIZE=10
    )
    assert np.isfinite(found.values).sum() == 144


def test_metres_and_degrees_mixed_up(cpu):
    towns = points([(24, 60), (26, 61)], "EPSG:4326", z=[1, 2])
    with pytest.raises(QgsProcessingException, match=r"1000 means degrees.* give 0\.009"):
        cpu("idw", INPUT=towns, FIELD="z", PIXEL_SIZE=1000)
    with pytest.raises(QgsProcessingException, match="30 means degrees"):
        cpu("idw", INPUT=towns, FIELD="z", PIXEL_SIZE=30)
    for tool, name, more in (
        ("buffer", "DISTANCE", {}),
        ("multiringbuffer", "DISTANCE", {}),
        ("idwpoints", "RADIUS", {"FIELD": "z", "TARGET": towns}),
        ("distancematrix", "MAX_DISTANCE", {"TARGET": towns}),
    ):
        for units in (0, 1):
            cpu(tool, INPUT=towns, UNITS=units, **{name: 2}, **more)
            assert ("taken as 2 m" in cpu.log) == (units == 0)
        with pytest.raises(QgsProcessingException, match=r"degrees or metres.*METHOD.*UNITS"):
            cpu(tool, INPUT=towns, **{name: 0.01}, **more)
        for settled in {"UNITS": 1}, {"METHOD": 1}:
            cpu(tool, INPUT=towns, **{name: 0.01}, **more, **settled)


@pytest.mark.parametrize(
    "typed",
    ["1,5", "1,500", "12,25", "1,5 2,5", "500, 1,000", "1,000", "1 000, 2 000", "1,000; 2,000"],
)
def test_an_ambiguous_list(cpu, typed):
    with pytest.raises(QgsProcessingException, match=f"'{typed}', which is ambiguous"):
        cpu("multiringbuffer", INPUT=points([(0, 0)]), DISTANCES=typed)


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        ("100,250,1000", [100, 250, 1000]),
        ("1.5, 2.5", [1.5, 2.5]),
        ("1,5; 2,5", [1.5, 2.5]),
        (" 1 2  3, ", [1, 2, 3]),
        ("0,4,8,12", [0, 4, 8, 12]),
        ("\u22125, -1e3", [-5, -1000]),
    ],
)
def test_a_clear_list(typed, numbers):
    assert parse_numbers(typed, "Distances") == numbers
    with pytest.raises(InputError, match="Give numbers such as"):
        parse_numbers(typed + " km", "Distances")


def test_a_lone_comma_separates_where_no_decimal_is_meant(cpu):
    assert parse_numbers("100,200", "Distances") == [100, 200]
    samples = points([(0, 0), (9, 9), (3, 5)], z=[1, 2, 4])
    given = {"FIELD": "z", "POWERS": "1,2", "NEIGHBORS": "1,2", "OUTPUT_TABLE": "memory:"}
    found = cpu.results("idwcrossvalidation", INPUT=samples, **given)["OUTPUT_TABLE"]
    assert rows(found, "power", "neighbors") == [[1, 1], [2, 1], [1, 2], [2, 2]]


@pytest.mark.parametrize(
    ("unit", "metres"),
    [("m a.s.l.", 100), ("Feet (NAVD88)", 30.48), ("unknown", 100), ("fm", None)],
)
def test_a_unit_of_height_that_is_not_known_is_not_taken_for_metres(cpu, tmp_path, unit, metres):
    given = {"INPUT": dem_file(tmp_path / "a.tif", np.full((9, 9), 100.0), unit=unit)}
    given |= {
        "OBSERVERS": points([(500_015, 5_000_015)]),
        "TARGETS": points([(500_075, 5_000_015)]),
    }
    if metres is None:
        with pytest.raises(QgsProcessingException, match=r"are in 'fm'.*Z_FACTOR"):
            cpu("intervisibility", **given)
        given["Z_FACTOR"], metres = 1.8288, 182.88
    assert column(cpu("intervisibility", **given), "end_elev") == pytest.approx([metres])


def test_an_angle_limit_makes_no_horizon(tools, plain):
    found = tools.raster("viewshed", INPUT=plain, OBSERVER=MIDDLE, OUTPUT_TYPE=3, ANGLE_MAX=-1)
    assert np.nansum(found.values) == 0


def test_a_frequency_for_each_observer(tools, plain):
    masts = points([(500_005, 5_000_205)] * 3, f=[900.0, 3600.0, None])
    house = points([(500_405, 5_000_205)])
    given = {"INPUT": plain, "OBSERVERS": masts, "TARGETS": house, "TARGET_HEIGHT": 2}
    (fixed, *_) = column(tools("intervisibility", **given, FREQUENCY_MHZ=900), "fresnel")
    links = tools("intervisibility", **given, FREQUENCY_MHZ=QgsProperty.fromField("f"))
    assert rows(links, "fresnel") == [[pytest.approx(fixed)], [pytest.approx(2 * fixed)], [None]]
    assert "It is in MHz" not in tools.log
    tools("intervisibility", **given, FREQUENCY_MHZ=5.8)
    assert "It is in MHz" in tools.log


def test_a_field_for_a_parameter_that_takes_one_number(cpu):
    with pytest.raises(QgsProcessingException, match="cannot vary by feature"):
        cpu(
            "idw",
            INPUT=points([(0, 0), (9, 9)], z=[1, 2]),
            FIELD="z",
            RADIUS=QgsProperty.fromField("z"),
        )


@pytest.mark.parametrize("tool", ["viewshed", "visibilityindex"])
def test_a_k_factor_given_as_the_refraction(cpu, plain, tool):
    with pytest.raises(QgsProcessingException, match=r"which is 0\.25"):
        cpu(tool, INPUT=plain, OBSERVER=MIDDLE, REFRACTION=1.333)


def test_a_refused_value_is_told_what_fits(cpu, plain):
    for name, typed in (("MAX_DISTANCE", "5 km"), ("MAX_DISTANCE", -1), ("TARGET_HEIGHT", "1,5")):
        with pytest.raises(QgsProcessingException, match="Give a number from 0, with a point"):
            cpu("viewshed", INPUT=plain, OBSERVER=MIDDLE, **{name: typed})
    with pytest.raises(QgsProcessingException, match=r"Give 0 \(Automatic"):
        cpu("buffer", INPUT=points([(0, 0)]), UNITS=9)


def test_a_numpy_number_from_a_script_is_read_as_its_value(cpu, plain):
    def cells(reach):
        return np.nansum(
            cpu.raster("viewshed", INPUT=plain, OBSERVER=MIDDLE, MAX_DISTANCE=reach).values
        )

    assert cells(np.float64(50)) == cells(np.int32(50)) == cells(50) == 81


@pytest.mark.parametrize("method", [1, 2])
def test_a_twisted_polygon_is_mended(cpu, method):
    twisted = "POLYGON ((500000 0, 500010 10, 500010 0, 500000 10, 500000 0))"
    (found,) = shapes(cpu("buffer", INPUT=vector("Polygon", [twisted]), METHOD=method, DISTANCE=1))
    assert "mended first" in cpu.log
    assert found.contains(shapely.make_valid(shapely.from_wkt(twisted)))


def test_a_group_field_that_no_output_uses(cpu, plain):
    given = {
        "INPUT": plain,
        "STRUCTURES": points([(500_205, 5_000_205)], farm=["A"]),
        "TIP_HEIGHT": 9,
    }
    for table in None, "memory:":
        cpu("ztv", GROUP_FIELD="farm", OUTPUT_TABLE=table, **given)
        assert ("has no effect" in cpu.log) == (table is None)


def test_a_parameter_of_another_tool_is_named(cpu, jobs):
    cpu("distancematrix", **jobs["distancematrix"])
    assert "no parameter" not in cpu.log
    cpu("distancematrix", **jobs["distancematrix"], DISTANCE=1, UNIT=3)
    assert "no parameter DISTANCE, UNIT" in cpu.log
