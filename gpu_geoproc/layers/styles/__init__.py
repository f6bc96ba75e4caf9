"""The styles and legends that results are loaded with."""

from typing import TYPE_CHECKING

from ...runtime import lazy

if TYPE_CHECKING:
    from . import animations, legends, loading, renderers
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = ["animations", "legends", "loading", "renderers"]
