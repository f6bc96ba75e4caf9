"""Radio coverage, links' losses and siting by signal, on real layers."""

import json
import re

import numpy as np
import pytest
from osgeo import gdal
from pyproj import Geod, Proj, Transformer
from qgis.core import QgsProcessingException, QgsProperty

from tests.support import radio_answers
from tests.support.qgis_helpers import (
    UTM,
    column,
    dem_file,
    layer_of,
    points,
    read_raster,
    rows,
    shapes,
)
from tests.support.sight_answers import Land, greedy

LAND = Land.wooded(0, (30, 60), cell=(100, 100))
# On the central meridian, where the grid's north is true north to a fiftieth of a degree.
GRID = (497_000, 100, 0, 100_000, 0, -100)
FIELD = QgsProperty.fromField
RADIO = {"FREQUENCY_MHZ": 900, "POWER_DBM": 43}


def centre(row, column):
    return 497_050 + 100 * column, 99_950 - 100 * row


def at(*cells, **columns):
    return points([cell and centre(*cell) for cell in cells], **columns)


@pytest.fixture
def wooded(tmp_path):
    return {
        "INPUT": dem_file(tmp_path / "dem.tif", LAND.bare, GRID),
        "SURFACE": dem_file(tmp_path / "tops.tif", LAND.tops, GRID),
    }


@pytest.fixture
def plain(tmp_path):
    return RADIO | {"INPUT": dem_file(tmp_path / "plain.tif", np.zeros((30, 60)), GRID)}


def test_a_plan_with_every_setting_in_a_field(tools, wooded):
    sectors = {
        "name": ["North", "South", "Omni"],
        "mhz": [800, 800, 150],
        "dbm": [43, 40, 20],
        "height": [30, 30, 12],
        "gain": [17.0, 15.0, None],
        "azimuth": [10.0, 190.0, None],
        "width": [65, 90, 360],
        "tilt": [2, 6, 0],
        "upright": [9.0, 14.0, None],
    }
    names = "FREQUENCY_MHZ POWER_DBM ANTENNA_HEIGHT GAIN_DBI AZIMUTH BEAMWIDTH TILT"
    given = dict(
        zip([*names.split(), "VERTICAL_BEAMWIDTH"], map(FIELD, [*sectors][1:]), strict=True)
    )
    found = tools.results(
        "radiocoverage",
        **wooded,
        **given,
        TRANSMITTERS=at((15, 30), (15, 30), (22, 8), **sectors),
        LOSSES_DB=3,
        RECEIVER_GAIN=1,
        RECEIVER_HEIGHT=4,
        REFRACTION=0.1,
        POLARIZATION=1,
        THRESHOLD_DBM=-70,
        OUTPUT_SERVER="TEMPORARY_OUTPUT",
    )
    shared = {"receiver": 4, "refraction": 0.1, "is_vertical": False}
    each = [
        radio_answers.levels(LAND, (15, 30), 800, 58, aim=(10, 65), tilt=(2, 9), **shared),
        radio_answers.levels(LAND, (15, 30), 800, 53, aim=(190, 90), tilt=(6, 14), **shared),
        radio_answers.levels(LAND, (22, 8), 150, 18, antenna=12, **shared),
    ]
    levels = np.max(each, axis=0)
    np.testing.assert_allclose(read_raster(found["OUTPUT"]).values, levels, atol=0.01, rtol=0)
    servers = np.where(levels >= -70, np.argmax(each, axis=0) + 1, np.nan)
    np.testing.assert_array_equal(read_raster(found["OUTPUT_SERVER"]).values, servers)
    assert found["SERVED_KM2"] == pytest.approx((levels >= -70).sum() / 100)
    assert found["SHARE_SERVED"] == pytest.approx((levels >= -70).sum() / (levels < 0).sum())
    with gdal.Open(found["OUTPUT"]) as first, gdal.Open(found["OUTPUT_SERVER"]) as second:
        assert first.GetRasterBand(1).GetUnitType() == "dBm"
        key = json.loads(second.GetMetadataItem("SERVERS"))
    assert key == {"1": "North", "2": "South", "3": "Omni"}
    assert "They have 2 combination(s)" in tools.log and "0.1 to 20 W" in tools.log
    assert "Cells without data block as ground at 0 m" in tools.log


