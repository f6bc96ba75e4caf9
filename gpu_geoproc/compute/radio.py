"""Radio coverage over a DEM.

The model is free-space loss, ITU-R P.1812's median diffraction, and antenna patterns. It leaves out
scatter, ducting, gases, rain, reflections and buildings' walls, and has not been compared with
field measurements.

It runs on the terrain, screens and tiles of `viewshed`. Its code is in `_visibility/radio`.
"""

from ._visibility.radio.antennas import Antennas
from ._visibility.radio.api import RadioOptions, Signals, Transmitters, at_points, coverage
from ._visibility.radio.model import PathLoss, PathOptions, path_loss
from ._visibility.radio.service import SignalOptions

__all__ = [
    "Antennas",
    "PathLoss",
    "PathOptions",
    "RadioOptions",
    "SignalOptions",
    "Signals",
    "Transmitters",
    "at_points",
    "coverage",
    "path_loss",
]
