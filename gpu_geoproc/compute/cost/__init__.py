"""The least cost of travel across country, with its allocation and its paths.

It solves the eikonal equation |grad T| = cost, so no direction is favoured. stencil.py has the
formula.
"""

from .api import CostSurface, cost_distance

__all__ = ["CostSurface", "cost_distance"]
