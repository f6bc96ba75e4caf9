"""k-means clustering in any number of dimensions, or on the sphere."""

from .api import cluster, lonlat_of
from .lloyd import Clustering, Options

__all__ = ["Clustering", "Options", "cluster", "lonlat_of"]
