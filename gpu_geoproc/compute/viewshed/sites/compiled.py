"""On a CPU the viewsheds are swept."""

from .. import compiled
from . import launchers


class Recorder(launchers.Recorder):
    VIEWER = compiled.Viewer
