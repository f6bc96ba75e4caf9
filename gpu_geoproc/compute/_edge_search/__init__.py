"""Exact searches between geometries of any kind, for the proximity tools and zones.

A geometry is a list of edges under a tree of boxes (a bounding volume hierarchy), and a second tree
holds the geometries. On the ellipsoid an edge is a parabola in space that follows the edge as its
own map draws it, so the search knows no seam and no pole. Whether a polygon holds something is
asked on the polygon's map.

`shapes` builds the trees. `cpu` searches them in NumPy, and `launchers` by kernel. `queries` has
the records that both take and give, and `matches` runs a whole layer through either.

A place is a point in the space that is searched: x and y on the plane, or x, y and z from the
ellipsoid's centre. A link is the shortest line between two geometries.
"""