def test_an_azimuth_is_from_true_north_on_a_turned_grid(cpu, tmp_path):
    dem = dem_file(tmp_path / "a.tif", np.zeros((41, 41)), (797_950, 100, 0, 7_002_050, 0, -100))
    assert Proj(UTM).get_factors(*Proj(UTM)(8e5, 7e6, inverse=True)).meridian_convergence > 5
    ends = [(800_000, 7e6), (801_500, 7_001_000)]
    given = RADIO | {"AZIMUTH": 40, "BEAMWIDTH": 30, "OUTPUT_RECEIVERS": "memory:"}
    found = cpu.results(
        "radiocoverage",
        **given,
        INPUT=dem,
        TRANSMITTERS=points(ends[:1]),
        RECEIVERS=points(ends[1:]),
    )
    start, end = (Proj(UTM)(*place, inverse=True) for place in ends)
    true = Geod(ellps="WGS84").inv(*start, *end)[0]
    [[azimuth, pattern, level]] = rows(found["OUTPUT_RECEIVERS"], "azimuth", "pattern", "level")
    assert azimuth == pytest.approx(true, abs=0.01)
    assert pattern == pytest.approx(12 * ((true - 40) / 30) ** 2, abs=0.01)
    assert read_raster(found["OUTPUT"]).values[10, 35] == pytest.approx(level, abs=0.01)


def test_every_receiver_keeps_its_row_and_one_without_a_level_is_named(tools, wooded):
    wood = tuple(np.argwhere(LAND.tops - LAND.bare > 5)[-1])
    cells = [(9, 40), None, (-9, 0), (6, 51), wood, (0, 0), (9, 40)]
    to_degrees = Transformer.from_crs(UTM, "EPSG:4326", always_xy=True).transform
    homes = points([c and to_degrees(*centre(*c)) for c in cells], "EPSG:4326", level=[*range(7)])
    found = tools.results(
        "radiocoverage",
        **wooded | RADIO,
        TRANSMITTERS=at((15, 30), site=["Ben Mòr"]),
        TRANSMITTER_ID="site",
        MAX_DISTANCE=3300,
        THRESHOLD_DBM=-80,
        RECEIVERS=homes,
        OUTPUT_RECEIVERS="memory:",
    )["OUTPUT_RECEIVERS"]
    assert column(found, "level") == [*range(7)] and layer_of(found).crs() == homes.crs()
    assert shapes(found).tolist() == shapes(homes).tolist()
    assert column(found, "server_name") == ["Ben Mòr", *[None] * 3, "Ben Mòr", None, "Ben Mòr"]
    slant, bent, _ = radio_answers.losses(LAND, (15, 30), (9, 40), 30, 1.5, 900)
    names = "level_2", "margin", "server", "free_space", "diffraction", "path_loss", "distance"
    loss = slant + bent
    expected = [43 - loss, 123 - loss, 1, slant, bent, loss, np.hypot(600, 1000)]
    assert rows(found, *names)[0] == pytest.approx(expected)
    in_wood = radio_answers.level(LAND, (15, 30), wood, 900, 43)
    assert column(found, "level_2")[4] == pytest.approx(in_wood)
    for words in "without data: feature 3, 4", "distance: feature 6":
        assert words in tools.log


