"""Geometry that the families share: kernels on WKB, and helpers round GEOS.

The kernels prove geometries valid (`survey.py`) and turn closed curves into valid polygons
(`unions.py`). GEOS is their twin. It takes every row that they leave, and all rows where there are
no kernels.
"""
