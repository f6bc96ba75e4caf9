"""The tools that find what can be seen, or reached by radio, across a DEM."""
