"""What qgis-stubs lacks. mypy looks here first, and takes the other modules from there."""
