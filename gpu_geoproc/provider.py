"""The Processing provider, which lists the tools and their raster formats."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms.base import settings
from .algorithms.buffer.buffer import Buffer
from .algorithms.buffer.multiringbuffer import MultiRingBuffer
from .algorithms.buffer.zones import Zones
from .algorithms.clustering.kmeans import KMeans
from .algorithms.interpolation.heatmap import Heatmap
from .algorithms.interpolation.idw import Idw
from .algorithms.interpolation.idwcrossvalidation import IdwCrossValidation
from .algorithms.interpolation.idwpoints import IdwPoints
from .algorithms.interpolation.kriging import Kriging
from .algorithms.interpolation.krigingpoints import KrigingPoints
from .algorithms.proximity.costdistance import CostDistance
from .algorithms.proximity.distancematrix import DistanceMatrix
from .algorithms.proximity.distanceraster import DistanceRaster
from .algorithms.proximity.joinbynearest import JoinByNearest
from .algorithms.proximity.nearbysummary import NearbySummary
from .algorithms.proximity.networkmatrix import NetworkMatrix
from .algorithms.proximity.networknearest import NetworkNearest
from .algorithms.proximity.serviceareas import ServiceAreas
from .algorithms.setup.diagnostics import Diagnostics
from .algorithms.setup.install import Install
from .algorithms.simulation.diffusion import Diffusion
from .algorithms.simulation.traffic import TrafficTool
from .algorithms.visibility.intervisibility import Intervisibility
from .algorithms.visibility.radiocoverage import RadioCoverage
from .algorithms.visibility.siting import Siting
from .algorithms.visibility.skyline import Skyline
from .algorithms.visibility.viewshed import Viewshed
from .algorithms.visibility.visibilityindex import VisibilityIndex
from .algorithms.visibility.ztv import Ztv
from .runtime.version import HOME

TOOLS = (
    Buffer,
    MultiRingBuffer,
    Zones,
    Idw,
    IdwPoints,
    IdwCrossValidation,
    Kriging,
    KrigingPoints,
    Heatmap,
    Viewshed,
    Intervisibility,
    VisibilityIndex,
    Ztv,
    Skyline,
    Siting,
    RadioCoverage,
    DistanceMatrix,
    JoinByNearest,
    NearbySummary,
    DistanceRaster,
    KMeans,
    NetworkMatrix,
    NetworkNearest,
    ServiceAreas,
    CostDistance,
    Diffusion,
    TrafficTool,
    Diagnostics,
    Install,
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
        """List GeoTIFF first, and add two formats that GDAL can only copy into.

        Those work here because tiles go to a GeoTIFF first.
        """
        return list(
            dict.fromkeys(["tif", *super().supportedOutputRasterLayerExtensions(), "asc", "gpkg"])
        )

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[object]:
        """List the same formats for QGIS 4, which asks for each driver with its extension."""
        import qgis.core

        pair = getattr(qgis.core, "QgsProcessingFormatExtensionPair", lambda *both: both)
        inherited = super().supportedOutputRasterLayerFormatAndExtensions()  # type: ignore[misc]
        return [pair("GTiff", "tif"), *inherited, pair("AAIGrid", "asc"), pair("GPKG", "gpkg")]
