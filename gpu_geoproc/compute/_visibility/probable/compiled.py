"""On a CPU the viewsheds are swept. The terrains take the GPU's kernels."""

from ..core import compiled
from . import launchers


class Simulator(launchers.Simulator):
    VIEWER = compiled.Viewer
