"""What can be seen across a DEM."""
