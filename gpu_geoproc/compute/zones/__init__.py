"""Buffers that do not overlap: a place belongs to the nearest geometry within a distance.

`plan.py` runs the steps. `sites.py` lists the edges that can be nearest. `cells.py` subdivides the
map until `samples.py` proves that each cell holds one zone or one nearly straight border, and
`borders.py` joins the places where the cells' sides change zone. `blocks.py` does both in pieces of
bounded size, with the kernels of `compiled.py` on a plane. `faces.py` turns the borders into
polygons.
"""

from .api import zones

__all__ = ["zones"]
