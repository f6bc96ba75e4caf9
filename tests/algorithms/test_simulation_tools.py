"""Diffusion and traffic on real layers."""

import re

import numpy as np
import pytest
import shapely
from osgeo import gdal
from pyproj import Transformer
from qgis.core import QgsProcessingException, QgsProperty
from scipy.special import exp1

from tests.support.qgis_helpers import (
    UTM,
    column,
    dem_file,
    layer_of,
    points,
    read_raster,
    require_driver,
    rows,
    saved,
    shapes,
    vector,
)

FIELD = QgsProperty.fromField
TO_DEGREES = Transformer.from_crs(UTM, "EPSG:4326", always_xy=True).transform


@pytest.fixture
def aquifer(tmp_path):
    heads = dem_file(tmp_path / "heads.tif", np.full((101, 101), 50, "f4"), unit="m")
    return {"INPUT": heads, "CONDUCTIVITY": 50, "CAPACITY": 0.01, "DURATION": 1}


def test_drawdown_round_a_well_given_in_degrees(tools, aquifer):
    places = [TO_DEGREES(500_505, 5_000_505), TO_DEGREES(400_000, 5e6), None, (15, 45.157)]
    wells = points(places, "EPSG:4326", rate=["-200,5", "-9", "-9", None])
    given = {"SOURCE_POINTS": wells, "SOURCE_FIELD": "rate", "SNAPSHOTS": 2, "TIME_UNIT": 3}
    found = tools.results("diffusion", **aquifer, **given)
    metres = 10 * np.arange(8, 20)
    for band, days in (1, 0.5), (2, 1):
        theis = 200.5 / (4 * np.pi * 50) * exp1(metres**2 * 0.01 / (4 * 50 * days))
        heads = read_raster(found["OUTPUT"], band).values
        np.testing.assert_allclose(50 - heads[50, 58:70], theis, atol=1e-3)
    assert [found[n] for n in ("STORED", "ADDED", "LOST")] == pytest.approx([-200.5, -200.5, 0])
    with gdal.Open(found["OUTPUT"]) as result:
        band = result.GetRasterBand(1)
        assert (band.GetDescription(), band.GetUnitType()) == ("After 0.5 days", "m")
    assert "no rate, and add nothing: feature 4" in tools.log
    assert "off the raster's data, and add nothing: feature 2, 3" in tools.log
    assert tools.log.index("steps of") < tools.log.index("Budget: stored -200.5")


def test_a_grid_in_feet_is_measured_in_metres(cpu, tmp_path):
    start = np.eye(9)
    metric = dem_file(tmp_path / "a.tif", start, (5e5, 3.048, 0, 5e6, 0, -3.048))
    feet = dem_file(tmp_path / "b.tif", start, (13e6, 10, 0, 3e5, 0, -10), "EPSG:2253")
    found = [cpu.raster("diffusion", INPUT=n, CONDUCTIVITY=1, DURATION=9) for n in (metric, feet)]
    np.testing.assert_allclose(found[0].values, found[1].values, atol=1e-12)


def test_rasters_on_other_grids_override_their_numbers_where_they_have_data(tools, tmp_path):
    start = np.random.default_rng(0).normal(10, 1, (20, 30))
    k = np.array([[1, 5, -1], [2, 0, 3]], "f4")
    river = np.where(np.arange(30) == 0, 4, np.nan) + 0 * start
    given = {
        "INPUT": dem_file(tmp_path / "start.tif", start),
        "DURATION": 300,
        "FIXED_RASTER": dem_file(tmp_path / "river.tif", river),
        "CONDUCTIVITY": 7,
    }
    coarse = dem_file(tmp_path / "k.tif", k, (5e5, 100, 0, 5_000_200, 0, -100), nodata=-1)
    found = tools.results("diffusion", **given, CONDUCTIVITY_RASTER=coarse)
    assert "no data in 100 cell(s), which take 7" in tools.log
    fine = dem_file(tmp_path / "fine.tif", np.kron(np.where(k < 0, 7, k), np.ones((10, 10))))
    values = read_raster(found["OUTPUT"]).values
    np.testing.assert_array_equal(
        values, tools.raster("diffusion", **given, CONDUCTIVITY_RASTER=fine).values
    )
    np.testing.assert_array_equal(values[10:, 10:20], start[10:, 10:20])
    assert (values[:, 0] == 4).all()
    assert found["LOST_TO_FIXED"] == pytest.approx(100 * (start - values)[:, 1:].sum())

    holed = tools.raster("diffusion", **given | {"CONDUCTIVITY": None}, CONDUCTIVITY_RASTER=coarse)
    assert np.isnan(holed.values).sum() == 100 and "100 cell(s) have no conductivity" in tools.log


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"TIME_STEP": 0.1}, r"unstable\. The limit is 0\.005,"),
        ({"CONDUCTIVITY": -1}, "conductivity is -1"),
        ({"CONDUCTIVITY": None}, "no conductivity"),
        ({"DURATION": 3e10}, "share a unit of time.*capacity"),
        ({"TIME_STEP": 1e-13}, "longer time step, up to 0.005"),
        ({"DURATION": 0}, "duration is 0"),
        ({"SOURCE_FIELD": "rate"}, "both their layer and"),
    ],
)
def test_a_wrong_diffusion_leaves_no_file(cpu, aquifer, tmp_path, given, message):
    with pytest.raises(QgsProcessingException, match=message):
        cpu("diffusion", **aquifer | given, OUTPUT=tmp_path / "a.tif")
    assert not (tmp_path / "a.tif").exists()


