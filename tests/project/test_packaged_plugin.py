"""The built zip, installed into a fresh profile and run by the real qgis_process."""

import configparser
import subprocess
import sys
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

from tests.support.qgis_helpers import dem_file, layer_of, points, read_raster, saved

ROOT = Path(__file__).parents[2]


def test_the_zip_is_one_plugin_folder(archive):
    names = archive.namelist()
    assert all(name.startswith("gpu_geoproc/") and not name.endswith(".pyc") for name in names)
    for needed in (
        "metadata.txt",
        "LICENSE",
        "resources/icon.svg",
        "runtime/kernels/common.cuh",
        "py.typed",
    ):
        assert f"gpu_geoproc/{needed}" in names


def test_the_zip_meets_the_plugin_repositorys_rules(archive):
    metadata = configparser.ConfigParser()  # Its interpolation refuses a bare percent sign.
    metadata.read_string(archive.read("gpu_geoproc/metadata.txt").decode())
    general = dict(metadata["general"])
    assert {"name", "qgisminimumversion", "description", "version", "author"} <= general.keys()
    assert all(name in general["about"] for name in ("SciPy", "Shapely", "pyproj", "CuPy", "Dask"))
    assert f"gpu_geoproc/{general['icon']}" in archive.namelist()
    texts = {"", ".py", ".cu", ".cuh", ".cpp", ".h", ".svg", ".txt", ".typed", ".model3", ".qm"}
    texts |= {".md", ".png"}
    for name in archive.namelist():
        assert Path(name).suffix in texts and "/." not in name and "/tests/" not in name
    assert Path(archive.filename).stat().st_size < 25e6


@pytest.mark.parametrize("way", ["wheel", "git"])
@pytest.mark.long
def test_pip_gives_a_plugin_folder_and_the_array_api(archive, with_plugins, tmp_path, way):
    pip, options = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-build-isolation"]
    if way == "wheel":
        subprocess.run([*pip, "wheel", *options, "-w", tmp_path, ROOT], check=True)
        [source] = tmp_path.glob("*.whl")
    else:  # A repository of the working tree, which may be ahead of its last commit.
        git = [
            "git",
            f"--git-dir={tmp_path}/repository.git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test",
        ]
        subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
        for step in (["add", "--all"], ["commit", "--quiet", "--message=all"]):
            subprocess.run([*git, f"--work-tree={ROOT}", *step], check=True, cwd=ROOT)
        source = f"git+{tmp_path.as_uri()}/repository.git"
    site = tmp_path / "site"
    subprocess.run(
        [*pip, "install", *options, "--no-compile", "--target", site, source], check=True
    )
    files = (file for file in (site / "gpu_geoproc").rglob("*") if file.is_file())
    assert {file.relative_to(site).as_posix() for file in files} == set(archive.namelist())

    code = "import sys; sys.modules['qgis'] = None; from gpu_geoproc.compute import distance as d; "
    code += "from gpu_geoproc.compute import Job; job = Job('cpu'); "
    code += "print(d.__file__, d.matrix([[0, 0]], [[3, 4]], job=job), job.compiled)"
    printed = subprocess.check_output(
        [sys.executable, "-I", "-c", f"import site; site.addsitedir({str(site)!r}); {code}"],
        text=True,
    )
    assert printed.split() == [
        str(site / "gpu_geoproc/compute/distance/__init__.py"),
        "[[5.]]",
        "True",
    ]
    assert with_plugins(site).run("gpu_geoproc:diagnostics")["SELF_TEST_PASSED"]


