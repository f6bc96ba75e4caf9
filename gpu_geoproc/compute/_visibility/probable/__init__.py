"""Probable viewsheds: visibility over terrains that differ by the DEM's error."""