def test_fixed_values_that_fix_no_cell_are_refused(cpu, aquifer, tmp_path):
    river = dem_file(tmp_path / "river.tif", np.ones((3, 3)), (6e5, 10, 0, 5e6, 0, -10))
    with pytest.raises(QgsProcessingException, match="fixes no cell"):
        cpu("diffusion", **aquifer, FIXED_RASTER=river)


@pytest.mark.parametrize("case", ["cut out of the heads", "narrower than a cell"])
def test_a_river_holds_its_level(cpu, tmp_path, case):
    """With no other boundary, all the heads settle at it."""
    heads, fineness = np.full((5, 9), 50.0), 5 if case == "narrower than a cell" else 1
    if fineness == 1:
        heads[:, 4] = np.nan
    river = np.full((5 * fineness, 9 * fineness), np.nan)
    river[:, 4 * fineness] = 42
    transform = 5e5, 10 / fineness, 0, 5_000_050, 0, -10 / fineness
    given = {"INPUT": dem_file(tmp_path / "heads.tif", heads), "CONDUCTIVITY": 1, "DURATION": 2e4}
    found = cpu.raster(
        "diffusion", **given, FIXED_RASTER=dem_file(tmp_path / "r.tif", river, transform)
    )
    np.testing.assert_allclose(found.values, 42, atol=1e-6)
    assert "40 cell(s) are free, and 5 fixed" in cpu.log


def test_a_default_does_not_fill_the_gaps_of_a_capacity_or_an_ambient_raster(
    cpu, aquifer, tmp_path
):
    half = np.full((101, 101), 0.01)
    half[:50] = np.nan
    half = dem_file(tmp_path / "half.tif", half)
    with pytest.raises(QgsProcessingException, match="Set CAPACITY"):
        cpu("diffusion", **aquifer | {"CAPACITY": None}, CAPACITY_RASTER=half)
    with pytest.raises(QgsProcessingException, match="Set AMBIENT"):
        cpu("diffusion", **aquifer, LOSS=0.01, AMBIENT_RASTER=half)
    for given in {"LOSS_RASTER": half}, {"LOSS": 0.01, "AMBIENT": 50}:
        assert not np.isnan(
            cpu.raster("diffusion", **aquifer, **given, AMBIENT_RASTER=half).values
        ).any()


def test_a_raster_without_a_crs_is_metres_unless_it_looks_like_degrees(cpu, aquifer, tmp_path):
    plate = dem_file(tmp_path / "a.tif", np.eye(3), (0, 0.001, 0, 0.003, 0, -0.001), "")
    cpu("diffusion", INPUT=plate, CONDUCTIVITY=1e-6, DURATION=1)
    assert "taken as metres" in cpu.log
    heads = dem_file(tmp_path / "b.tif", np.eye(3), (14.3, 0.001, 0, 50.1, 0, -0.001), "")
    with pytest.raises(QgsProcessingException, match="look like degrees"):
        cpu("diffusion", INPUT=heads, CONDUCTIVITY=1e-6, DURATION=1)


