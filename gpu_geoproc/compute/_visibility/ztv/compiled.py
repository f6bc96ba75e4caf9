"""On a CPU the viewsheds are swept. The angles take the GPU's kernel."""

from ..core import compiled
from . import launchers


class Sighter(launchers.Sighter):
    VIEWER = compiled.Viewer
