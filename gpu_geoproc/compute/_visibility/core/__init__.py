"""Observers, sight lines and the viewshed solver, which the other visibility folders build on."""
