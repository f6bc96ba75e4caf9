"""The kernels as one C library for the CPU: building it, keeping it and calling it."""
