"""The install tool under qgis_process, with a local folder of wheels and no network."""

import ctypes
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
)

from gpu_geoproc.compute import Job
from gpu_geoproc.runtime import processes
from gpu_geoproc.runtime.errors import CancelledError, InputError
from gpu_geoproc.runtime.gpu.driver import Card, NvidiaDriver
from gpu_geoproc.runtime.native import compilers
from gpu_geoproc.runtime.packages import pip
from gpu_geoproc.runtime.packages.own_packages import OwnPackages, site_packages
from tests.runtime.jobs import Recorder


def wheel(folder, name, version, *requires, files=None):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    contents = {
        f"{name}/__init__.py": f"__version__ = {version!r}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in (contents | (files or {})).items():
            archive.writestr(path, text)


@pytest.fixture
def wheels(tmp_path):
    (folder := tmp_path / "my wheels é").mkdir()
    wheel(folder, "numpy", "99.0")
    wheel(folder, "gg_helper", "1.0")
    wheel(folder, "gg_solver", "1.0", "numpy>=1", "gg_helper")
    wheel(folder, "gg_solver", "2.0", "numpy>=99")
    return folder


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("site.PREFIXES", [sys.prefix])
    return OwnPackages(tmp_path / "profile é")


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "Temp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


def installed(own):
    return sorted(path.name for path in own.folder.rglob("*.dist-info"))


def test_it_takes_the_versions_that_suit_the_numpy_of_qgis(own, wheels, temporary):
    job = Job(monitor=Recorder())
    assert set(pip.fetch(["gg_solver"], own, wheels, job)) == {"gg_solver==1.0", "gg_helper==1.0"}
    assert installed(own) == ["gg_helper-1.0.dist-info", "gg_solver-1.0.dist-info"]
    assert len(job.monitor.fractions) > 3 and not any(temporary.iterdir())
    [batch] = own.batches()
    assert str(site_packages(batch)) in sys.path
    assert (
        pip.fetch(["gg_solver"], own, wheels, Job()) == [] and len(list(own.folder.iterdir())) == 1
    )
    assert own.remove() and not own.folder.exists() and str(site_packages(batch)) not in sys.path


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("gg_solver>=2", "nothing was installed"),
        ("gg_absent", "Put the wheels"),
        ("gg_all", "own NumPy"),
    ],
)
def test_a_failure_leaves_nothing(own, wheels, wanted, message):
    wheel(wheels, "gg_all", "1.0", files={"numpy/__init__.py": ""})
    with pytest.raises(InputError, match=message):
        pip.fetch([wanted], own, wheels, Job())
    assert not own.folder.exists()


def test_cancelling_leaves_nothing(own, wheels, temporary):
    with pytest.raises(CancelledError):
        pip.fetch(["gg_solver"], own, wheels, Job(monitor=Recorder(cancel_at=0.4)))
    assert not own.folder.exists() and not any(temporary.iterdir())


def test_cupys_paths_fit_windows_under_the_longest_user_name(own, wheels, temporary, monkeypatch):
    """pip unpacks a wheel under TMPDIR and then moves it. CuPy's longest path has 116 letters."""
    scratch, run = set(), processes.run

    def noting(*given, **options):
        scratch.add(options["env"]["TMPDIR"])
        run(*given, **options)

    monkeypatch.setattr(processes, "run", noting)
    pip.fetch(["gg_helper"], own, wheels, Job())
    home, [batch], [used] = f"C:/Users/{'n' * 20}/AppData", own.batches(), scratch
    unpacked = f"Local/Temp/{Path(used).relative_to(temporary)}/pip-target-12345678/lib/python/"
    profile = "Roaming/QGIS/QGIS3/profiles/default"
    kept = f"{profile}/{batch.relative_to(own.folder.parent)}/Lib/site-packages/"
    assert all(len(f"{home}/{folder}") + 116 <= 259 for folder in (unpacked, kept))


