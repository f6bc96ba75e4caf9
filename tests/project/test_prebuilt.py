"""The libraries that Zig builds for the zip, with each set of CPU instructions."""

import subprocess
import sys
import zipfile
from functools import partial

import numpy as np
import pytest

from gpu_geoproc.compute import Job, geodesy, idw
from gpu_geoproc.runtime.native import library
from gpu_geoproc.runtime.native.builds import INSTRUCTIONS, Build
from gpu_geoproc.runtime.native.host import Host
from scripts.prebuild import prebuild
from tests.project.conftest import ROOT
from tests.runtime.jobs import JOBS, POINTS, assert_same
from tests.support import answers
from tests.support.qgis_helpers import dem_file

HERE = Build.for_this_computer()
pytestmark = pytest.mark.skipif(HERE.platform != "linux-x86_64", reason="these run on Linux only")
RUNNABLE = list(INSTRUCTIONS)[list(INSTRUCTIONS).index(HERE.instructions) :]


@pytest.fixture(scope="module")
def libraries():
    built = prebuild(ROOT / "build/prebuilt/kept", [HERE.platform])
    return dict(zip(INSTRUCTIONS, built, strict=True))


@pytest.mark.parametrize("instructions", RUNNABLE)
def test_each_agrees_with_numpy(libraries, instructions, monkeypatch):
    host = Host(libraries[instructions], instructions, "prebuilt")
    monkeypatch.setattr(library, "_loaded", library.LibraryStatus(host, ""))
    for name, compute in JOBS.items():
        assert_same(name, compute(Job("cpu")), compute(Job("numpy")))
    for power, scale in ((1, 0.01), (3, 1), (2.5, 0.01), (7, 1)):
        options = idw.Options(power, metric=geodesy.GEODESIC)
        compute = partial(idw.at_points, POINTS[:700] * scale, POINTS[:700, 0], None, options)
        np.testing.assert_allclose(compute(job=Job("cpu")), compute(job=Job("numpy")), 0, 80e-5)


def test_the_prebuilt_zip_needs_no_compiler(libraries, with_plugins, tmp_path):
    (chosen := tmp_path / "libraries").mkdir()
    for path in libraries.values():
        (chosen / path.name).write_bytes(path.read_bytes())
    command = [sys.executable, ROOT / "scripts/package.py", "zip", tmp_path, "--prebuilt", chosen]
    subprocess.run(command, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*-prebuilt.zip"))).extractall(tmp_path / "plugins")
    qgis = with_plugins(tmp_path / "plugins")
    qgis.environment["GPU_GEOPROC_CACHE"] = str(cache := tmp_path / "cache")
    dem = dem_file(tmp_path / "dem.tif", answers.fractal(50, 50))
    given = {"INPUT": dem, "OBSERVER": "500250,5000250", "OUTPUT": tmp_path / "view.tif"}
    assert qgis.run("gpu_geoproc:viewshed", BACKEND=2, **given)["COMPILED"] is True
    assert not any(cache.iterdir())
