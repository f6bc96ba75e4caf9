"""Signal levels over a DEM. `compute.radio` has the public names."""
