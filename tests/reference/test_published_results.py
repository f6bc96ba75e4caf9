import json
import shutil

import numpy as np
import processing
import pytest
import shapely
from qgis.core import Qgis, QgsProcessingContext, QgsProperty

from gpu_geoproc.compute import distance, idw
from gpu_geoproc.compute.geodesy import GEODESIC
from gpu_geoproc.compute.viewshed import Observers, Terrain, viewshed
from tests.support import answers
from tests.support.qgis_helpers import column, layer_of, points, read_raster, rows, shapes


@pytest.mark.parametrize("metal", ["cadmium", "copper", "lead", "zinc"])
def test_meuse_gives_the_values_that_gstat_prints(tools, data, metal):
    published = np.genfromtxt(data / "points/meuse_idw_published.csv", delimiter=",", names=True)
    table = np.genfromtxt(data / "points/meuse.csv", delimiter=",", names=True)
    places = np.column_stack([table["x"], table["y"]])
    samples = points(places, "EPSG:28992", **{metal: table[metal].tolist()})
    nodes = np.column_stack([published["x"], published["y"]])
    at_points = column(
        tools("idwpoints", INPUT=samples, FIELD=metal, TARGET=points(nodes, "EPSG:28992")), "idw"
    )
    np.testing.assert_allclose(at_points, published[metal], 5e-7)

    surface = tools.raster(
        "idw", INPUT=samples, FIELD=metal, EXTENT="178440,181560,329600,333760", PIXEL_SIZE=40
    )
    cells = answers.distances(nodes, surface.centres()).argmin(axis=1)
    np.testing.assert_allclose(surface.values.ravel()[cells], published[metal], 2e-6)


def test_all_120_geodesics(job, data):
    lines = np.vstack(
        [
            np.loadtxt(data / "geodesic/GeodTest-100.dat")[:, :7],
            np.loadtxt(data / "geodesic/geographiclib_testcases.csv", delimiter=",", skiprows=1)[
                :, :7
            ],
        ]
    )
    found = distance.matrix(lines[:, [1, 0]], lines[:, [4, 3]], GEODESIC, job=job).diagonal()
    assert len(lines) == 120
    np.testing.assert_allclose(found, lines[:, 6], 0, 1e-7)


@pytest.fixture(scope="module")
def qgis_cases(data, tmp_path_factory):
    """In a copy, since GDAL writes schemas beside GML files."""
    folder = shutil.copytree(
        data / "qgis_expected",
        tmp_path_factory.mktemp("qgis") / "cases",
        copy_function=shutil.copyfile,
    )
    cases = json.loads((folder / "cases.json").read_text())
    return folder, [
        case for case in cases if "less_than" not in case.get("condition", {}).get("geos", {})
    ]


def run_case(tools, folder, case, tool, **changes):
    context = QgsProcessingContext()
    context.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.NoCheck)
    given = {
        key: str(folder / value["name"]) if isinstance(value, dict) else value
        for key, value in case["params"].items()
    }
    return tools(tool, context=context, **given | changes, METHOD=1), layer_of(
        folder / case["results"]["OUTPUT"]["name"]
    )


def test_qgis_buffer_cases(tools, qgis_cases):
    folder, cases = qgis_cases
    cases = [case for case in cases if "buffer" in case["algorithm"]]
    assert len(cases) == 14
    for case in cases:
        changes = {"SIDE": int(case["params"]["SIDE"]) + 1} if "SIDE" in case["params"] else {}
        changes |= (
            {"DISTANCE": QgsProperty.fromField("buffer")} if "FIELD" in case["params"] else {}
        )
        tool = "multiringbuffer" if "multiring" in case["algorithm"] else "buffer"
        ours, theirs = run_case(tools, folder, case, tool, **changes)
        if case["name"] == "Buffer polygons using miter":
            # GEOS has changed how it clips a mitre since this file was made, so ask today's QGIS.
            given = {"INPUT": str(folder / "polys.gml"), "OUTPUT": "memory:"}
            theirs = processing.run("native:buffer", case["params"] | given)["OUTPUT"]
        found, expected = ([s for s in shapes(layer) if s] for layer in (ours, theirs))
        assert len(found) == len(expected), case["name"]
        differences = shapely.area(
            shapely.symmetric_difference(found, shapely.make_valid(expected))
        ) / shapely.area(expected)
        assert differences.max() < 1e-6, case["name"]


def test_qgis_distance_matrix_cases(tools, qgis_cases):
    folder, cases = qgis_cases
    cases = [case for case in cases if case["algorithm"] == "qgis:distancematrix"]
    assert len(cases) == 6
    for case in cases:
        ours, theirs = run_case(tools, folder, case, "distancematrix")
        names = [name for name in ours.fields().names() if name != "COUNT"]
        if case["params"]["NEAREST_POINTS"]:  # Among tied targets QGIS's choice is arbitrary.
            names.remove("TargetID")
        found, expected = sorted(rows(ours, *names)), sorted(rows(theirs, *names))
        assert found == [pytest.approx(row, abs=1e-7) for row in expected], case["name"]


@pytest.mark.parametrize("field", ["elev", None])
def test_qgis_idw_raster(tools, qgis_cases, field):
    folder, _ = qgis_cases
    expected = read_raster(folder / "expected/idw_pointsz_qgis3.44.7.tif")
    found = tools.raster(
        "idw",
        INPUT=folder / "pointsz.gml",
        FIELD=field,
        EXTENT="0,8,-5,3",
        PIXEL_SIZE=0.1,
        METHOD=1,
    )
    np.testing.assert_allclose(found.values, expected.values, 0, 1e-5 * np.ptp(expected.values))


def test_gdal_invdistnn_cases(job, data):
    """Those whose result does not hang on GDAL's limits for each quadrant."""
    cases = {
        case["name"]: case
        for case in json.loads((data / "gdal_expected/grid_invdistnn_cases.json").read_text())
    }
    for name in (
        "all_params",
        "insufficient_radius",
        "min_points_not_reached",
        "ignore_extra_points_2",
    ):
        case, points_xyz = cases[name], np.array(cases[name]["points_xyz"])
        given = {
            key: float(value)
            for key, value in (part.split("=") for part in case["algorithm"].split(":")[1:])
        }
        options = idw.Options(
            given.get("power", 2),
            int(given.get("max_points", 0)),
            given["radius"],
            int(given.get("min_points", 1)),
            given.get("smoothing", 0),
        )
        found = idw.at_points(
            points_xyz[:, :2], points_xyz[:, 2], [case["query_xy"]], options, job=job
        )
        np.testing.assert_allclose(
            found, np.array(case["expected_float32_or_null_for_nodata"], float), 1e-7
        )


def test_gdal_viewshed_cases(job, data):
    differences = {}
    for case in json.loads((data / "gdal_expected/viewshed_cases.json").read_text())["cases"]:
        column, row = case["observer_col_row"]
        terrain, observer = (
            Terrain.from_array(case["dem"]),
            Observers(row, column, 0, curvature=False),
        )
        for key, output in (("visible", "count"), ("ground", "height")):
            if key in case:
                found = viewshed(terrain, observer, output, job=job)
                for cell in np.argwhere(np.abs(found - case[key]) > 1e-4).tolist():
                    differences[case["name"], key, tuple(cell)] = round(
                        float(found[tuple(cell)]), 3
                    )
    assert differences == {}
