"""Screens and study areas as layers, and the tools that build a study on them."""

import json
import re

import numpy as np
import pytest
import shapely
from osgeo import gdal
from pyproj import Geod, Transformer
from qgis.core import QgsProcessingException, QgsProperty

from tests.support.qgis_helpers import (
    UTM,
    column,
    dem_file,
    points,
    read_raster,
    rows,
    shapes,
    vector,
)
from tests.support.sight_answers import Land, greedy

LAND = Land.wooded(0, (50, 60), cell=(10, 10))
TO_DEGREES = Transformer.from_crs(UTM, "EPSG:4326", always_xy=True).transform
FIELD = QgsProperty.fromField


def centre(row, column):
    return 500_005 + 10 * column, 5_000_495 - 10 * row


def at(*cells, **columns):
    return points([centre(*cell) for cell in cells], **columns)


def box(top, left, bottom, right):
    return shapely.box(
        500_000 + 10 * left, 5_000_500 - 10 * bottom, 500_000 + 10 * right, 5_000_500 - 10 * top
    )


def layer(kind, geometries, crs=UTM, **columns):
    if crs != UTM:
        geometries = shapely.transform(geometries, lambda xy: np.column_stack(TO_DEGREES(*xy.T)))
    return vector(kind, [shape.wkt for shape in geometries], crs, **columns)


@pytest.fixture
def bare(tmp_path):
    return {"INPUT": dem_file(tmp_path / "dem.tif", LAND.bare)}


@pytest.fixture
def wooded(bare, tmp_path):
    return bare | {"SURFACE": dem_file(tmp_path / "tops.tif", LAND.tops)}


@pytest.fixture
def plain(tmp_path):
    return {"INPUT": dem_file(tmp_path / "plain.tif", np.zeros((50, 60))), "CURVATURE": False}


MAST = {"OBSERVER": "{},{}".format(*centre(20, 30)), "OBSERVER_HEIGHT": 25, "TARGET_HEIGHT": 2}


def test_a_finer_surface_in_feet_gives_each_cell_its_highest_point(tools, tmp_path):
    def slope(cells):
        return 100 + 2.5 * (np.indices((50 * cells, 60 * cells))[1] + 0.5) / cells

    trees = 12 * (LAND.tops - LAND.bare > 2)
    fine = slope(3)
    fine[::3, 1::3] += trees
    surface = dem_file(
        tmp_path / "s.tif", fine / 0.3048, (5e5, 10 / 3, 0, 5_000_500, 0, -10 / 3), unit="ft"
    )
    dem = dem_file(tmp_path / "dem.tif", slope(1))
    found = tools.raster("viewshed", INPUT=dem, **MAST, SURFACE=surface)
    expected = Land(slope(1), slope(1) + trees, (10, 10)).seen(20, 30, 25, 2)
    np.testing.assert_array_equal(found.values, expected)
    masked = np.sum(LAND.tops - LAND.bare > 2)
    assert f"in {masked:,} cell(s), {masked / trees.size:.1%} of the" in tools.log
    assert "surface model does not cover" not in tools.log and "lies below" not in tools.log


def test_a_surface_in_another_crs_screens_the_same_place(cpu, plain, tmp_path):
    west, north = TO_DEGREES(499_900, 5_000_600)
    transform = west, 2e-5, 0, north, 0, -1.5e-5
    lonlat = np.meshgrid(
        west + 2e-5 * (np.arange(520) + 0.5), north - 1.5e-5 * (np.arange(440) + 0.5)
    )
    x, y = Transformer.from_crs("EPSG:4326", UTM, always_xy=True).transform(*lonlat)
    tops = 40.0 * shapely.contains_xy(box(10.3, 40.3, 29.7, 44.7), x, y)
    surface = dem_file(tmp_path / "s.tif", tops, transform, "EPSG:4326")
    expected = Land(np.zeros((50, 60)), np.zeros((50, 60)), (10, 10))
    expected.tops[10:30, 40:45] = 40
    found = cpu.raster("viewshed", **plain, **MAST, SURFACE=surface)
    np.testing.assert_array_equal(found.values, expected.seen(20, 30, 25, 2))


