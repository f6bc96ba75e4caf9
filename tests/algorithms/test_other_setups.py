"""Set-ups that cannot be installed here, each through the one thing in which it differs."""

import ast
import sys

import pytest
import shapely
from qgis.core import QgsProcessingException, QgsProcessingProvider

import gpu_geoproc
from gpu_geoproc.provider import Provider
from gpu_geoproc.runtime.version import PACKAGE
from tests.support.qgis_helpers import vector


def test_python_3_9_gets_a_plain_message(qgis_app, monkeypatch, capsys):
    for name in ("__init__.py", "old_python.py"):
        ast.parse((PACKAGE / name).read_text(), feature_version=(3, 9))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 9, 5))
        plugin = gpu_geoproc.classFactory(None)
    plugin.initProcessing()
    plugin.unload()
    assert "needs Python 3.10 or later, and this QGIS has 3.9" in capsys.readouterr().err


def test_shapely_1_gets_the_command_that_updates_it(cpu, monkeypatch, tmp_path):
    monkeypatch.setattr(shapely, "__version__", "1.8.5")
    monkeypatch.delattr(shapely, "from_wkb")
    with pytest.raises(QgsProcessingException, match=r'has version 1\.8\.5\. Run .*"shapely>=2"'):
        cpu("buffer", INPUT=vector("LineString", ["LINESTRING (0 0, 9 9)"]))
    assert '"shapely>=2"' in cpu.results("diagnostics", OUTPUT=tmp_path / "a.html")["ADVICE"]


def test_qgis_4_is_offered_the_raster_formats_that_qgis_3_is(provider, monkeypatch):
    name = "supportedOutputRasterLayerFormatAndExtensions"
    if hasattr(QgsProcessingProvider, name):
        pytest.skip("this QGIS has the method itself")
    monkeypatch.setattr(QgsProcessingProvider, name, lambda _: [("HFA", "img")], raising=False)
    offered = getattr(Provider(), name)()
    assert offered == [("GTiff", "tif"), ("HFA", "img"), ("AAIGrid", "asc"), ("GPKG", "gpkg")]
