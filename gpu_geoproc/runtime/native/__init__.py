"""Builds, caches and calls the kernels as one C library for the CPU."""