def test_a_surface_that_is_short_or_sunken_is_counted(cpu, plain, tmp_path, monkeypatch):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    tops = np.zeros((50, 40))
    tops[3, 4:7] = -2.5
    cpu("viewshed", **plain, **MAST, SURFACE=dem_file(tmp_path / "s.tif", tops))
    assert "does not cover 1,000 cell(s) of the DEM, such as at 500405, 5000495" in cpu.log
    assert "below 3 cell(s) of the DEM, such as at 500045, 5000465, by up to 2.5 m" in cpu.log


@pytest.mark.parametrize(("crs", "masks"), [(UTM, True), ("EPSG:4326", False)])
def test_obstacles_take_their_heights_from_a_field(tools, bare, crs, masks):
    woods = [box(5, 10, 25, 14), box(30, 20, 33, 50), box(0, 0, 9, 9), box(40.6, 5.6, 40.9, 5.9)]
    given = {
        "OBSTACLES": layer("Polygon", woods, crs, h=[20.0, 1.5, 0, 9]),
        "MASK_OBSTACLES": masks,
    }
    found = tools.raster("viewshed", **bare, **MAST, **given, OBSTACLE_HEIGHT=FIELD("h"))
    land = Land(LAND.bare, LAND.bare.copy(), (10, 10), masks)
    land.tops[5:25, 10:14] += 20
    land.tops[30:33, 20:50] += 1.5
    np.testing.assert_array_equal(found.values, land.seen(20, 30, 25, 2))
    assert re.search(r"1 obstacle\(s\) are smaller than a cell.*feature 4", tools.log)


def test_an_obstacle_without_a_height_is_refused(cpu, plain):
    houses = layer("Polygon", [box(5, 10, 25, 14), box(0, 0, 9, 9)], h=[20.0, None])
    with pytest.raises(QgsProcessingException, match=r"no height: feature 2\..*coalesce"):
        cpu("viewshed", **plain, **MAST, OBSTACLES=houses, OBSTACLE_HEIGHT=FIELD("h"))


def test_an_eye_inside_an_obstacle_is_named(cpu, plain):
    given = {"OBSTACLES": layer("Polygon", [box(0, 0, 9, 9)]), "OBSTACLE_HEIGHT": 10}
    cpu("viewshed", **plain, **given, OBSERVERS=at((20, 20), (4, 4)))
    assert re.search("eye inside an obstacle.*: feature 2\\.", cpu.log)


def test_a_void_height_makes_a_sea(cpu, bare, tmp_path):
    found = cpu.raster("viewshed", **bare, **MAST, VOID_HEIGHT=-3)
    sea = dem_file(tmp_path / "sea.tif", np.nan_to_num(LAND.bare, nan=-3))
    np.testing.assert_array_equal(found.values, cpu.raster("viewshed", INPUT=sea, **MAST).values)


def test_one_study_area_gives_every_tool_one_grid(cpu, bare):
    corner = shapely.Polygon(np.take(box(10, 20, 40, 50).exterior.coords, [0, 1, 2], axis=0))
    area = {
        "EXTENT": "500103,500548,5000050,5000450",
        "MASK": layer("Polygon", [corner.buffer(1)], "EPSG:4326"),
    }
    given = bare | area | {"MAX_DISTANCE": 900, "TIP_HEIGHT": 25, "STRUCTURES": at((20, 30))}
    found = [cpu.raster(name, **given, **MAST) for name in ("viewshed", "ztv", "visibilityindex")]
    sites = cpu.results("siting", **given, COUNT=1, OUTPUT_COVERAGE="TEMPORARY_OUTPUT")
    for raster in (*found, read_raster(sites["OUTPUT_COVERAGE"])):
        assert raster.transform == (500_100, 10, 0, 5_000_450, 0, -10)
        inside = shapely.contains_xy(corner.buffer(1), raster.centres()).reshape(40, 45)
        np.testing.assert_array_equal(~np.isnan(raster.values), inside)
    whole = Land(LAND.bare, LAND.bare, (10, 10)).seen(20, 30, 25, 2)[5:45, 10:55]
    for raster in found[:2]:
        np.testing.assert_array_equal(raster.values[inside], whole[inside])


