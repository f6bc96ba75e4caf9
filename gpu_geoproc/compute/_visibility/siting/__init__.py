"""Siting: the observers who together see the most demand."""
