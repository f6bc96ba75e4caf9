"""Finds and installs the optional Python packages, such as CuPy."""