def test_text_ids_name_the_files_and_the_legend(cpu, plain, tmp_path):
    names = ["Ben Mòr", "../x:y", "ben mòr", "Ben Mòr", "Ben_Mòr_2"]
    observers = at((5, 5), (5, 50), (40, 5), (40, 50), (20, 30), name=names)
    given = {"OBSERVER_ID": "name", "OUTPUT_TYPE": 4, "OUTPUT_FOLDER": tmp_path / "each"}
    path = cpu("viewshed", **plain, OBSERVERS=observers, **given)
    assert read_raster(path).values[[5, 5, 40, 40], [5, 50, 5, 50]].tolist() == [1, 2, 3, 1]
    key = json.loads(gdal.Open(path).GetMetadataItem("OBSERVER_IDS"))
    assert key == {"1": "Ben Mòr", "2": "../x:y", "3": "ben mòr", "5": "Ben_Mòr_2"}
    stems = {file.stem.removeprefix("viewshed_") for file in (tmp_path / "each").iterdir()}
    assert stems == {"Ben_Mòr", "_x_y", "ben_mòr_3", "Ben_Mòr_4", "Ben_Mòr_2"}


def test_a_relocated_observer_is_written_where_it_looked_from(cpu, bare):
    given = {"OBSERVERS": at((30, 30)), "RELOCATE_DISTANCE": 80, "OUTPUT_OBSERVERS": "memory:"}
    found = cpu.results("viewshed", **bare, **given)
    near = np.where(LAND.distances(30, 30) <= 80, LAND.bare, np.nan)
    top = np.unravel_index(np.nanargmax(near), near.shape)
    assert shapes(found["OUTPUT_OBSERVERS"])[0].coords[0] == centre(*top) != centre(30, 30)
    cpu("viewshed", **bare, OBSERVERS=at(top, (30, 30)), RELOCATE_DISTANCE=5)
    assert re.search("still on a slope, beside a higher cell: feature (1, )?2", cpu.log)
    expected = Land(LAND.bare, LAND.bare, (10, 10)).seen(*top, 1.6, 0)
    np.testing.assert_array_equal(read_raster(found["OUTPUT"]).values, expected)


def test_the_probability_is_the_same_on_numpy_and_in_any_extent(tools, wooded):
    given = wooded | MAST | {"OUTPUT_TYPE": 5, "DEM_ERROR": 1, "ERROR_RANGE": 40, "RUNS": 8}
    found = tools.results("viewshed", **given, OUTPUT_OBSERVERS="memory:")
    shares = read_raster(found["OUTPUT"]).values
    assert set(shares[shares >= 0] * 8) == set(range(9))
    area = 100 * np.nansum(LAND.seen(20, 30, 25, 2))
    assert column(found["OUTPUT_OBSERVERS"], "visible_m2") == [area]
    part = tools.raster("viewshed", **given, BACKEND=3, EXTENT="500400,500600,5000000,5000100")
    np.testing.assert_array_equal(part.values, shares[40:, 40:])


