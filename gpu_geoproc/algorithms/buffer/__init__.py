"""The tools for buffers, multi-ring buffers and zones."""