def test_a_numeric_id_is_the_servers_value(cpu, plain):
    masts = at((5, 5), (5, 50), cell=[268_435_451, 268_435_452])
    found = cpu.results(
        "radiocoverage",
        **plain,
        TRANSMITTERS=masts,
        TRANSMITTER_ID="cell",
        OUTPUT_SERVER="TEMPORARY_OUTPUT",
    )
    assert read_raster(found["OUTPUT_SERVER"]).values[0, [0, -1]].tolist() == column(masts, "cell")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"FREQUENCY_MHZ": 2.4}, r"is 2\.4\. The model holds from 30 to 50,000 MHz"),
        ({"FREQUENCY_MHZ": FIELD("odd")}, "'Frequency .MHz.' has no number in feature 2"),
        ({"POWER_DBM": FIELD("odd")}, "is 100 in feature 1, 2.*If it is watts, give 50 dBm"),
        ({"BEAMWIDTH": 0}, "'Beamwidth .degrees.' is 0"),
        ({"LOSSES_DB": -3}, "is -3. Give from 0 to 300"),
        ({"ANTENNA_HEIGHT": QgsProperty.fromExpression("-odd")}, "is -100 in feature 1"),
        ({"REFRACTION": 1.33}, "If that is the factor k"),
        ({"OUTPUT_RECEIVERS": "memory:"}, "need a layer in RECEIVERS"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_file_is_made(cpu, plain, tmp_path, given, message):
    masts = at((5, 5), (5, 50), odd=[100, None])
    with pytest.raises(QgsProcessingException, match=message):
        cpu("radiocoverage", **plain | given, TRANSMITTERS=masts, OUTPUT=tmp_path / "a.tif")
    assert not (tmp_path / "a.tif").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"POWER_DBM": 80}, "2 transmitter.s. put out over 1 kW"),
        ({"POWER_DBM": 0}, "put out 1 mW"),
        ({"FREQUENCY_MHZ": 26_000}, "above 6 GHz"),
        ({"ANTENNA_HEIGHT": FIELD("odd")}, "1 transmitter.s. have a height outside.*: feature 1"),
        ({"RECEIVER_HEIGHT": 0}, "height, 0 m, is outside"),
        ({"AZIMUTH": 90}, "an azimuth and no beamwidth"),
        ({"BEAMWIDTH": 65}, "a beamwidth and no azimuth"),
        ({"TILT": 4}, "a tilt and no vertical beamwidth"),
        ({"THRESHOLD_DBM": 95}, "Did you mean -95"),
        ({}, "serve nothing: feature 2"),
    ],
)
def test_a_likely_mistake_gets_a_warning(cpu, plain, given, message):
    cpu("radiocoverage", **plain | given, TRANSMITTERS=at((5, 5), (5, 5), odd=[3500, 20]))
    assert re.search(message, cpu.log)


def test_a_blocked_link_has_its_loss(tools, wooded):
    ends = {"OBSERVERS": at((15, 30), (15, 30), mhz=[450, 10]), "TARGETS": at((2, 3), (28, 55))}
    given = wooded | ends | {"OBSERVER_HEIGHT": 5, "TARGET_HEIGHT": 13, "REFRACTION": 0.25}
    found = tools("intervisibility", **given, FREQUENCY_MHZ=FIELD("mhz"))
    table = rows(found, "free_space", "diffraction", "path_loss")
    for row, end in zip(table, [(2, 3), (28, 55)], strict=False):
        slant, bent, _ = radio_answers.losses(LAND, (15, 30), end, 5, 13, 450)
        assert row == pytest.approx([slant, bent, slant + bent])
    assert not all(column(found, "visible")) and table[2:] == [[None] * 3] * 2
    assert "get no loss: feature 2" in tools.log
    assert "path_loss" not in layer_of(tools("intervisibility", **given)).fields().names()


