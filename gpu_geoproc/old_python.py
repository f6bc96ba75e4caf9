"""A stand-in for the plugin, which tells the user that their Python is too old for it."""

from __future__ import annotations

import sys
from typing import Any

from qgis.core import Qgis, QgsMessageLog

_TITLE = "GPU Geoprocessing"


class UnsupportedPython:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._message = (
            "This plugin needs Python 3.10 or later, and this QGIS has {}.{}. Install a newer "
            "QGIS.".format(*sys.version_info)
        )

    def initProcessing(self) -> None:
        QgsMessageLog.logMessage(self._message, _TITLE, Qgis.MessageLevel.Critical)
        if sys.stderr:  # qgis_process shows no log, and the desktop on Windows has no stderr.
            sys.stderr.write(f"{_TITLE}: {self._message}\n")

    def initGui(self) -> None:
        self._iface.messageBar().pushCritical(_TITLE, self._message)

    def unload(self) -> None:
        pass