@pytest.mark.parametrize("ending", ["gpkg", "csv"])
def test_a_cumulative_ztv_and_its_table(tools, wooded, tmp_path, ending):
    cells, tips = [(20, 30), (22, 35), (45, 5)], [18, 12, 15]
    turbines = at(*cells, tip=tips, farm=["Hill", "Hill", "Glen"])
    found = tools.results(
        "ztv",
        **wooded,
        STRUCTURES=turbines,
        TIP_HEIGHT=FIELD("tip"),
        HUB_HEIGHT=QgsProperty.fromExpression("tip - 6"),
        MAX_DISTANCE=250,
        GROUP_FIELD="farm",
        OUTPUT_GROUPS="TEMPORARY_OUTPUT",
        OUTPUT_TABLE=tmp_path / f"areas.{ending}",
    )
    in_area = np.where(np.min([LAND.distances(*cell) for cell in cells], axis=0) <= 250, 1, np.nan)
    a, b, c = (LAND.seen(*cell, tip, 2) * in_area for cell, tip in zip(cells, tips, strict=True))
    hubs = (
        sum(LAND.seen(*cell, tip - 6, 2) for cell, tip in zip(cells, tips, strict=True)) * in_area
    )
    codes = c + 2 * np.maximum(a, b)
    np.testing.assert_array_equal(read_raster(found["OUTPUT"]).values, a + b + c)
    np.testing.assert_array_equal(read_raster(found["OUTPUT"], 2).values, hubs)
    np.testing.assert_array_equal(read_raster(found["OUTPUT_GROUPS"]).values, codes)
    with gdal.Open(found["OUTPUT"]) as dataset:
        assert dataset.GetRasterBand(4).GetUnitType() == "degree"
        assert json.loads(dataset.GetMetadataItem("TOOL_SETTINGS"))["HUB_HEIGHT"] == "tip - 6"

    table = rows(found["OUTPUT_TABLE"], "measure", "value", "groups", "km2", "share", "km2_min")
    table = {
        (m, g or int(v)): [float(n or "nan") if n != 0 else 0 for n in rest]
        for m, v, g, *rest in table
    }
    total = np.sum(codes >= 0)
    for key, chosen in {
        ("tips", 0): codes == 0,
        ("tips", 2): a + b + c == 2,
        ("hubs", 1): hubs == 1,
        ("group", "Hill"): codes >= 2,
        ("combination", "Glen"): codes == 1,
        ("combination", "Glen + Hill"): codes == 3,
    }.items():
        assert table[key][:2] == pytest.approx([chosen.sum() / 1e4, chosen.sum() / total])
    assert table["tips", 1][2] == pytest.approx(np.sum(codes > 0) / 1e4)


def test_skyline_points_lines_and_panoramas(tools, wooded, tmp_path):
    observers = at((20, 30), (0, 10), (900, 9), name=["<b>Cairn</b>", "Edge", "Lost"])
    given = {"OBSERVER_ID": "name", "OUTPUT_LINES": "memory:", "OUTPUT_HTML": tmp_path / "a.html"}
    found = tools.results(
        "skyline", **wooded, OBSERVERS=observers, OBSERVER_HEIGHT=14, STEP=11, **given
    )
    table = np.array(rows(found["OUTPUT"], "azimuth", "altitude", "distance"), float)
    expected = [
        (a, *LAND.horizon(cell, 14, a, np.inf))
        for cell in ((20, 30), (0, 10))
        for a in range(0, 360, 11)
    ]
    # True north is 0.003 degrees off the grid's here.
    np.testing.assert_allclose(table, expected, 1e-3, 0.01)
    places, (ring, arc) = shapes(found["OUTPUT"]), shapes(found["OUTPUT_LINES"])
    np.testing.assert_allclose(
        shapely.distance(places[:33], shapely.Point(centre(20, 30))), table[:33, 2]
    )
    assert ring.is_closed and not arc.is_closed and shapely.is_missing(places).sum() > 15
    html = (tmp_path / "a.html").read_text()
    assert html.count("<svg") == 2 and "&lt;b&gt;Cairn" in html and "nan" not in html
    assert "Skipped 1 observer(s) outside the DEM" in tools.log