@pytest.mark.parametrize(
    ("given", "heights"),
    [
        ({}, (30, 1.5)),
        ({"OBSERVER_HEIGHT": 12, "TARGET_HEIGHT": 3}, (12, 3)),
        ({"OBSERVER_HEIGHT": 50, "ANTENNA_HEIGHT": 12, "RECEIVER_HEIGHT": 3}, (12, 3)),
    ],
)
def test_siting_by_signal(tools, wooded, given, heights):
    cells, dbm = [(4, 4), (25, 12), (14, 30), (20, 55), (2, 40)], [30, 36, 27, 30, 33]
    found = tools.results(
        "siting",
        **wooded | given,
        CANDIDATES=at(*cells[:4], dbm=dbm[:4]),
        EXISTING=at(cells[4], dbm=dbm[4:]),
        COUNT=2,
        MAX_DISTANCE=1800,
        THRESHOLD_DBM=-75,
        FREQUENCY_MHZ=450,
        POWER_DBM=FIELD("dbm"),
        OUTPUT_COVERAGE="TEMPORARY_OUTPUT",
        EXTENT="497000,503000,97000,100000",
    )
    own = dict(zip(("antenna", "receiver"), heights, strict=True))
    levels = np.array(
        [
            radio_answers.levels(LAND, c, 450, p, 1800, **own)
            for c, p in zip(cells, dbm, strict=True)
        ]
    )
    served = levels >= -75
    chosen, gains = greedy(served[:4], np.full(LAND.bare.shape, 1e4), served[4], 2)
    expected = [[dbm[k], gain] for k, gain in zip(chosen, gains, strict=True)]
    assert rows(found["OUTPUT"], "dbm", "added") == expected
    used = [*chosen, 4]
    counts = np.where(np.isnan(levels[used]).all(axis=0), np.nan, served[used].sum(axis=0))
    np.testing.assert_array_equal(read_raster(found["OUTPUT_COVERAGE"]).values, counts)


def test_siting_by_signal_needs_all_three_settings_and_no_candidates(cpu, plain):
    for given in plain, {"INPUT": plain["INPUT"], "THRESHOLD_DBM": -90}:
        with pytest.raises(QgsProcessingException, match="To cover by signal level, set"):
            cpu("siting", **given)
    found = cpu.results("siting", **plain, THRESHOLD_DBM=-50, MAX_DISTANCE=900, COUNT=2)
    assert column(found["OUTPUT"], "height") == [30, 30] and 0.2 < found["SHARE_SEEN"] < 0.3


@pytest.mark.parametrize("candidates", [None, [(20, 50)]])
def test_new_masts_are_like_the_existing_sectors_whose_fields_they_lack(cpu, plain, candidates):
    sectors = at(*[(5, 5)] * 3, dbm=[30, 40, 46], azimuth=[0, 120, 240], height=[20, None, 25])
    given = {"POWER_DBM": FIELD("dbm"), "AZIMUTH": FIELD("azimuth"), "BEAMWIDTH": 65}
    given |= {"EXISTING": sectors, "EXISTING_HEIGHT": FIELD("height"), "THRESHOLD_DBM": -50}
    shared = {"CANDIDATES": candidates and at(*candidates), "COUNT": 1, "MAX_DISTANCE": 900}
    found = cpu("siting", **plain | given, **shared)
    assert "Transmitter power (dBm) 40; Azimuth (degrees) unset" in cpu.log
    alone = cpu("siting", **plain | {"POWER_DBM": 40}, **shared, THRESHOLD_DBM=-50)
    assert column(found, "added") == column(alone, "added")


def test_ids_keep_their_text_and_shared_ones_are_told(cpu, plain):
    masts = at((5, 5), (5, 50), (20, 5), (-900, 0), sector=["001", "001", "002", "003"])
    given = {"TRANSMITTERS": masts, "TRANSMITTER_ID": "sector", "OUTPUT_SERVER": "TEMPORARY_OUTPUT"}
    with gdal.Open(cpu.results("radiocoverage", **plain, **given)["OUTPUT_SERVER"]) as servers:
        assert json.loads(servers.GetMetadataItem("SERVERS")) == {"1": "001", "2": "002"}
    assert "share 2 value(s) of 'sector'" in cpu.log


def test_a_link_to_an_antenna_on_the_ground_gets_a_warning(cpu, plain):
    ends = {"OBSERVERS": at((5, 5)), "TARGETS": at((5, 50))}
    cpu("intervisibility", INPUT=plain["INPUT"], **ends, FREQUENCY_MHZ=5800)
    assert "1 target(s) are under 1 m" in cpu.log
