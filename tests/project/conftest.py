"""The built zip, installed into a fresh profile for the real qgis_process."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-I", ROOT / "scripts/package.py", "zip", folder], check=True)
    [path] = folder.glob("gpu_geoproc-*.zip")
    with zipfile.ZipFile(path) as opened:
        yield opened


class QgisProcess:
    """With the plugins of one folder, and not the checkout's."""

    def __init__(self, home, plugins):
        self.home, self.plugin = home, plugins / "gpu_geoproc"
        search = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        self.environment = os.environ | {
            "QGIS_CUSTOM_CONFIG_PATH": str(home),
            "QGIS_PLUGINPATH": str(plugins),
            "PYTHONPATH": os.pathsep.join(p for p in search if Path(p).resolve() != ROOT.resolve()),
        }
        assert self("plugins", "enable", "gpu_geoproc").returncode == 0

    def __call__(self, *arguments, folder=None):
        command = ["qgis_process", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, env=self.environment, cwd=folder or self.home
        )

    def run(self, algorithm, **given):
        done = self("--json", "run", algorithm, "--", *(f"{k}={v}" for k, v in given.items()))
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["results"]


@pytest.fixture(scope="session")
def with_plugins(tmp_path_factory):
    return lambda plugins: QgisProcess(tmp_path_factory.mktemp("profile"), plugins)


@pytest.fixture(scope="session")
def qgis_process(archive, with_plugins, tmp_path_factory):
    archive.extractall(plugins := tmp_path_factory.mktemp("plugins"))
    return with_plugins(plugins)