def test_a_translation_is_used(archive, with_plugins, tmp_path):
    template = subprocess.check_output(
        [sys.executable, ROOT / "scripts/translation_template.py"], text=True
    )
    for text, german in (("Segments", "Segmente"), ("Buffer", "Puffer")):
        blank = f'<source>{text}</source><translation type="unfinished"/>'
        assert blank in template
        template = template.replace(
            blank, f"<source>{text}</source><translation>{german}</translation>"
        )
    archive.extractall(tmp_path)
    (folder := tmp_path / "gpu_geoproc/resources/i18n").mkdir()
    (folder / "gpu_geoproc_de.ts").write_text(template)
    subprocess.run(["lrelease", "-silent", folder / "gpu_geoproc_de.ts"], check=True)
    german = with_plugins(tmp_path)
    [settings] = german.home.rglob("QGIS?.ini")
    with settings.open("a") as file:
        file.write("\n[locale]\noverrideFlag=true\nuserLocale=de\n")
    printed = german("help", "gpu_geoproc:buffer").stdout
    assert "Puffer (gpu_geoproc:buffer)" in printed and "SEGMENTS: Segmente" in printed


def test_install_puts_the_same_files_in_a_profile(archive, tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/package.py", "install", tmp_path], check=True)
    plugins = tmp_path / "python/plugins"
    assert {
        file.relative_to(plugins).as_posix() for file in plugins.rglob("*") if file.is_file()
    } == set(archive.namelist())


def test_the_four_tools_run(qgis_process, tools, tmp_path):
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
        given["BACKEND"] = 1 if tools.backend == "gpu" else 2
        results = qgis_process.run(f"gpu_geoproc:{tool}", **given)
        assert results["BACKEND_USED"] == ("cuda" if tools.backend == "gpu" else "numpy")
        assert results["COMPILED"] == (tools.backend == "cpu" and tool != "buffer")
    assert [
        f.geometry().boundingBox().width() for f in layer_of(tmp_path / "buffer.gpkg").getFeatures()
    ] == [20, 40]
    assert read_raster(tmp_path / "idw.tif").values[[4, 0], [0, 3]].tolist() == [10, 20]
    assert (read_raster(tmp_path / "viewshed.tif").values == 2).all()
    assert [f["Distance"] for f in layer_of(tmp_path / "matrix.gpkg").getFeatures()] == [50, 50]


def test_bad_input_gives_a_plain_message(provider, qgis_process, tmp_path):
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


def test_a_saved_model_chains_the_tools(qgis_process, tools, tmp_path):
    model, sites = QgsProcessingModelAlgorithm("chain"), Source.fromModelParameter("sites")
    model.addModelParameter(
        QgsProcessingParameterFeatureSource("sites"), QgsProcessingModelParameter("sites")
    )
    shared = {"INPUT": sites, "FIELD": "z", "BACKEND": 1 if tools.backend == "gpu" else 2}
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
    qgis_process.run(tmp_path / "chain.model3", sites=layer, **{output: tmp_path / "seen.tif"})
    seen = read_raster(tmp_path / "seen.tif").values
    assert seen.shape == (15, 15) and seen[2, 2] == 4 and np.isnan(seen[7, 7])


def test_ctrl_c_is_heard_while_the_progress_bar_stands_still(qgis_process, provider, tmp_path):
    """The compiler here interrupts its caller, and would then take an hour."""
    (script := tmp_path / "compiler.py").write_text(
        "import os, signal, time; os.kill(os.getppid(), signal.SIGINT); time.sleep(3600)"
    )
    variables = {"GPU_GEOPROC_CXX": f'"{sys.executable}" "{script}"'}
    done = subprocess.run(
        ["qgis_process", "run", "gpu_geoproc:diagnostics", "--", f"OUTPUT={tmp_path}/a.html"],
        env=qgis_process.environment | variables,
        capture_output=True,
        timeout=120,
    )
    assert done.returncode and not (tmp_path / "a.html").exists()


def test_an_extent_without_a_crs_prints_no_error(qgis_process, provider, tmp_path):
    samples = saved(points([(1, 1), (8, 8)], z=[1.0, 2.0]), tmp_path / "samples.gpkg")
    given = [f"INPUT={samples}", "FIELD=z", "EXTENT=0,9,0,9", f"OUTPUT={tmp_path}/z.tif"]
    done = qgis_process("run", "gpu_geoproc:idw", "--", *given)
    assert done.returncode == 0 and "ERROR" not in done.stderr
