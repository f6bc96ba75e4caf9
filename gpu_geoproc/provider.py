"""The Processing provider."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms import settings
from .algorithms.buffer import Buffer
from .algorithms.diagnostics import Diagnostics
from .algorithms.distancematrix import DistanceMatrix
from .algorithms.idw import Idw
from .algorithms.idwcrossvalidation import IdwCrossValidation
from .algorithms.idwpoints import IdwPoints
from .algorithms.intervisibility import Intervisibility
from .algorithms.kmeans import KMeans
from .algorithms.multiringbuffer import MultiRingBuffer
from .algorithms.viewshed import Viewshed
from .algorithms.visibilityindex import VisibilityIndex
from .runtime.version import HOME

TOOLS = (
    Buffer,
    MultiRingBuffer,
    Idw,
    IdwPoints,
    IdwCrossValidation,
    Viewshed,
    Intervisibility,
    VisibilityIndex,
    DistanceMatrix,
    KMeans,
    Diagnostics,
)


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "gpu_geoproc"

    def name(self) -> str:
        return "GPU Geoprocessing"

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        return str(HOME / "resources/icon.svg")

    def load(self) -> bool:
        settings.add_settings(self.name(), self.icon())
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        settings.remove_settings()

    def loadAlgorithms(self) -> None:
        for tool in TOOLS:
            self.addAlgorithm(tool())

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        """Formats that can only be copied into are fine, since tiles go to a GeoTIFF first."""
        return list(
            dict.fromkeys(["tif", *super().supportedOutputRasterLayerExtensions(), "asc", "gpkg"])
        )

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[object]:
        """QGIS 4 asks this instead."""
        import qgis.core

        pair = getattr(qgis.core, "QgsProcessingFormatExtensionPair", lambda *both: both)
        inherited = super().supportedOutputRasterLayerFormatAndExtensions()
        return [pair("GTiff", "tif"), *inherited, pair("AAIGrid", "asc"), pair("GPKG", "gpkg")]
