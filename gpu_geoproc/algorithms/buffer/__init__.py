"""Buffers and multi-ring buffers."""
