"""Converts vector layers to batches of arrays, and back."""

from typing import TYPE_CHECKING

from ...runtime import lazy

if TYPE_CHECKING:
    from . import columns, destination, geometry, shapes, source
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = ["columns", "destination", "geometry", "shapes", "source"]
