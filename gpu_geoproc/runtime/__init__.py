"""Runs computations: chooses the back end, keeps to the memory budget and reports progress."""
