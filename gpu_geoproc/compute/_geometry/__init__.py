"""Kernels that read geometries as WKB, and turn closed curves into valid polygons.

Their twin is GEOS. It takes every row that they leave, and all rows where there are no kernels.
`polygons` and `seam` hold what the families share of that side.
"""
