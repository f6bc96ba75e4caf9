"""Buffers that do not overlap: a place belongs to the nearest geometry within a distance.

`sites` lists the edges that can be nearest. `cells` cuts the map until each cell is proved to hold
one zone or one nearly straight border, and `borders` joins the places where the cells' sides change
zone. `blocks` does both in pieces of bounded size. `faces` turns the borders into polygons.
"""

from .api import zones

__all__ = ["zones"]