def test_running_on_from_snapshots_needs_the_band(cpu, aquifer):
    given = aquifer | {"CONDUCTIVITY": 1e-9, "DURATION": 3 * 31_557_600}
    given["INPUT"] = cpu("diffusion", **given, SNAPSHOTS=3)
    assert "bands" not in cpu.log and cpu.log.count("Back end:") == 1
    with gdal.Open(given["INPUT"]) as result:
        assert result.GetRasterBand(1).GetDescription() == "After 31,557,600 seconds"
    with pytest.raises(QgsProcessingException, match=r"Set BAND.*3 to run on"):
        cpu("diffusion", **given)
    cpu("diffusion", **given, BAND=1)


def test_a_long_diffusion_hints_at_the_capacity(cpu, aquifer, monkeypatch):
    cpu("diffusion", **aquifer)
    assert "long run" not in cpu.log
    monkeypatch.setattr("gpu_geoproc.compute.diffusion.plan.LONG_SECONDS", 0)
    cpu("diffusion", **aquifer)
    assert re.search("long run.*unit of time.*capacity", cpu.log)


@pytest.mark.parametrize(("ending", "driver"), [("asc", "AAIGrid"), ("nc", "netCDF")])
def test_a_format_of_one_band_refuses_snapshots(cpu, aquifer, tmp_path, ending, driver):
    require_driver(driver)
    with pytest.raises(
        QgsProcessingException, match=r"only one band.*has 3\. Name the output .tif"
    ):
        cpu("diffusion", **aquifer, SNAPSHOTS=3, OUTPUT=tmp_path / f"a.{ending}")
    cpu("diffusion", **aquifer, OUTPUT=tmp_path / f"a.{ending}")


def streets(*lines, **columns):
    texts = [line and shapely.LineString(np.add(line, [5e5, 5e6])).wkt for line in lines]
    return vector("LineString", texts, **columns)


@pytest.fixture
def town(provider):
    roads = streets(
        [(0, 0), (300, 0), (600, 0)],
        [(300, 150), (300, 0)],
        [(0, 900), (90, 900)],
        None,
        speed=[54, 27, 50, 50],
        oneway=[None, "-1", "yes", "no"],
    )
    zones = points(np.add([(0, 5), (600, 0), (300, 150), (0, 900)], [5e5, 5e6]), zone=[1, 2, 3, 4])
    demand = vector(
        "None",
        [None] * 6,
        start=["01", "1", "3", "1", "2", "9"],
        end=[2, 3, 1, 4, 2, 1],
        trips=[20, 10, 3, 2, 1, 4],
    )
    return {
        "INPUT": roads,
        "SPEED": FIELD("speed"),
        "DIRECTION_FIELD": "oneway",
        "VALUE_FORWARD": "yes",
        "VALUE_BACKWARD": "-1",
        "DEMAND": demand,
        "ORIGIN_FIELD": "start",
        "DESTINATION_FIELD": "end",
        "TRIPS_FIELD": "trips",
        "ZONES": zones,
        "ZONE_FIELD": "zone",
        "DURATION": 360,
        "DEPARTURE_PERIOD": 200,
    }


@pytest.mark.parametrize("ending", ["gpkg", "shp", "geojson"])
def test_trips_through_a_town(tools, town, tmp_path, ending):
    files = {f"OUTPUT{n}": tmp_path / f"a{n}.{ending}" for n in ("", "_TRIPS", "_POSITIONS")}
    found = tools.results("traffic", **town, **files, SLOWDOWN=0, INTERVAL=60)
    assert rows(found["OUTPUT"], "road_id", "direction", "flow") == [
        [1, "forward", 250],
        [1, "backward", 0],
        [2, "backward", 100],
        [3, "forward", 0],
        [4, "forward", None],
        [4, "backward", None],
    ]
    assert column(found["OUTPUT"], "speed")[:3] == [
        pytest.approx(54, 0.02),
        None,
        pytest.approx(27, 0.03),
    ]
    assert [
        line.coords[0][0]
        for line in shapes(found["OUTPUT"])[:2].tolist()
        for line in shapely.get_parts(line)
    ] == [5e5, 500_600]
    statuses = column(found["OUTPUT_TRIPS"], "status")
    assert [statuses.count(n) for n in ("arrived", "no route", "same place")] == [30, 9, 1]
    assert (found["ARRIVED_COUNT"], found["UNROUTED_COUNT"], found["VEHICLE_COUNT"]) == (30, 9, 30)
    lengths = np.array(column(found["OUTPUT_TRIPS"], "length"), float)
    np.testing.assert_allclose(
        np.nan_to_num(shapely.length(shapes(found["OUTPUT_TRIPS"]))), np.nan_to_num(lengths)
    )
    assert set(lengths[lengths > 0]) == {450, 600}

    times = np.array(rows(found["OUTPUT_TRIPS"], "entered", "arrived"), float)
    frames = np.array(rows(found["OUTPUT_POSITIONS"], "second", "vehicle"))
    for second in 60, 120, 180:
        driving = np.flatnonzero((times[:, 0] <= second) & (second < times[:, 1])) + 1
        np.testing.assert_array_equal(frames[frames[:, 0] == second, 1], driving)
    for words in "zones are missing or have no place: 9", "5 trip(s) have no route", "no length":
        assert words in tools.log


