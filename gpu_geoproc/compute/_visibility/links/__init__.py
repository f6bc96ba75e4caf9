"""Intervisibility: sight lines between two sets of points, by `core`'s `SightLineSolver`."""
