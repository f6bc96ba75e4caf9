"""What the raster families share: tiling, and terrain that is read window by window."""