def test_azimuths_are_from_true_north_far_from_the_central_meridian(cpu, tmp_path):
    dem = dem_file(tmp_path / "d.tif", np.zeros((50, 60)), (750_000, 10, 0, 7_000_000, 0, -10))
    here = points([(750_305, 6_999_795)])
    horizon = shapes(cpu("skyline", INPUT=dem, OBSERVERS=here, STEP=90))
    ends = TO_DEGREES(*shapely.get_coordinates(horizon).T)
    azimuths = Geod(ellps="WGS84").inv(*TO_DEGREES([750_305] * 4, [6_999_795] * 4), *ends)[0]
    np.testing.assert_allclose((np.array(azimuths) + 1) % 360, [1, 91, 181, 271], atol=0.01)
    links = cpu(
        "intervisibility", INPUT=dem, OBSERVERS=here, TARGETS=points([(750_305, 6_999_995)])
    )
    assert column(links, "azimuth") == pytest.approx([4.43], abs=0.02)


def test_links_say_what_would_clear_a_wall_and_draw_it(tools, plain, tmp_path):
    wall = layer("LineString", [shapely.LineString([centre(0, 20), centre(15, 20)])])
    given = plain | {
        "OBSTACLES": wall,
        "OBSTACLE_HEIGHT": 8,
        "OBSERVER_HEIGHT": 4,
        "TARGET_HEIGHT": 2,
    }
    given |= {"OBSERVERS": at((10, 0)), "TARGETS": at((10, 50), (40, 0), name=["a & b", "c"])}
    found = tools.results(
        "intervisibility", **given, TARGET_ID="name", OUTPUT_HTML=tmp_path / "a.html"
    )
    names = "azimuth", "start_elev", "end_elev", "clear_dist", "clear_x", "mutual", "height_needed"
    assert rows(found["OUTPUT"], *names)[0] == pytest.approx(
        [90, 4, 2, 200, 500_205, False, 14], abs=1e-4
    )
    html = (tmp_path / "a.html").read_text()
    assert html.count("<svg") == 2 and "1 to a &amp; b" in html and "target 14.0 m" in html

    radio = given | {"FREQUENCY_MHZ": 2400, "FRESNEL_SHARE": 0.8}
    needed = column(tools("intervisibility", **radio), "height_needed")[0]
    tools(
        "intervisibility", **radio | {"TARGET_HEIGHT": needed - 1}, OUTPUT_HTML=tmp_path / "b.html"
    )
    assert "1 visible line(s) clear less than 0.8" in tools.log
    assert (tmp_path / "b.html").read_text().count("without its Fresnel clearance") == 1
    raised = tools("intervisibility", **radio | {"TARGET_HEIGHT": needed})
    assert column(raised, "fresnel")[0] == pytest.approx(0.8)
    assert rows(tools("intervisibility", **given, VISIBLE_ONLY=True), "target", "mutual") == [
        [2, True]
    ]


def test_siting_keeps_the_candidates_attributes_and_names_unseen_demand(tools, wooded):
    random = np.random.default_rng(2)
    cells, homes = random.integers(10, 50, (15, 2)), random.integers(10, 50, (60, 2))
    people = random.integers(1, 9, 60)
    found = tools.results(
        "siting",
        **wooded,
        CANDIDATES=at(*cells, name=[f"site {n}" for n in range(15)]),
        DEMAND=at(*homes, people=people.tolist()),
        WEIGHT_FIELD="people",
        EXISTING=at((25, 25)),
        EXISTING_HEIGHT=4,
        COUNT=3,
        OBSERVER_HEIGHT=14,
        TARGET_HEIGHT=2,
        MAX_DISTANCE=120,
        OUTPUT_COVERAGE="TEMPORARY_OUTPUT",
    )
    sights = [LAND.seen(*cell, 14, 2, 120)[tuple(homes.T)] == 1 for cell in cells]
    covered = LAND.seen(25, 25, 4, 2, 120)[tuple(homes.T)] == 1
    chosen, gains = greedy(sights, people, covered, 3)
    shares = (people[covered].sum() + np.cumsum(gains)) / people.sum()
    expected = [
        [f"site {n}", k + 1, gains[k], pytest.approx(shares[k])] for k, n in enumerate(chosen)
    ]
    assert rows(found["OUTPUT"], "name", "rank", "added", "share") == expected
    assert (found["SITE_COUNT"], found["SHARE_SEEN"]) == (3, pytest.approx(shares[-1]))
    unseen = ~np.any([covered, *sights], axis=0)
    named = ", ".join(map(str, np.flatnonzero(unseen)[:5] + 1))
    assert f"a weight of {people[unseen].sum()}: feature {named}" in tools.log
    assert "not always the optimum" in tools.log
    views = [LAND.seen(25, 25, 4, 2, 120), *(LAND.seen(*cells[n], 14, 2, 120) for n in chosen)]
    assert np.nansum(read_raster(found["OUTPUT_COVERAGE"]).values) == np.nansum(views)


