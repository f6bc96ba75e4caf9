"""The visibility index: the area that is visible from every cell."""
