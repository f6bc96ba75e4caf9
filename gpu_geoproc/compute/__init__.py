"""The array API: NumPy arrays in, NumPy arrays out, on the GPU or the CPU. It needs no QGIS."""

from typing import TYPE_CHECKING

from ..runtime import lazy
from ..runtime.progress import Monitor

if TYPE_CHECKING:
    from ..runtime.job import Job
    from . import (
        arrays,
        buffer,
        distance,
        geodesy,
        grid,
        idw,
        kmeans,
        proximity,
        viewshed,
        wkb,
        zones,
    )
else:
    __getattr__ = lazy.submodules(__name__, Job="..runtime.job")

__all__ = [
    "Job",
    "Monitor",
    "arrays",
    "buffer",
    "distance",
    "geodesy",
    "grid",
    "idw",
    "kmeans",
    "proximity",
    "viewshed",
    "wkb",
    "zones",
]
