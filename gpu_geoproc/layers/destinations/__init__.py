"""What an output's path means, and how a finished result takes its place."""

from typing import TYPE_CHECKING

from ...runtime import lazy

if TYPE_CHECKING:
    from . import loaded, place, stored
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = ["loaded", "place", "stored"]
