"""What all destinations have in common, be they files or tables."""

from __future__ import annotations

from .stored import StoredData


class OutputPlace:
    """A place is made before any work, and refuses then what it can foresee."""

    result: str
    """What opens the output. `settle` may change it."""
    stored: StoredData
    """Where the output will be."""
    has_replaced = False

    def takes(self, other: StoredData) -> bool:
        """Return whether this output would replace that data."""
        return False

    def collides_with(self, other: OutputPlace) -> bool:
        return self.takes(other.stored) or other.takes(self.stored)

    def settle(self) -> None:
        """Note what became of the output, once the run's commit has been applied."""
