"""Everything that follows lines over a DEM. `compute.viewshed` and `compute.radio` re-export its
public names.
"""
