"""What the raster families share: cell sizes on the ground, resampling and tiling."""
