"""Groups of features."""
