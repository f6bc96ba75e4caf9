"""The desktop's one offer of a compiler."""

import pytest
from qgis.core import QgsSettings
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtWidgets import QPushButton

from gpu_geoproc.algorithms.base import compiler_offer
from gpu_geoproc.runtime.native import compilers, library


class Desktop:
    def __init__(self):
        self._bar = QgsMessageBar()

    def messageBar(self):
        return self._bar


@pytest.fixture
def bar(provider, tmp_path, monkeypatch):
    """The message bar of a computer with no compiler and no kernels."""
    monkeypatch.setenv("GPU_GEOPROC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(compilers, "find", list)
    monkeypatch.setattr(library, "_loaded", None)
    monkeypatch.setattr(library, "_missed", {})
    monkeypatch.setattr("qgis.utils.iface", desktop := Desktop())
    yield desktop.messageBar()
    QgsSettings().remove(compiler_offer._WAS_OFFERED)


def test_it_is_made_once_and_opens_the_install_tool(cpu, jobs, bar, monkeypatch):
    cpu("viewshed", **jobs["viewshed"])
    assert not bar.items()  # So short a run has nothing to gain.
    monkeypatch.setattr(compiler_offer, "_SECONDS_WORTH_SAYING", 1e-9)
    cpu("viewshed", **jobs["viewshed"], BACKEND=3)
    assert not bar.items()
    for _ in range(2):
        cpu("viewshed", **jobs["viewshed"], BACKEND=0)
    [message] = bar.items()
    assert "s shorter" in message.text()

    opened = []
    monkeypatch.setattr("processing.execAlgorithmDialog", lambda *given: opened.append(given))
    message.findChild(QPushButton).click()
    assert opened == [("gpu_geoproc:install", {"ACTION": 1})]
