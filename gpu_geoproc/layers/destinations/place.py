"""What all destinations have in common, be they files or tables."""

from __future__ import annotations

from .stored import StoredData


class OutputPlace:
    """The destination of one output.

    It is made before any work, and refuses then whatever failures it can foresee.
    """

    result: str
    """The path or source that opens the output. `settle` may change it."""
    stored: StoredData
    """Where the output will be."""
    has_replaced = False
    """Whether the output's file or table existed before. This is known after `settle`."""

    def would_replace(self, other: StoredData) -> bool:
        """Return whether this output would replace that data."""
        return False

    def collides_with(self, other: OutputPlace) -> bool:
        """Return whether either of two outputs would replace the other."""
        return self.would_replace(other.stored) or other.would_replace(self.stored)

    def settle(self) -> None:
        """Note what became of the output, once the run's commit has been applied."""
