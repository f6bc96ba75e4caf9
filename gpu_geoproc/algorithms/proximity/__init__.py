"""Distances between layers."""
