"""The QGIS plugin, whose only job is to register the Processing provider."""

from __future__ import annotations

from qgis.core import QgsApplication

from .algorithms.base import translation
from .provider import Provider
from .runtime.packages.own_packages import OwnPackages


class Plugin:
    def __init__(self) -> None:
        self._provider: Provider | None = None
        self._translator: object = None

    def initProcessing(self) -> None:
        """Register the provider. qgis_process calls this, and never `initGui`."""
        if self._provider is None:
            OwnPackages(QgsApplication.qgisSettingsDirPath()).activate()
            self._translator = translation.install()
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._translator = self._provider = None
