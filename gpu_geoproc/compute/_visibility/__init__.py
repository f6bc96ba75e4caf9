"""Everything that follows lines over a DEM.

`compute.viewshed` and `compute.radio` re-export the public names, and the first defines visibility.
`terrain` reads the DEM, and `core` has the viewshed and sight-line solvers. Each other folder is
one analysis, and starts at its api.py.

A viewpoint is an observer that has been placed on the DEM, as a record of
`core.observers.VIEWPOINT`. Its eye is the point that sight lines start from. A screen is anything
that stands on the ground and blocks them, a void is a cell without data, and a patch is the part of
the DEM that is in memory. Ring n is the square of cells n rows or columns from a viewpoint.
"""
