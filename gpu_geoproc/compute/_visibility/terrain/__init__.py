"""The DEM, read window by window, with its voids, screens and study area."""
