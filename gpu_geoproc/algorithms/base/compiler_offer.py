"""Offers the install tool in the desktop, once, after a run that lacked compiled kernels."""

from __future__ import annotations

import qgis.utils
from qgis.core import Qgis, QgsSettings
from qgis.PyQt.QtWidgets import QPushButton

from ...runtime.native import compilers

_WAS_OFFERED = "gpu_geoproc/compiler_offered"
_SECONDS_WORTH_SAYING = 1


def offer_compiler(seconds_lost: float) -> None:
    """Say in the message bar what a compiler would have saved. Call this on the main thread."""
    iface = qgis.utils.iface
    if iface is None or seconds_lost < _SECONDS_WORTH_SAYING or compilers.find():
        return
    settings = QgsSettings()
    if settings.value(_WAS_OFFERED, False, bool):
        return
    settings.setValue(_WAS_OFFERED, True)
    text = f"With a free compiler, that run would have been about {seconds_lost:.0f} s shorter."
    bar = iface.messageBar()
    message = bar.createMessage("GPU Geoprocessing", text)
    button = QPushButton("Install what is missing...", message)
    button.clicked.connect(_open_install_tool)
    message.layout().addWidget(button)
    bar.pushWidget(message, Qgis.MessageLevel.Info, 0)  # It stays until it is closed.


def _open_install_tool() -> None:
    import processing

    processing.execAlgorithmDialog("gpu_geoproc:install", {"ACTION": 1})
