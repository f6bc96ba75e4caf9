"""Surfaces and estimates from samples."""
