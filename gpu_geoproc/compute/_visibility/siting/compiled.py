"""On a CPU the viewsheds are swept."""

from ..core import compiled
from . import launchers


class Recorder(launchers.Recorder):
    VIEWER = compiled.Viewer
