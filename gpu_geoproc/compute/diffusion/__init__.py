"""Diffusion on a raster: c du/dt = div(k grad u) + q - h (u - ambient).

The scheme is explicit (forward Euler), five-point and conservative. What leaves a cell through a
face enters its neighbour, at the harmonic mean of their conductivities. Edges and voids are
insulated. pieces.py has the formula of one step.
"""

from .api import Budget, DiffusionOptions, Simulation, diffuse
from .medium import Medium, PointSources

__all__ = ["Budget", "DiffusionOptions", "Medium", "PointSources", "Simulation", "diffuse"]