def test_siting_from_a_shortlist_stops_at_a_share_of_some_polygons(tools, plain):
    demand = layer("Polygon", [box(0, 0, 10, 30), box(5, 20, 30, 30)])
    sites = tools("siting", **plain, DEMAND=demand, SHARE=0.7, MAX_DISTANCE=50)
    added, shares = np.transpose(rows(sites, "added", "share"))
    assert shares[-2] < 0.7 <= shares[-1] and added[0] == 81 * 100
    np.testing.assert_allclose(np.cumsum(added) / 50_000, shares)
    described = [[*site.coords[0], 0, 1.6] for site in shapes(sites)]
    assert rows(sites, "x", "y", "elevation", "height") == described


WOOD = {"OBSTACLE_HEIGHT": 5, "OBSTACLES": lambda: layer("Polygon", [box(0, 0, 9, 9)], h=[-1])}


@pytest.mark.parametrize(
    ("tool", "given", "message"),
    [
        ("viewshed", WOOD | {"OBSTACLE_HEIGHT": None}, "obstacles have no height"),
        ("viewshed", WOOD | {"OBSTACLE_HEIGHT": FIELD("h")}, "below 0 in feature 1"),
        ("viewshed", WOOD | {"OBSTACLES": lambda: at((1, 1))}, "buffer the points"),
        ("viewshed", {"EXTENT": "0,10,0,10"}, "extent lies outside the DEM"),
        ("viewshed", {"MASK": lambda: layer("Polygon", [box(90, 0, 99, 9)])}, "outside the DEM"),
        ("viewshed", {"MASK": WOOD["OBSTACLES"], "MAX_DISTANCE": 20}, "reaches the study area"),
        ("viewshed", {"OUTPUT_TYPE": 5}, "Set DEM_ERROR"),
        ("ztv", {"TIP_HEIGHT": FIELD("h")}, "no tip height above 0: feature 2"),
        ("ztv", {"HUB_HEIGHT": 120}, "hub above their tip: feature 1, 2"),
        ("ztv", {"OUTPUT_GROUPS": "TEMPORARY_OUTPUT"}, "needs a group field"),
        ("ztv", {"OUTPUT": "ztv.gpkg"}, "only one band"),
        ("siting", {"OBSERVER_HEIGHT": FIELD("h")}, "Give candidates"),
        ("siting", {"WEIGHT_FIELD": "h", "DEMAND": WOOD["OBSTACLES"]}, "needs demand points"),
        ("siting", {"SHARE": 90}, "up to 1"),
    ],
)
def test_mistakes_get_a_plain_message(cpu, plain, monkeypatch, tool, given, message):
    monkeypatch.chdir(cpu.folder)
    sites = at((30, 30), (30, 40), h=[100, None])
    given = {name: value() if callable(value) else value for name, value in given.items()}
    with pytest.raises(QgsProcessingException, match=message):
        cpu(tool, **plain | {"OBSERVERS": sites, "STRUCTURES": sites, "TIP_HEIGHT": 100} | given)
