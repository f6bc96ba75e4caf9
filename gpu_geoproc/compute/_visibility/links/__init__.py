"""Intervisibility: sight lines between two sets of points."""
