"""The array API: NumPy arrays in, NumPy arrays out, on the GPU or the CPU. It needs no QGIS."""

from typing import TYPE_CHECKING

from ..runtime import lazy
from ..runtime.progress import Monitor

if TYPE_CHECKING:
    from ..runtime.job import Job
    from . import (
        buffer,
        cost,
        diffusion,
        distance,
        geodesy,
        grid,
        heatmap,
        idw,
        kmeans,
        kriging,
        network,
        proximity,
        radio,
        traffic,
        viewshed,
        wkb,
        zones,
    )
else:
    __getattr__ = lazy.submodules(__name__, Job="..runtime.job")

__all__ = [
    "Job",
    "Monitor",
    "buffer",
    "cost",
    "diffusion",
    "distance",
    "geodesy",
    "grid",
    "heatmap",
    "idw",
    "kmeans",
    "kriging",
    "network",
    "proximity",
    "radio",
    "traffic",
    "viewshed",
    "wkb",
    "zones",
]
