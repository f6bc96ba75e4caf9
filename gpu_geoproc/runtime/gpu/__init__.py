"""The CUDA back end. Only `cuda` imports CuPy."""
