"""gstat's results on the Meuse data, and KT3D's grid."""

import numpy as np
import pytest

from gpu_geoproc.compute import kriging
from tests.support.qgis_helpers import column, dem_file, points

MEUSE = {"MODEL": 1, "NUGGET": 0.05, "SILL": 0.59, "RANGE": 897, "NEIGHBORS": 0}
MODELS = {
    "sph": MEUSE,
    "sph16": MEUSE | {"NEIGHBORS": 16},
    "exp": MEUSE | {"MODEL": 2, "NUGGET": 0.01, "SILL": 0.72, "RANGE": 450},
    "anis": MEUSE | {"RANGE": 1200, "ANGLE": 45, "RATIO": 0.5},
}


def table(path):
    return np.genfromtxt(path, delimiter=",", names=True)


@pytest.fixture
def meuse(data):
    soil = table(data / "points/meuse.csv")
    return np.column_stack([soil["x"], soil["y"]]), soil["zinc"]


def test_gstats_variogram_and_fit(data, meuse):
    found = kriging.fit(*meuse, kriging.Options(logarithm=True), model="spherical")
    expected, lags, model = table(data / "kriging/meuse_variogram.csv"), found.lags, found.variogram
    assert lags.pairs.tolist() == expected["np"].tolist()
    np.testing.assert_allclose(lags.distances, expected["dist"], 1e-10)
    np.testing.assert_allclose(lags.semivariances, expected["gamma"], 1e-10)
    # gstat stops iterating a little short of the least error.
    gstats = 0.05066243, 0.59060780, 897.0209
    np.testing.assert_allclose([model.nugget, model.sill, model.range], gstats, 1e-4)
    assert lags.error(model) <= lags.error(kriging.Variogram("spherical", *gstats))


@pytest.mark.parametrize("name", MODELS)
def test_gstats_grids(tools, data, meuse, name):
    expected = table(data / "kriging/meuse_ok_gstat.csv")
    found = tools(
        "krigingpoints",
        INPUT=points(meuse[0], "EPSG:28992", zinc=meuse[1].tolist()),
        TARGET=points(np.column_stack([expected["x"], expected["y"]]), "EPSG:28992"),
        FIELD="zinc",
        TRANSFORM=1,
        **MODELS[name],
    )
    np.testing.assert_allclose(np.log(column(found, "kriging")), expected[f"{name}_pred"], 0, 1e-9)
    np.testing.assert_allclose(column(found, "variance"), expected[f"{name}_var"], 0, 1e-9)


@pytest.mark.parametrize("options", [kriging.Options(0), kriging.Options(0, 1e4)])
def test_gstats_cross_validation(job, data, meuse, options):
    expected, model = (
        table(data / "kriging/meuse_ok_loo_gstat.csv"),
        kriging.Variogram("spherical", 0.05, 0.59, 897),
    )
    found = kriging.at_points(meuse[0], np.log(meuse[1]), None, model, options, job=job)
    np.testing.assert_allclose(found, [expected["var1pred"], expected["var1var"]], 0, 1e-9)


def test_kt3ds_grid(tools, data, tmp_path):
    samples = np.loadtxt(data / "kriging/kt3d_test_data.txt")
    lines = (data / "kriging/kt3d_test1_answer.asc").read_text().partition("PROJECTION")[0]
    expected = np.array(lines.split()[14:], float).reshape(100, 100)
    grid = 1067275 - 25, 50, 0, 241459 + 99.5 * 25, 0, -25
    found = tools.raster(
        "kriging",
        INPUT=points(samples[:, :2], z=samples[:, 2].tolist()),
        FIELD="z",
        REFERENCE=dem_file(tmp_path / "grid.tif", expected, grid),
        **MEUSE | {"MODEL": 2, "NUGGET": 0, "SILL": 500, "RANGE": 1000},
    )
    # KT3D computes in single precision.
    np.testing.assert_allclose(found.values, expected, 0, 1e-4)