def test_a_batch_that_was_cut_short_is_not_used(own):
    site_packages(batch := own.new_batch()).mkdir(parents=True)
    own.activate()
    assert str(site_packages(batch)) not in sys.path


def test_files_in_use_are_removed_at_the_next_start(own, monkeypatch):
    own.accept(batch := own.new_batch())
    with monkeypatch.context() as locked:
        locked.setattr("shutil.rmtree", lambda *given, **options: None)
        assert not own.remove() and not own.batches()
    own.activate()
    assert not batch.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep libraries apart")
def test_a_wheel_does_not_take_its_symbols_from_the_proj_of_qgis(provider, own, monkeypatch):
    import qgis._core

    ctypes.CDLL(qgis._core.__file__, ctypes.RTLD_GLOBAL)  # As the QGIS program has its libraries.
    assert ctypes.CDLL(None).proj_context_create
    batch = own.new_batch()
    (package := site_packages(batch) / "pyproj").mkdir(parents=True)
    package.with_suffix(".libs").mkdir()
    (package / "__init__.py").touch()
    (package / "a.c").write_text(
        "int proj_context_create() { return 7; } int call() { return proj_context_create(); }"
    )
    options = ["-x", "c", "-O0", "-shared", "-fPIC", "a.c", "-o", "_context.so"]
    subprocess.run([*compilers.find()[0], *options], cwd=package, check=True)
    monkeypatch.delitem(sys.modules, "pyproj", raising=False)
    own.accept(batch)
    assert ctypes.CDLL(str(package / "_context.so")).call() == 7


@pytest.mark.parametrize(("capability", "is_listed"), [((8, 6), True), ((5, 0), False)])
def test_cupy_is_listed_for_a_card_that_can_run_it(cpu, monkeypatch, capability, is_listed):
    driver = NvidiaDriver((12, 4), [Card("GeForce", capability, 4096)])
    monkeypatch.setattr("gpu_geoproc.algorithms.setup._missing.read_driver", lambda: driver)
    monkeypatch.setattr("gpu_geoproc.runtime.gpu.advice.cupy_builds", dict)
    assert ("cupy-cuda12x" in cpu.results("install")["PACKAGES"]) == is_listed


def test_an_outdated_library_is_shown_installed_used_and_removed(
    qgis_process, with_plugins, wheels, tmp_path
):
    qgis = with_plugins(qgis_process.plugin.parent)
    wheel(tmp_path, "pyproj", "3.0")
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(old := tmp_path / "site-packages")
    qgis.environment["PYTHONPATH"] += f"{os.pathsep}{old}"
    wheel(wheels, "pyproj", "9.0", "numpy")

    shown = qgis.run("gpu_geoproc:install")
    assert "pyproj>=3.4" in shown["PACKAGES"] and not Path(shown["FOLDER"]).exists()
    assert qgis.run("gpu_geoproc:install", ACTION=1, WHEELS=wheels)["PACKAGES"] == "pyproj==9.0"
    assert Path(shown["FOLDER"]).is_relative_to(qgis.home)
    assert "pyproj" not in qgis.run("gpu_geoproc:install")["PACKAGES"]
    qgis.run("gpu_geoproc:install", ACTION=2)
    assert not Path(shown["FOLDER"]).exists()


def test_it_is_listed_and_not_called_deprecated(qgis_process):
    assert "gpu_geoproc:install" in qgis_process("list").stdout
    assert "deprecated" not in qgis_process("run", "gpu_geoproc:install").stdout


def test_a_model_cannot_install(provider):
    model, step = (
        QgsProcessingModelAlgorithm("m"),
        QgsProcessingModelChildAlgorithm("gpu_geoproc:install"),
    )
    step.addParameterSources("ACTION", [QgsProcessingModelChildParameterSource.fromStaticValue(1)])
    model.addChildAlgorithm(step)
    model.initAlgorithm()
    context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
    assert not model.run({}, context, feedback)[1]
    assert "A model may not install" in feedback.textLog()