def test_a_temporary_result_of_traffic_has_keys_that_can_be_saved(cpu, town, tmp_path):
    roads = saved(town["INPUT"], tmp_path / "roads.gpkg")
    found = rows(cpu("traffic", **town | {"INPUT": roads}), "fid", "road_id")
    assert found == [[1, 1], [2, 1], [3, 2], [4, 3], [5, 4], [6, 4]]


def test_times_in_a_geopackage_are_those_of_a_memory_layer(cpu, town, tmp_path):
    both = [
        cpu.results("traffic", **town, OUTPUT_POSITIONS=place, START="2030-06-01T07:30:00")
        for place in ("memory:", tmp_path / "a.gpkg")
    ]
    first, second = (rows(found["OUTPUT_POSITIONS"], "time", "second") for found in both)
    assert first == second and "in bulk" in cpu.log
    assert first[0][0].toUTC().toString("HH:mm:ss") == "07:30:10"


def test_roads_in_degrees_carry_the_traffic_of_their_projected_twins(cpu, tmp_path):
    corners = np.add([(0, 0), (750, 0), (750, 750), (0, 0)], [5e5, 5e6])
    lines = {UTM: corners, "EPSG:4326": np.column_stack(TO_DEGREES(*corners.T))}
    found = [
        rows(
            cpu(
                "traffic",
                INPUT=vector("LineString", [shapely.LineString(xy).wkt], crs),
                DENSITY=0.2,
            ),
            "density",
        )
        for crs, xy in lines.items()
    ]
    np.testing.assert_allclose(*found, rtol=0.15)
    assert np.sum(found, axis=1) == pytest.approx(2 * 200 / 7.5, rel=0.01)


@pytest.mark.parametrize("crs", ["EPSG:4087", "EPSG:32627"])
def test_roads_on_a_stretched_map_have_their_lengths_on_the_ground(cpu, crs):
    ends = Transformer.from_crs(UTM, crs, always_xy=True).transform([5e5, 503e3], [5e6, 5e6])
    road = vector("LineString", [shapely.LineString(np.transpose(ends)).wkt], crs)
    found = cpu.results("traffic", INPUT=road, DENSITY=0.5, DURATION=1)
    assert found["VEHICLE_COUNT"] == 3000 / 7.5 and "stretches" not in cpu.log


def test_only_the_zones_that_explain_trips_without_a_route_are_named(cpu, town):
    demand = vector("None", [None] * 4, start=[1, 1, 2, 4], end=[2, 4, 4, 3], trips=[9, 5, 4, 3])
    cpu("traffic", **town | {"DEMAND": demand})
    assert "12 trip(s) have no route, all of them from or to zone 4. " in cpu.log


def test_zones_far_from_the_roads_are_refused_with_their_distance(cpu, town):
    zones = points([(35e5, 5e6 + n) for n in range(4)], zone=[1, 2, 3, 4])
    with pytest.raises(QgsProcessingException, match=r"be driven.*lie about 2,999 km from"):
        cpu("traffic", **town | {"ZONES": zones})
    assert "stretches" not in cpu.log


def test_a_warm_up_that_outlasts_the_trips_is_reported(cpu, town):
    cpu("traffic", **town)
    assert "No vehicle was on the roads" not in cpu.log
    cpu("traffic", **town, WARM_UP=900)
    assert "No vehicle was on the roads" in cpu.log


