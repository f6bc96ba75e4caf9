"""The built zip, installed into a fresh profile and run by the real qgis_process."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
    QgsProcessingParameterFeatureSource,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source

from tests.qgis_helpers import dem_file, layer_of, points, read_raster, saved

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-I", ROOT / "scripts/package.py", "zip", folder], check=True)
    [path] = folder.glob("gpu_geoproc-*.zip")
    return zipfile.ZipFile(path)


@pytest.fixture(scope="module")
def qgis_process(archive, tmp_path_factory):
    home = tmp_path_factory.mktemp("profile")
    archive.extractall(home / "plugins")
    search = [
        path
        for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if Path(path).resolve() != ROOT.resolve()
    ]
    environment = os.environ | {
        "QGIS_CUSTOM_CONFIG_PATH": str(home),
        "QGIS_PLUGINPATH": str(home / "plugins"),
        "PYTHONPATH": os.pathsep.join(search),
    }

    def call(*arguments):
        return subprocess.run(
            ["qgis_process", *map(str, arguments)],
            capture_output=True,
            text=True,
            env=environment,
            cwd=home,
        )

    assert call("plugins", "enable", "gpu_geoproc").returncode == 0
    return call


def results_of(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)["results"]


def test_the_zip_is_one_plugin_folder(archive):
    names = archive.namelist()
    assert all(name.startswith("gpu_geoproc/") and not name.endswith(".pyc") for name in names)
    for needed in (
        "metadata.txt",
        "LICENSE",
        "resources/icon.svg",
        "runtime/common.cuh",
        "py.typed",
    ):
        assert f"gpu_geoproc/{needed}" in names


def test_install_puts_the_same_files_in_a_profile(archive, tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/package.py", "install", tmp_path], check=True)
    plugins = tmp_path / "python/plugins"
    assert {
        file.relative_to(plugins).as_posix() for file in plugins.rglob("*") if file.is_file()
    } == set(archive.namelist())


def test_the_four_tools_run(qgis_process, backend, tmp_path):
    sites = saved(
        points([(500_005, 5_000_005), (500_035, 5_000_045)], z=[10.0, 20.0]),
        tmp_path / "sites.gpkg",
    )
    dem = dem_file(tmp_path / "dem.tif", np.zeros((5, 5)))
    runs = {
        "buffer": {"INPUT": sites, "DISTANCE": "field:z", "OUTPUT": tmp_path / "buffer.gpkg"},
        "idw": {"INPUT": sites, "FIELD": "z", "REFERENCE": dem, "OUTPUT": tmp_path / "idw.tif"},
        "viewshed": {"INPUT": dem, "OBSERVERS": sites, "OUTPUT": tmp_path / "viewshed.tif"},
        "distancematrix": {"INPUT": sites, "TARGET": sites, "OUTPUT": tmp_path / "matrix.gpkg"},
    }
    for tool, given in runs.items():
        given["BACKEND"] = 1 if backend == "gpu" else 2
        done = qgis_process(
            "--json", "run", f"gpu_geoproc:{tool}", "--", *(f"{k}={v}" for k, v in given.items())
        )
        assert results_of(done)["BACKEND_USED"] == ("cuda" if backend == "gpu" else "numpy")

    assert [
        f.geometry().boundingBox().width() for f in layer_of(tmp_path / "buffer.gpkg").getFeatures()
    ] == [20, 40]
    assert read_raster(tmp_path / "idw.tif").values[[4, 0], [0, 3]].tolist() == [10, 20]
    assert (read_raster(tmp_path / "viewshed.tif").values == 2).all()
    assert [f["Distance"] for f in layer_of(tmp_path / "matrix.gpkg").getFeatures()] == [50, 50]


def test_bad_input_gives_a_plain_message(qgis_process, tmp_path):
    sites = saved(points([(0, 0)], z=[1.0]), tmp_path / "sites.gpkg")
    done = qgis_process(
        "run", "gpu_geoproc:idw", "--", f"INPUT={sites}", "FIELD=rain", f"OUTPUT={tmp_path}/a.tif"
    )
    assert (
        done.returncode == 1
        and "has no field 'rain'" in done.stderr
        and "Traceback" not in done.stderr
    )


def add_step(model, name, tool, output=None, **sources):
    step = QgsProcessingModelChildAlgorithm(f"gpu_geoproc:{tool}")
    step.setChildId(name)
    for parameter, source in sources.items():
        step.addParameterSources(
            parameter, [source if isinstance(source, Source) else Source.fromStaticValue(source)]
        )
    if output:
        result = QgsProcessingModelOutput(output)
        result.setChildId(name)
        result.setChildOutputName("OUTPUT")
        step.setModelOutputs({output: result})
    model.addChildAlgorithm(step)


def test_a_saved_model_chains_the_tools(provider, qgis_process, backend, tmp_path):
    model, sites = QgsProcessingModelAlgorithm("chain"), Source.fromModelParameter("sites")
    model.addModelParameter(
        QgsProcessingParameterFeatureSource("sites"), QgsProcessingModelParameter("sites")
    )
    shared = {"INPUT": sites, "FIELD": "z", "BACKEND": 1 if backend == "gpu" else 2}
    add_step(model, "area", "buffer", INPUT=sites, DISTANCE=25, DISSOLVE=True)
    add_step(model, "tune", "idwcrossvalidation", **shared)
    tuned = {
        "DISTANCE_COEFFICIENT": Source.fromChildOutput("tune", "BEST_POWER"),
        "NEIGHBORS": Source.fromChildOutput("tune", "BEST_NEIGHBORS"),
    }
    add_step(
        model,
        "surface",
        "idw",
        MASK=Source.fromChildOutput("area", "OUTPUT"),
        PIXEL_SIZE=10,
        **shared,
        **tuned,
    )
    add_step(
        model,
        "view",
        "viewshed",
        "seen",
        INPUT=Source.fromChildOutput("surface", "OUTPUT"),
        OBSERVERS=sites,
        BACKEND=shared["BACKEND"],
    )
    model.updateDestinationParameters()
    assert model.toFile(str(tmp_path / "chain.model3"))

    corners = [(500_000 + x, 5_000_000 + y) for x in (0, 100) for y in (0, 100)]
    layer = saved(points(corners, z=[7.0] * 4), tmp_path / "sites.gpkg")
    [output] = (parameter.name() for parameter in model.destinationParameterDefinitions())
    results_of(
        qgis_process(
            "--json",
            "run",
            tmp_path / "chain.model3",
            "--",
            f"sites={layer}",
            f"{output}={tmp_path}/seen.tif",
        )
    )
    seen = read_raster(tmp_path / "seen.tif").values
    assert seen.shape == (10, 10) and seen[0, 0] == 4 and np.isnan(seen[5, 5])
