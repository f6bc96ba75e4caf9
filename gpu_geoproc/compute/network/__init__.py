"""Distances and times along roads: matrices, nearest facilities and service areas.

A place joins the roads at the nearest point of the nearest edge. `graph.py` then makes a node of
it, so that every search runs from node to node.
"""

from .._roads.graph import BACKWARD, BOTH, FORWARD, Roads
from .api import Options, ServiceAreas, matrix, nearest, service_areas, summary
from .table import Routes

__all__ = [
    "BACKWARD",
    "BOTH",
    "FORWARD",
    "Options",
    "Roads",
    "Routes",
    "ServiceAreas",
    "matrix",
    "nearest",
    "service_areas",
    "summary",
]