def test_a_direction_field_needs_no_values_if_they_are_the_usual_ones(cpu, town):
    unnamed = town | {"VALUE_FORWARD": None, "VALUE_BACKWARD": None}
    assert rows(cpu("traffic", **unnamed)) == rows(cpu("traffic", **town))
    roads = streets([(0, 0), (600, 0)], speed=[50], oneway=["FT"])
    with pytest.raises(QgsProcessingException, match=r"holds ft.*VALUE_FORWARD"):
        cpu("traffic", **unnamed | {"INPUT": roads})


def test_a_list_of_single_trips_needs_no_field_of_counts(cpu, town):
    for demand in (
        vector("None", [None] * 3, start=[1, 1, 2], end=[2, 2, 1], hour=[7, 8, 8]),
        vector("None", [None] * 3, id=[1, 2, 3], start=[1, 1, 2], end=[2, 3, 1]),
    ):
        given = town | {"DEMAND": demand, "TRIPS_FIELD": None, "ZONE_FIELD": None}
        assert cpu.results("traffic", **given)["ARRIVED_COUNT"] == 3


def test_zones_are_not_matched_by_feature_id_where_a_field_holds_their_own(cpu, town):
    zones = points(np.add([(600, 0), (0, 5), (300, 150), (0, 900)], [5e5, 5e6]), zone=[2, 1, 3, 4])
    with pytest.raises(QgsProcessingException, match=r"its field 'zone'.*Set ZONE_FIELD"):
        cpu("traffic", **town | {"ZONES": zones, "ZONE_FIELD": None})


def test_a_road_keeps_its_parts_heights_and_fields_in_both_directions(cpu, tmp_path):
    text = "MULTILINESTRING Z ((500000 5e6 1, 500090 5e6 2), (500090 5e6 2, 500090 5000090 3))"
    roads = saved(vector("MultiLineStringZ", [text], Speed=[30], name=["A"]), tmp_path / "a.gpkg")
    found = cpu("traffic", INPUT=roads, DENSITY=0.2, DURATION=9, OUTPUT=tmp_path / "b.gpkg")
    assert rows(found, "fid", "Speed_input", "name") == [[1, 30, "A"], [2, 30, "A"]]
    there, back = shapes(found)
    assert back.equals(there) and back.geoms[0].coords[0][2] == 2 and layer_of(found).isValid()


def test_what_is_odd_about_a_network_is_counted(cpu):
    roads = streets(
        [(0, 0), (90, 0)],
        [(90.4, 0), (200, 0)],
        [(0, 0), (0, 3)],
        [(0, 3), (40, 40), (0, 40), (0, 3)],
        [(200, 0), (300, 0)],
        lanes=[1, 1, 1, 1, 0],
    )
    given = {"INPUT": roads, "LANES": FIELD("lanes"), "DURATION": 9}
    found = cpu.results("traffic", **given, DENSITY=1)
    for words in (
        "1 piece.s. between junctions are shorter",
        "1 road.s. are loops",
        "are closed.*feature 5",
        "2 line end.s. lie within about a metre.*feature 1, 2",
        "outside the main network.*feature 2",
        "ends in a gridlock.*Lower the density",
    ):
        assert re.search(words, cpu.log), words
    assert found["GRIDLOCKED_COUNT"] == found["VEHICLE_COUNT"]
    cpu("traffic", **given, DENSITY=0.1, TOLERANCE=1)
    assert "joins 1 loose end" in cpu.log and not re.search("main network|gridlock", cpu.log)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"DENSITY": 0.1}, "not both"),
        ({"DEMAND": None}, "There are no vehicles"),
        ({"ZONES": None}, "also needs ZONES"),
        (
            {"SPEED": QgsProperty.fromExpression("speed * 9")},
            "is 486 in feature 1, 3, 4. Give km/h",
        ),
        ({"DIRECTION_FIELD": None}, "need a DIRECTION_FIELD"),
        ({"VALUE_FORWARD": "true"}, r"VALUE_FORWARD \('.*'\) is 'true', which no road has"),
        ({"TRIPS_FIELD": None}, r"TRIPS_FIELD \('Trips field'\) is not set.*choose it: trips"),
        ({"ZONE_FIELD": "name"}, "no field 'name'"),
    ],
)
def test_wrong_traffic_is_refused(cpu, town, given, message):
    with pytest.raises(QgsProcessingException, match=message):
        cpu("traffic", **town | given)
